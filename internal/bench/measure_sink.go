package main

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// measureSink sets the rate at which a Postgres sink applies a backlog to a second
// Postgres against the rate at which the same Weir has just captured it.
func measureSink(ctx context.Context, r *rig) ([]row, error) {
	backlog := slotBacklog{max(1, r.tableRows/4000), 1000}
	var captured, inserted, updated []float64
	for range r.rounds {
		err := withLedger(ctx, func(first *database) error {
			return withLedger(ctx, func(second *database) error {
				return r.withWeir("sink", func(weir server) error {
					elapsed, err := drainSlot(ctx, weir, first, backlog)
					if err != nil {
						return err
					}
					captured = append(captured, tally{events: backlog.rows(), elapsed: elapsed}.rate())
					// The second sink finds every row there, so it cannot copy them in.
					for i, rates := range []*[]float64{&inserted, &updated} {
						rate, err := applyLedger(ctx, weir, fmt.Sprint("connectors/sink-", i), second, backlog.rows())
						if err != nil {
							return err
						}
						*rates = append(*rates, rate)
					}
					return nil
				})
			})
		})
		if err != nil {
			return nil, err
		}
	}
	return []row{
		{"Postgres sink, new rows", median(inserted), median(captured), eventsPerSecond, "capturing them", atLeast(0.5)},
		{"Postgres sink, rows that exist", median(updated), median(captured), eventsPerSecond, "capturing them", atLeast(0.5)},
	}, nil
}

// applyLedger times a new sink from before it connects until it has applied all entries.
func applyLedger(ctx context.Context, weir server, job string, db *database, entries int64) (rate float64, _ error) {
	type status struct {
		Events    int64  `json:"events"`
		LastError string `json:"last_error"`
	}
	start := time.Now()
	definition := fmt.Sprintf(`{"postgres": {"topics": ["ledger.public.entries"], "url": %q, "table": "entries"}}`, db.dsn)
	got, err := call[status](weir.Addr, http.MethodPut, "/v1/"+job, definition)
	for ; err == nil && ctx.Err() == nil && got.Events < entries; time.Sleep(10 * time.Millisecond) {
		if got, err = call[status](weir.Addr, http.MethodGet, "/v1/"+job, ""); got.LastError != "" {
			err = fmt.Errorf("%s: %s", job, got.LastError)
		}
	}
	result := tally{events: entries, elapsed: time.Since(start)}
	var rows int64
	if err == nil {
		err = db.conn.QueryRow(ctx, "SELECT count(*) FROM entries").Scan(&rows)
	}
	if err == nil && rows != entries {
		err = fmt.Errorf("%d rows were captured, but %d applied", entries, rows)
	}
	return result.rate(), err
}
