package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

// errWedged says that an id's last transaction is decided and its state is
// settled, but that a partition which is down has yet to take its marker. Until
// then Kafka lets nobody use the id. Its last producer will not use it afterwards
// either (see awaitMarkers), so it is as good as fenced.
var errWedged = broker.Errorf(broker.CodeUnavailable, "an earlier transaction is waiting for a partition that is down; retry")

// newProducer fences the earlier producers of a transactional id, and returns
// once their last transaction has its markers, or else with errWedged. It asks
// mayTry, if that is not nil, before each attempt.
func (e *Engine) newProducer(ctx context.Context, name string, lane int, timeout time.Duration, mayTry func() error) (*producer, error) {
	p := &producer{
		e: e, client: e.clients.writers[lane%len(e.clients.writers)], name: name,
		logs: map[broker.Partition]*producerLog{}, partitions: map[broker.Partition]bool{},
	}
	var ending endingTxn
	return p, retry(ctx, func() error {
		if mayTry != nil {
			if err := mayTry(); err != nil {
				return err
			}
		}
		request := kmsg.NewPtrInitProducerIDRequest()
		request.TransactionalID, request.TransactionTimeoutMillis = &name, int32(timeout.Milliseconds())
		response, err := askCoordinator(ctx, p.client, transactionalID(name), request, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
		switch {
		case err == nil:
			p.id, p.epoch = response.ProducerID, response.ProducerEpoch
		case isFenced(err): // another is fencing it too
			return kerr.ConcurrentTransactions
		case errors.Is(err, kerr.ConcurrentTransactions) && ending.isWedged(ctx, p):
			return errWedged
		}
		return err
	})
}

// endingTxn is a transaction that was seen waiting for its markers.
type endingTxn struct {
	startMs int64
	seen    time.Time
}

func (t *endingTxn) isWedged(ctx context.Context, p *producer) bool {
	waited := time.Since(t.seen)
	s, err := p.describe(ctx)
	if err != nil || !isEnding(s) {
		return false
	}
	if t.seen.IsZero() || s.StartTimestamp != t.startMs {
		t.startMs, t.seen = s.StartTimestamp, time.Now()
		return false
	}
	margin := p.e.tuning.slowMarkers / 4
	return waited > p.e.tuning.slowMarkers+margin && p.e.state.hasSettled(s.ProducerID)
}

type txnDescription = kmsg.DescribeTransactionsResponseTransactionState

func isEnding(s txnDescription) bool { return s.State == "PrepareCommit" || s.State == "PrepareAbort" }

func (p *producer) describe(ctx context.Context) (txnDescription, error) {
	request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.name}}
	response, err := askCoordinator(ctx, p.client, transactionalID(p.name), request, func(r *kmsg.DescribeTransactionsResponse) int16 {
		if len(r.TransactionStates) != 1 {
			return kerr.CoordinatorNotAvailable.Code
		}
		return r.TransactionStates[0].ErrorCode
	})
	if err != nil {
		return txnDescription{}, err
	}
	return response.TransactionStates[0], nil
}
