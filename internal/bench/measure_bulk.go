package main

import (
	"context"
	"fmt"
	"slices"
)

const bulkBudgetMegabytes = 300

// measureBulk checks that memory follows neither the size of a transaction nor
// that of the tables which an enricher joins.
func measureBulk(ctx context.Context, r *rig) ([]row, error) {
	capturing, err := r.captureOneTransaction(ctx)
	if err != nil {
		return nil, err
	}
	enriching, err := r.enrichEveryCustomer(ctx)
	if err != nil {
		return nil, err
	}
	return []row{
		{fmt.Sprintf("peak memory, one transaction of %d rows", r.tableRows), slices.Max(capturing), bulkBudgetMegabytes, megabytes, "budget", under(1)},
		{fmt.Sprintf("peak memory, enricher over %d customers", r.tableRows), slices.Max(enriching), bulkBudgetMegabytes, megabytes, "budget", under(1)},
	}, nil
}

func (r *rig) captureOneTransaction(ctx context.Context) (samples []float64, _ error) {
	err := withLedger(ctx, func(db *database) error {
		return r.withWeir("bulk-transaction", func(weir server) (err error) {
			if err := captureLedger(ctx, weir, db); err != nil {
				return err
			}
			samples, err = watchMemory(weir, func() (tally, error) {
				if err := fillLedger(ctx, db, 1, r.tableRows); err != nil {
					return tally{}, err
				}
				return tally{}, awaitLedger(ctx, weir, r.tableRows)
			})
			return err
		})
	})
	return samples, err
}

// enrichEveryCustomer watches from the snapshot's start until the last customer
// has had an alert, which the enricher reaches only through all the rows before it.
func (r *rig) enrichEveryCustomer(ctx context.Context) (samples []float64, _ error) {
	err := r.withBank(ctx, "bulk-enricher", r.tableRows, func(weir server, db *database) (err error) {
		samples, err = watchMemory(weir, func() (tally, error) {
			if err := awaitStreaming(ctx, weir.Addr, bankJobs...); err != nil {
				return tally{}, err
			}
			if _, err := db.conn.Exec(ctx, highValuePayment, 1, r.tableRows); err != nil {
				return tally{}, err
			}
			return tally{}, awaitEvent(ctx, weir.Addr, "alerts", bankJobs...)
		})
		return err
	})
	return samples, err
}
