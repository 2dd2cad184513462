package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// producer is one epoch of a transactional id. It runs one transaction at a time.
type producer struct {
	e      *Engine
	client *client
	name   string
	id     int64
	epoch  int16
	// spent says that it must begin no other transaction: it is fenced, or one of
	// its requests may yet arrive, or Kafka cannot finish its last.
	spent atomic.Bool

	mu   sync.Mutex // guards what follows while a write is under way
	logs map[broker.Partition]*producerLog
	// witness is a record of the open transaction, by which its outcome can be read.
	witness       broker.Partition
	witnessOffset int64

	// partitions is those in the open transaction.
	partitions map[broker.Partition]bool
}

// producerLog is where a producer stands in a partition.
type producerLog struct {
	sequence int32
	// end is the offset after its last record, or 0.
	end int64
}

// transact stores some requests in one transaction. An error means that nothing
// was stored, unless its code is CodeOutcomeUnknown.
func (p *producer) transact(ctx context.Context, requests []*request) error {
	if err := p.write(ctx, requests); err != nil {
		p.abort()
		return err
	}
	return p.commit()
}

// explain turns the failure of a write into what its caller is told.
func (p *producer) explain(err error) error {
	if isFenced(err) {
		p.spent.Store(true)
		return errFenced
	}
	return unavailable(context.Background(), "store a commit", err)
}

// note spends the producer if a request may yet arrive, and returns err.
func (p *producer) note(err error) error {
	if mayYetArrive(err) {
		p.spent.Store(true)
	}
	return err
}

func (p *producer) endTxn(ctx context.Context, commit bool) (tries int, err error) {
	clear(p.partitions)
	err = retry(ctx, func() error {
		tries++
		request := &kmsg.EndTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
		_, err := askCoordinator(ctx, p.client, transactionalID(p.name), request, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
		return p.note(err)
	})
	return tries, err
}

// abort ends the open transaction, or leaves that to the id's next producer.
func (p *producer) abort() {
	p.e.counters.aborts.Add(1)
	if len(p.partitions) == 0 || p.spent.Load() {
		return
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(p.e.running, p.e.tuning.slowMarkers)
	defer cancel()
	if _, err := p.endTxn(ctx, false); err != nil || p.awaitMarkers(ctx, began) != nil {
		p.spent.Store(true)
	}
}

// commit ends the open transaction, and waits until readers can see it.
func (p *producer) commit() error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(p.e.running, p.e.tuning.writeTimeout)
	defer cancel()
	written := p.partitions
	p.partitions = map[broker.Partition]bool{}
	tries, err := p.endTxn(ctx, true)
	if err != nil {
		p.spent.Store(true)
		if tries == 1 && isFenced(err) {
			return errFenced
		}
		// An earlier try may have committed it. If so, it has a marker or soon will.
		if state := p.readOutcome(); state == broker.TxnAborted {
			return errFenced
		} else if state != broker.TxnCommitted {
			return p.errUnknown(err)
		}
	}
	// It is committed. A partition may be down, but its state must be there to read.
	if err := p.awaitMarkers(ctx, began); err != nil && written[p.e.stateTopic] && !p.e.state.hasSettled(p.id) {
		return p.errUnknown(err)
	}
	p.e.counters.transactions.Add(1)
	known := p.e.catalog.snapshot()
	for partition := range written {
		if t := known.byID[partition.Topic]; t != nil {
			p.e.watcher.watchers.Wake(t.Name)
		}
	}
	return nil
}

func (p *producer) errUnknown(cause error) error {
	p.e.counters.unknown.Add(1)
	return broker.Errorf(broker.CodeOutcomeUnknown, "Kafka did not confirm the commit (%s), so it may or may not be stored; retry with the same ids", cause.Error())
}

func (p *producer) readOutcome() broker.TxnState {
	ctx, cancel := p.e.readContext()
	defer cancel()
	for {
		f, err := p.e.findMarker(ctx, p.witness, p.witnessOffset, p.id)
		if err == nil && f.state != broker.TxnOpen {
			return f.state
		}
		if err != nil || !watch.Sleep(ctx, 50*time.Millisecond) {
			return broker.TxnOpen
		}
	}
}

var errMarkersPending = errors.New("a partition has not yet taken the transaction's marker")

// awaitMarkers returns once the transaction that began to end at a time is
// complete. If that took long, a successor may have passed the id over.
func (p *producer) awaitMarkers(ctx context.Context, since time.Time) error {
	err := retry(ctx, func() error {
		s, err := p.describe(ctx)
		if err == nil && s.ProducerID == p.id && s.ProducerEpoch == p.epoch && isEnding(s) {
			return errMarkersPending
		}
		return err
	})
	// The monotonic clock stops while a machine is suspended.
	if err != nil || max(time.Since(since), time.Since(since.Round(0))) > p.e.tuning.slowMarkers {
		p.spent.Store(true)
	}
	return err
}
