package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

// scrapeInterval is shorter than anyone's, so that each turn has several scrapes.
const scrapeInterval = time.Second

var (
	weirUnguarded = weirEntrant("Weir with neither", "access-off", single, "--metrics=false")
	weirGuarded   = &entrant{"Weir with a token and metrics", func(ctx context.Context, r *rig) (rate float64, err error) {
		admin := rand.Text() + rand.Text()
		err = r.withEmptyWeir("access-on", func(weir server) (err error) {
			rate, err = r.guardedTurn(ctx, weir, admin)
			return err
		}, "--admin-token="+admin, r.segmentFlag(single))
		return rate, err
	}}
)

// measureAccess publishes single events, since both costs are paid by the request.
func measureAccess(_ context.Context, r *rig) ([]row, error) {
	return []row{r.versus("publish with a scoped token while scraped, "+single.String(), weirGuarded, weirUnguarded, atLeast(0.95))}, nil
}

func (r *rig) guardedTurn(ctx context.Context, weir server, admin string) (rate float64, _ error) {
	if _, err := callAs[struct{}](admin, weir.Addr, http.MethodPut, topicPath, fmt.Sprintf(`{"partitions": %d}`, partitions)); err != nil {
		return 0, err
	}
	if _, err := storedEvents(weir.Addr); !refusedWith(err, http.StatusUnauthorized) {
		return 0, errors.Join(errors.New("a request without a token did not get 401"), err)
	}
	scoped, err := callAs[struct{ Token string }](admin, weir.Addr, http.MethodPost, "/v1/tokens", `{"name": "bench", "publish": ["bench*"]}`)
	if err != nil {
		return 0, err
	}
	s := single
	s.token = scoped.Token
	to := publishTo(weir.Addr, s)
	to.stored = func() (int64, error) {
		topic, err := callAs[topicDescription](admin, weir.Addr, http.MethodGet, topicPath, "")
		return topic.events(), err
	}

	group, ctx := errgroup.WithContext(ctx)
	finished := make(chan struct{})
	group.Go(func() error { return scrape(weir.Addr, admin, finished) })
	group.Go(func() (err error) {
		defer close(finished)
		rate, err = r.rollingTurn(ctx, weir, to, s)
		return err
	})
	err = group.Wait()
	return rate, err
}

func scrape(addr, token string, finished <-chan struct{}) error {
	c, err := dial(addr)
	if err != nil {
		return err
	}
	defer c.Close()
	for request := authorized(newRequest(http.MethodGet, "/metrics", nil), token); ; {
		page, err := c.roundTrip(request)
		if err != nil {
			return err
		}
		if !bytes.Contains(page, []byte("\nweir_")) {
			return fmt.Errorf("/metrics has nothing of Weir's: %.200s", page)
		}
		select {
		case <-finished:
			return nil
		case <-time.After(scrapeInterval):
		}
	}
}
