package local

import (
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock/simclock"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

func TestSettingTheClockMovesNoTransactionsTimeout(t *testing.T) {
	var wall simclock.Clock
	opts := on(simdisk.New(1))
	opts.Clock = wall.Now
	e := openSmall(t, opts)
	begin := func(timeout time.Duration) broker.TxnID {
		txn, err := e.Begin(t.Context(), broker.TxnSpec{Timeout: timeout})
		if err != nil {
			t.Fatal(err)
		}
		return txn.ID
	}

	long := begin(broker.MaxTxnTimeout)
	wall.Jump(time.Hour)
	if _, err := e.Commit(t.Context(), broker.Commit{Txn: long, End: true}); err != nil {
		t.Errorf("after a jump forward: %v", err)
	}

	short := begin(50 * time.Millisecond)
	wall.Jump(-2 * time.Hour)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		txn, err := e.Transaction(t.Context(), short)
		if txn.State == broker.TxnTimedOut {
			return
		}
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("after a jump back, the transaction is %s (%v)", txn.State, err)
		}
	}
}
