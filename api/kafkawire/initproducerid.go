package kafkawire

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

func (r *request) initProducerID(m *kmsg.InitProducerIDRequest) reply {
	const fencedVersion = 4
	var asker broker.Producer
	var err error
	timeout := time.Duration(m.TransactionTimeoutMillis) * time.Millisecond
	switch {
	case m.TransactionalID == nil:
	case timeout <= 0 || timeout > broker.MaxTxnTimeout:
		err = kerr.InvalidTransactionTimeout
	default:
		asker, err = r.producer(*m.TransactionalID, m.ProducerID, m.ProducerEpoch)
	}
	if err == nil {
		asker, err = r.server.opts.Raw.InitProducer(r.ctx, asker, timeout)
	}
	if err != nil {
		asker.ID, asker.Epoch = -1, -1
	}
	return respond(&kmsg.InitProducerIDResponse{ErrorCode: r.producerCode(err, fencedVersion), ProducerID: asker.ID, ProducerEpoch: asker.Epoch})
}

// producerName is the engine's name for one of the caller's transactional ids.
func (r *request) producerName(id string) (string, error) {
	if id == "" {
		return "", refusef(kerr.InvalidRequest, "the transactional id is empty")
	}
	name, err := r.caller.OwnedProducer(id)
	if err = cmp.Or(err, broker.CheckLabel("transactional id", id)); err != nil {
		return "", refusef(kerr.InvalidRequest, "%s", err)
	}
	return name, nil
}

func (r *request) producer(transactionalID string, id int64, epoch int16) (broker.Producer, error) {
	name, err := r.producerName(transactionalID)
	return broker.Producer{Name: name, ID: id, Epoch: epoch}, err
}

// producerCode is coordinatorCode for a request that, from some version on, can tell
// a producer that has been replaced from one that only needs a new epoch.
func (r *request) producerCode(err error, fencedVersion int16) int16 {
	if broker.CodeOf(err) == broker.CodeProducerFenced && r.version >= fencedVersion {
		return kerr.ProducerFenced.Code
	}
	return r.coordinatorCode(err)
}
