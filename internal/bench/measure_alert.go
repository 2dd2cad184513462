package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

const (
	paymentsPerSecond = 1000
	payers            = 8 // connections
	bankCustomers     = 1000
)

// payment is the course of one transaction, whose id is its index.
type payment struct{ due, committed, alerted time.Time }

// measureAlert times MyBank from the moment Postgres acknowledges a commit until
// the alert arrives by Server-Sent Events. Every transaction alerts, and they
// are sent on a fixed schedule whatever Weir does.
func measureAlert(ctx context.Context, r *rig) ([]row, error) {
	count := func(d time.Duration) int { return max(2, int(d.Seconds()*paymentsPerSecond)) }
	warmUp := count(r.round / 2)
	payments := make([]payment, warmUp+count(time.Duration(r.rounds)*r.round))
	err := r.withBank(ctx, "alert", bankCustomers, func(weir server, db *database) error {
		if err := awaitStreaming(ctx, weir.Addr, bankJobs...); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return receiveAlerts(ctx, weir.Addr, payments) })
		group.Go(func() error { return sendPayments(ctx, db.dsn, payments) })
		return group.Wait()
	})
	if err != nil {
		return nil, err
	}

	payments = payments[warmUp:]
	var sinceCommit, sinceDue []float64
	for _, p := range payments {
		sinceCommit = append(sinceCommit, p.alerted.Sub(p.committed).Seconds()*1000)
		sinceDue = append(sinceDue, p.alerted.Sub(p.due).Seconds()*1000)
	}
	sent := tally{int64(len(payments)), payments[len(payments)-1].committed.Sub(payments[0].due)}
	return []row{
		{"commit to alert, median", median(sinceCommit), 10, milliseconds, "budget", under(1)},
		{"commit to alert, p99", quantile(sinceCommit, 0.99), 50, milliseconds, "budget", under(1)},
		{"scheduled INSERT to alert, p99", quantile(sinceDue, 0.99), 50, milliseconds, "the commit's budget", target{}},
		{"transactions committed meanwhile", sent.rate(), paymentsPerSecond, eventsPerSecond, "the schedule", atLeast(0.95)},
	}, nil
}

func sendPayments(ctx context.Context, dsn string, payments []payment) error {
	conns := make([]*pgx.Conn, payers)
	for i := range conns {
		conn, err := pgx.Connect(ctx, dsn)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		conns[i] = conn
	}
	var taken atomic.Int64
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for _, conn := range conns {
		group.Go(func() error {
			for id := taken.Add(1) - 1; id < int64(len(payments)); id = taken.Add(1) - 1 {
				p := &payments[id]
				p.due = start.Add(time.Duration(id) * time.Second / paymentsPerSecond)
				time.Sleep(time.Until(p.due))
				if _, err := conn.Exec(ctx, highValuePayment, id, 1+id%bankCustomers); err != nil {
					return err
				}
				p.committed = time.Now()
			}
			return nil
		})
	}
	return group.Wait()
}

// receiveAlerts returns once every payment has had exactly one alert.
func receiveAlerts(ctx context.Context, addr string, payments []payment) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(len(payments))*time.Second/paymentsPerSecond+replyTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/v1/topics/alerts/stream?start=earliest", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	lines := bufio.NewReader(response.Body)
	for received := 0; received < len(payments); {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return fmt.Errorf("after %d of %d alerts: %w", received, len(payments), err)
		}
		data, isData := bytes.CutPrefix(line, []byte("data:"))
		if !isData {
			continue
		}
		var event struct {
			Value struct {
				ID *uint `json:"transaction_id"`
			} `json:"value"`
		}
		if err := json.Unmarshal(data, &event); err != nil {
			return err
		}
		id := event.Value.ID
		if id == nil || *id >= uint(len(payments)) || !payments[*id].alerted.IsZero() {
			return fmt.Errorf("an unexpected or repeated alert: %s", data)
		}
		payments[*id].alerted = time.Now()
		received++
	}
	return nil
}
