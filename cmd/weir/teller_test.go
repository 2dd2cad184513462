package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

// teller is an unreliable worker that remembers nothing from batch to batch.
type teller struct {
	*bank
	name   string
	random *rand.Rand
	long   bool // uses a transaction over several requests, not POST /v1/commit
}

func (w *teller) note(what incident) {
	if w.long {
		what += inLongTxnSuffix
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.happened[what]++
}

func (w *teller) work(ctx context.Context) error {
	for ctx.Err() == nil {
		switch err := w.step(); {
		case transient(err):
			time.Sleep(retryPause)
		case err != nil && !refusedWith(err, "already_committed") && !refusedWith(err, "transaction_aborted"):
			return err
		}
	}
	return nil
}

func refusedWith(err error, code string) bool {
	problem, ok := errors.AsType[*testweir.Problem](err)
	return ok && problem.Code == code
}

// step takes one batch, and commits it or fails to in one of several ways.
func (w *teller) step() error {
	process := w.server.Process()
	delivery, err := w.server.Poll(tellersGroup, fmt.Sprint("wait=100ms&max=", 1+w.random.IntN(8)))
	if err != nil || len(delivery.Events) == 0 {
		return err
	}
	commit, err := w.prepare(delivery)
	if err != nil {
		return err
	}

	switch w.random.IntN(16) {
	case 0:
		w.note(abandoned)
		return nil
	case 1:
		time.Sleep(tellerLease * 3 / 2)
		if err = w.send(commit); refusedWith(err, "lease_lost") && w.server.Process() == process {
			w.note(refusedAsLate)
		}
		return err
	case 2, 3:
		if err := w.send(commit); err != nil {
			return err
		}
		w.note(repeated) // as if the reply had been lost
		if err = w.send(commit); err != nil && w.long {
			return errors.New("a transaction's commit could not be repeated: " + err.Error()) // not wrapped: never excused
		}
		return err
	default:
		return w.send(commit)
	}
}

// prepare does all of a batch's work but the request that commits it.
func (w *teller) prepare(delivery testweir.Delivery) (commit func() error, _ error) {
	var postings []testweir.TopicEvent
	for _, e := range delivery.Events {
		var x transfer
		if _, err := fmt.Sscan(e.Value, &x.number, &x.from, &x.to, &x.cents); err != nil {
			return nil, err
		}
		postings = append(postings,
			testweir.TopicEvent{Topic: debitsTopic, Event: posting{x.number, x.from, -x.cents}.event()},
			testweir.TopicEvent{Topic: creditsTopic, Event: posting{x.number, x.to, x.cents}.event()})
	}
	ack := testweir.Ack{Group: tellersGroup, Receipt: delivery.Receipt}
	if !w.long {
		return func() error { return w.server.Commit(postings, ack) }, nil
	}

	// A transaction that is not committed is left for the teller's next to fence.
	txn, err := w.server.Begin(testweir.TransactionSpec{Producer: w.name, Group: tellersGroup})
	if err != nil {
		return nil, err
	}
	for _, p := range postings {
		if err := txn.Publish(p.Topic, p.Event); err != nil {
			return nil, err
		}
	}
	return func() error { return txn.Commit(ack) }, nil
}

// send repeats a commit until it is answered, across a restart if need be.
func (w *teller) send(commit func() error) error {
	wasUp := w.server.Process() != nil
	err := commit()
	if wasUp && errors.Is(err, testweir.ErrNoReply) {
		w.note(killedInCommit)
	}
	for deadline := time.Now().Add(patience); errors.Is(err, testweir.ErrNoReply) && time.Now().Before(deadline); err = commit() {
		time.Sleep(retryPause)
	}
	if err == nil {
		w.note(committed)
	}
	return err
}
