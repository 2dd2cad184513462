package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/client"
)

// inMemory serves requests without a socket, so that synctest can skip the pauses between them.
type inMemory http.HandlerFunc

func (serve inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	serve(w, r)
	return w.Result(), nil
}

func scripted(serve inMemory) *client.Client {
	return must(client.New("http://weir.test", client.Options{HTTPClient: &http.Client{Transport: serve}}))
}

func refuse(w http.ResponseWriter, status int, code, retryAfter string) {
	w.Header().Set("Retry-After", retryAfter)
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"code":%q}`, code)
}

func TestRetryAfterIsWaitedOutUnlessItOutlastsRetryFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, requests := time.Now(), 0
		c := scripted(func(w http.ResponseWriter, _ *http.Request) {
			refuse(w, http.StatusTooManyRequests, "quota_exceeded", []string{"50", "600"}[requests])
			requests++
		})
		_, err := c.Publish(t.Context(), "t", []client.Event{{}})
		if waited := time.Since(began).Truncate(time.Second); requests != 2 || waited != 50*time.Second {
			t.Errorf("%d requests in %v", requests, waited)
		}
		if client.CodeOf(err) != "quota_exceeded" || errors.Is(err, client.ErrOutcomeUnknown) {
			t.Error(err)
		}
	})
}

func TestNothingOvertakesTheEventsThatAProducerGaveUp(t *testing.T) {
	for name, bufferBytes := range map[string]int{"a Send that waits for room": 1, "the next Send": 0} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, outageEnds := t.Context(), time.Now().Add(3*time.Minute)
				var stored atomic.Int64
				producer := scripted(func(w http.ResponseWriter, _ *http.Request) {
					if time.Now().Before(outageEnds) {
						refuse(w, http.StatusInternalServerError, "outcome_unknown", "")
						return
					}
					stored.Add(1)
					fmt.Fprint(w, `{"results":[{}]}`)
				}).NewProducer("t", client.ProducerOptions{BufferBytes: bufferBytes})

				check(t, producer.Send(ctx, client.Event{}, nil))
				if bufferBytes == 0 {
					time.Sleep(time.Hour)
				}
				if err := producer.Send(ctx, client.Event{}, nil); client.CodeOf(err) != "outcome_unknown" || errors.Is(err, client.ErrOutcomeUnknown) {
					t.Errorf("the second event should be refused, and known to be unsent: %v", err)
				}
				time.Sleep(time.Hour)
				if err := producer.Flush(ctx); !errors.Is(err, client.ErrOutcomeUnknown) || stored.Load() != 0 {
					t.Errorf("%d events overtook the first, which ended with %v", stored.Load(), err)
				}
				check(t, producer.Send(ctx, client.Event{}, nil))
				if check(t, producer.Close(ctx)); stored.Load() != 1 {
					t.Errorf("%d events were stored after the outage", stored.Load())
				}
			})
		})
	}
}

func TestASignInPageIsNotTakenForSuccess(t *testing.T) {
	c := scripted(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })
	if err := c.DeleteToken(t.Context(), "id"); err == nil || !strings.Contains(err.Error(), "not Weir's") {
		t.Error(err)
	}
}

func TestAKeepAliveWithoutAnIDKeepsAStreamsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var cursors []string
		c := scripted(func(w http.ResponseWriter, r *http.Request) {
			if cursors = append(cursors, r.Header.Get("Last-Event-ID")); len(cursors) == 2 {
				cancel()
			}
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, ": ping\n\n")
		})
		for _, err := range c.Stream(ctx, "t", client.StreamOptions{Cursor: "here", OnError: func(error) {}}) {
			check(t, err)
		}
		if fmt.Sprint(cursors) != "[here here]" {
			t.Errorf("connected at %q", cursors)
		}
	})
}
