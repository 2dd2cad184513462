package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// measureCapture sets the rate at which Weir drains a slot's backlog against
// pg_recvlogical's, which writes the same pgoutput messages to a file undecoded.
// Both are timed from before they connect.
func measureCapture(ctx context.Context, r *rig) ([]row, error) {
	var rows []row
	for _, b := range []slotBacklog{{max(1, r.tableRows/10), 1}, {max(1, r.tableRows/4000), 1000}} {
		rates, err := r.compare(ctx, b.drainedBy(r.weirDrains), b.drainedBy(r.recvlogicalDrains))
		if err != nil {
			return nil, err
		}
		what := fmt.Sprintf("capture a backlog of %d-row transactions", b.rowsEach)
		rows = append(rows, row{what, rates[0], rates[1], eventsPerSecond, "pg_recvlogical", atLeast(0.8)})
	}
	return rows, nil
}

type slotBacklog struct{ transactions, rowsEach int64 }

func (b slotBacklog) rows() int64 { return b.transactions * b.rowsEach }

// drainer makes a slot, writes the backlog behind it, and times reading that.
type drainer func(context.Context, *database, slotBacklog) (time.Duration, error)

func (b slotBacklog) drainedBy(drain drainer) contender {
	return func(ctx context.Context) (float64, error) {
		result := tally{events: b.rows()}
		err := withLedger(ctx, func(db *database) (err error) {
			result.elapsed, err = drain(ctx, db, b)
			return err
		})
		return result.rate(), err
	}
}

func (r *rig) weirDrains(ctx context.Context, db *database, b slotBacklog) (elapsed time.Duration, _ error) {
	err := r.withWeir(fmt.Sprint("capture-", b.rowsEach), func(weir server) (err error) {
		elapsed, err = drainSlot(ctx, weir, db, b)
		return err
	})
	return elapsed, err
}

func drainSlot(ctx context.Context, weir server, db *database, b slotBacklog) (time.Duration, error) {
	if err := captureLedger(ctx, weir, db); err != nil {
		return 0, err
	}
	if _, err := call[struct{}](weir.Addr, http.MethodPut, "/v1/"+ledgerSource, `{"paused": true}`); err != nil {
		return 0, err
	}
	if err := awaitState(ctx, weir.Addr, ledgerSource, "paused"); err != nil {
		return 0, err
	}
	if err := fillLedger(ctx, db, b.transactions, b.rowsEach); err != nil {
		return 0, err
	}
	start := time.Now()
	if _, err := call[struct{}](weir.Addr, http.MethodPut, "/v1/"+ledgerSource, `{"paused": false}`); err != nil {
		return 0, err
	}
	err := awaitLedger(ctx, weir, b.rows())
	return time.Since(start), err
}

func (r *rig) recvlogicalDrains(ctx context.Context, db *database, b slotBacklog) (time.Duration, error) {
	if err := db.exec(ctx, "SELECT pg_create_logical_replication_slot('peer', 'pgoutput')"); err != nil {
		return 0, err
	}
	if err := fillLedger(ctx, db, b.transactions, b.rowsEach); err != nil {
		return 0, err
	}
	var end string
	if err := db.conn.QueryRow(ctx, "SELECT pg_current_wal_flush_lsn()::text").Scan(&end); err != nil {
		return 0, err
	}
	file := filepath.Join(r.root, "recvlogical.out")
	defer os.Remove(file)

	start := time.Now()
	output, err := exec.CommandContext(ctx, db.Bin("pg_recvlogical"), "--dbname", db.dsn, "--slot=peer", "--start", "--no-loop",
		"--endpos", end, "--file", file, "--option=proto_version=1", "--option=publication_names=ledger").CombinedOutput()
	elapsed := time.Since(start)
	if err != nil {
		return 0, fmt.Errorf("pg_recvlogical: %w\n%s", err, output)
	}
	const leastRowBytes = 80
	written, err := os.Stat(file)
	if err == nil && written.Size() < b.rows()*leastRowBytes {
		err = fmt.Errorf("pg_recvlogical wrote only %d bytes for %d rows", written.Size(), b.rows())
	}
	return elapsed, err
}
