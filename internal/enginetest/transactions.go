package enginetest

import (
	"time"

	"github.com/eventweir/weir/broker"
)

func (f *fixture) begin(spec broker.TxnSpec) broker.TxnID {
	f.Helper()
	t, err := f.engine.Begin(f.Context(), spec)
	f.must(err)
	return t.ID
}

// beginBrief returns a transaction that holds some appends and will soon time out.
// On a busy machine one may do so before it has them, and is replaced.
func (f *fixture) beginBrief(appends []broker.Append) broker.TxnID {
	f.Helper()
	for timeout := 100 * time.Millisecond; ; timeout *= 2 {
		id := f.begin(broker.TxnSpec{Timeout: timeout})
		if _, err := f.engine.Commit(f.Context(), broker.Commit{Txn: id, Appends: appends}); broker.CodeOf(err) != broker.CodeTransactionAborted {
			f.must(err)
			return id
		}
	}
}

func (f *fixture) wantFate(id broker.TxnID, p broker.Partition, offset int64, want broker.TxnState) {
	f.Helper()
	if got, err := f.engine.Fate(f.Context(), id, p, offset); err != nil || got != want {
		f.Fatalf("the fate of offset %d is %q, %v; want %q", offset, got, err, want)
	}
}

func openTransactionHoldsCommittedReadersBack(f *fixture) {
	p := f.topic("t", 2)
	f.publish(p[0], "before")
	id := f.begin(broker.TxnSpec{Producer: "p"})
	placed := f.commit(broker.Commit{Txn: id, Appends: appends(p[0], "in")})
	f.publish(p[0], "after")

	f.wantValues(broker.Fetch{Partition: p[0]}, "before")
	f.wantValues(broker.Fetch{Partition: p[0], Isolation: broker.ReadUncommitted}, "before", "in", "after")
	f.wantFate(id, p[0], placed[0].Offset, broker.TxnOpen)
	if open, err := f.engine.Transactions(f.Context()); err != nil || len(open) != 1 || open[0].ID != id || open[0].Producer != "p" {
		f.Fatalf("open transactions: %+v, %v", open, err)
	}
	state := []broker.State{{Key: "k", Value: []byte("v")}}
	_, err := f.engine.Commit(f.Context(), broker.Commit{Txn: id, State: state})
	f.wantCode(err, broker.CodeInvalidRequest)

	f.commit(broker.Commit{Txn: id, End: true, Appends: appends(p[1], "last"), State: state})
	for range 2 {
		f.wantValues(broker.Fetch{Partition: p[0]}, "before", "in", "after")
		f.wantValues(broker.Fetch{Partition: p[1]}, "last")
		f.wantState("k", state)
		f.wantFate(id, p[0], placed[0].Offset, broker.TxnCommitted)
		_, err = f.engine.Commit(f.Context(), broker.Commit{Txn: id, End: true})
		f.wantCode(err, broker.CodeTransactionCommitted)
		f.wantCode(f.engine.Abort(f.Context(), id), broker.CodeTransactionCommitted)
		f.reopen()
	}
}

func abortedRecordsAreSkipped(f *fixture) {
	p := f.topic("t", 1)[0]
	doomed, kept := f.begin(broker.TxnSpec{}), f.begin(broker.TxnSpec{})
	placed := f.commit(broker.Commit{Txn: doomed, Appends: appends(p, "x")})
	f.commit(broker.Commit{Txn: kept, Appends: appends(p, "a")})
	f.commit(broker.Commit{Txn: doomed, Appends: appends(p, "y")})
	f.commit(broker.Commit{Txn: kept, End: true})
	for range 2 {
		f.must(f.engine.Abort(f.Context(), doomed))
		_, err := f.engine.Commit(f.Context(), broker.Commit{Txn: doomed, Appends: appends(p, "late")})
		f.wantCode(err, broker.CodeTransactionAborted)
		f.wantValues(broker.Fetch{Partition: p}, "a")
		f.wantValues(broker.Fetch{Partition: p, Isolation: broker.ReadUncommitted}, "x", "a", "y")
		f.wantFate(doomed, p, placed[0].Offset, broker.TxnAborted)
		f.reopen()
	}
	f.wantCode(f.engine.Abort(f.Context(), 12345), broker.CodeTransactionNotFound)
}

func newTransactionFencesTheZombie(f *fixture) {
	p := f.topic("t", 1)[0]
	zombie := f.begin(broker.TxnSpec{Producer: "p"})
	f.commit(broker.Commit{Txn: zombie, Appends: appends(p, "zombie")})
	successor := f.begin(broker.TxnSpec{Producer: "p"})
	f.commit(broker.Commit{Txn: successor, Appends: appends(p, "successor")})

	_, err := f.engine.Commit(f.Context(), broker.Commit{Txn: zombie, End: true})
	f.wantCode(err, broker.CodeFenced)
	f.wantValues(broker.Fetch{Partition: p})
	f.commit(broker.Commit{Txn: successor, End: true})
	f.wantValues(broker.Fetch{Partition: p}, "successor")
}

func forgottenTransactionsAreAborted(f *fixture) {
	p := f.topic("t", 1)[0]
	slow := f.beginBrief(appends(p, "slow"))
	f.publish(p, "a")
	f.wantValues(broker.Fetch{Partition: p}, "a")
	_, err := f.engine.Commit(f.Context(), broker.Commit{Txn: slow, End: true})
	f.wantCode(err, broker.CodeTransactionAborted)

	interrupted := f.begin(broker.TxnSpec{})
	f.commit(broker.Commit{Txn: interrupted, Appends: appends(p, "interrupted")})
	f.publish(p, "b")
	f.reopen()
	f.wantValues(broker.Fetch{Partition: p}, "a", "b")
	_, err = f.engine.Commit(f.Context(), broker.Commit{Txn: interrupted, End: true})
	f.wantCode(err, broker.CodeTransactionAborted)
}

func racingEndsAgreeOnOneOutcome(f *fixture) {
	p := f.topic("t", 1)[0]
	var want []string
	for n := range 30 {
		id, value := f.begin(broker.TxnSpec{}), string(rune('A'+n))
		f.commit(broker.Commit{Txn: id, Appends: appends(p, value)})
		committed, aborted := make(chan error), make(chan error)
		go func() { _, err := f.engine.Commit(f.Context(), broker.Commit{Txn: id, End: true}); committed <- err }()
		go func() { aborted <- f.engine.Abort(f.Context(), id) }()
		commitErr, abortErr := <-committed, <-aborted
		if (commitErr == nil) == (abortErr == nil) {
			f.Fatalf("commit: %v; abort: %v; want exactly one to succeed", commitErr, abortErr)
		} else if commitErr == nil {
			want = append(want, value)
		}
	}
	f.wantValues(broker.Fetch{Partition: p}, want...)
}

func lostOwnerCannotEndATransaction(f *fixture) {
	p := f.topic("t", 1)[0]
	var want []string
	for _, name := range []string{"a", "b", "c", "d"} { // an engine may keep some apart from the transaction
		old, err := f.engine.Own(f.Context(), name)
		f.must(err)
		id := f.begin(broker.TxnSpec{})
		f.commit(broker.Commit{Txn: id, Appends: appends(p, name), Owner: old})
		successor, err := f.engine.Own(f.Context(), name)
		f.must(err)
		_, err = f.engine.Commit(f.Context(), broker.Commit{Txn: id, End: true, Owner: old})
		f.wantCode(err, broker.CodeFenced)
		f.wantValues(broker.Fetch{Partition: p}, want...)
		f.commit(broker.Commit{Txn: id, End: true, Owner: successor})
		want = append(want, name)
	}
	f.wantValues(broker.Fetch{Partition: p}, want...)
}

// This is how deduplication reads the log.
func undecidedRecordsNameTheirTransaction(f *fixture) {
	p := f.topic("t", 1)[0]
	aborted, open := f.begin(broker.TxnSpec{}), f.begin(broker.TxnSpec{})
	f.commit(broker.Commit{Txn: aborted, Appends: appends(p, "aborted")})
	f.must(f.engine.Abort(f.Context(), aborted))
	f.publish(p, "committed")
	f.commit(broker.Commit{Txn: open, Appends: appends(p, "open")})
	f.publish(p, "committed")

	records := f.read(broker.Fetch{Partition: p, Isolation: broker.ReadUncommitted})
	if len(records) != 4 || records[0].Txn != aborted || records[2].Txn != open {
		f.Fatalf("read %+v", records)
	}
	for _, r := range records {
		if r.Txn != 0 {
			f.wantFate(r.Txn, p, r.Offset, broker.TxnState(r.Value))
		}
	}
}

func endOfATransactionWakesWatchers(f *fixture) {
	p := f.topic("t", 1)[0]
	id := f.begin(broker.TxnSpec{})
	f.commit(broker.Commit{Txn: id, Appends: appends(p, "x")})
	behind := f.publish(p, "a")
	wake := make(chan struct{}, 1)
	defer f.engine.Watch("t", wake)()
	f.must(f.engine.Abort(f.Context(), id))
	for {
		f.await(wake, "an abort")
		bounds, err := f.engine.Bounds(f.Context(), p.Topic)
		f.must(err)
		if bounds[0].Stable > behind[0].Offset {
			return
		}
	}
}
