package local

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/watch"
)

var _ broker.Raw = (*Engine)(nil)

// maxRequestExpansion is how much one request may have decompressed before the
// rest of its batches are sent back for another try.
const maxRequestExpansion = 8 * batch.MaxExpandedBytes

// rawRequest is what a Kafka producer's request has beyond any other.
type rawRequest struct {
	parts  []rawPart // one for each chunk
	begins string    // the producer for which it opens a transaction
}

// rawPart is one batch. The committer gives it its chunk's offset, or an error.
type rawPart struct {
	sequenced
	result *broker.Produced
}

// rawRound is what the round under way will change if it is stored.
type rawRound struct {
	sequences    map[sequenceKey]*sequence
	newSequences int
	newTxns      int
}

func (r *rawRound) reset() {
	clear(r.sequences)
	r.newSequences, r.newTxns = 0, 0
}

// Produce implements broker.Raw.
func (e *Engine) Produce(ctx context.Context, p broker.Produce) (wait func() []broker.Produced) {
	results := make([]broker.Produced, len(p.Batches))
	if err := e.admit(ctx, true); err != nil {
		for i := range results {
			results[i].Err = err
		}
		return func() []broker.Produced { return results }
	}
	r := e.newRequest()
	e.encodeRaw(r, &p, results)
	queued := len(r.chunks) > 0
	var err error
	if queued {
		err = e.queue.push(r, e.tuning.maxQueuedBytes)
	}
	return func() []broker.Produced {
		defer r.release()
		if queued && err == nil {
			err = asProducerError(<-r.done)
		}
		for _, part := range r.raw.parts {
			part.result.Err = cmp.Or(err, part.result.Err)
		}
		return results
	}
}

// encodeRaw makes a chunk of each batch that passes its checks.
func (e *Engine) encodeRaw(r *request, p *broker.Produce, results []broker.Produced) {
	r.raw, r.acks = &rawRequest{parts: make([]rawPart, 0, len(p.Batches))}, p.Acks
	bytes, expanded := 0, 0
	for _, b := range p.Batches {
		bytes += len(b.Bytes) + batch.HeaderBytes
	}
	r.builder.Grow(bytes)
	for i, b := range p.Batches {
		if expanded > maxRequestExpansion {
			results[i].Err = broker.Errorf(broker.CodeOverloaded, "the request expands to over %d bytes; send the rest again", maxRequestExpansion)
			continue
		}
		part := rawPart{result: &results[i]}
		checked, err := e.checkBatch(p, b, &part)
		expanded += checked.Expanded
		if err == nil && part.txn != 0 && r.txn != 0 && part.txn != r.txn {
			err = broker.Errorf(broker.CodeInvalidTxnState, "the transaction ended while the request was being read")
		}
		if results[i].Err = err; err != nil {
			continue
		}
		if r.txn = cmp.Or(r.txn, part.txn); part.producer >= 0 {
			r.acks = broker.AcksAll // a sequence number that was acknowledged must never be wanted again
		}
		from := len(r.frames)
		r.builder.AddForeign(b.Bytes, checked, int64(part.txn))
		r.frames = r.builder.Flush()
		r.chunks = append(r.chunks, chunk{partition: b.Partition, from: from, to: len(r.frames)})
		r.raw.parts = append(r.raw.parts, part)
	}
}

func (e *Engine) checkBatch(p *broker.Produce, b broker.Batch, part *rawPart) (checked batch.Checked, err error) {
	t, partition, err := e.catalog.partition(b.Partition)
	if err != nil {
		return checked, err
	}
	part.result.Start = partition.Bounds().Start
	foreign := batch.Foreign(b.Bytes)
	if err := foreign.CheckHeader(); err != nil {
		return checked, refuseBatch(err)
	}
	if p.NoZstd && foreign.Codec() == batch.Zstd {
		return checked, broker.Errorf(broker.CodeUnsupportedCodec, "zstd needs version 7 of Produce; set the client's Kafka version to 2.1 or later")
	}
	part.producer, part.epoch, part.first = foreign.Producer()
	if part.count = foreign.Count(); foreign.IsTransactional() {
		if part.txn, err = e.txnFor(broker.Producer{Name: p.Producer, ID: part.producer, Epoch: part.epoch}, b.Partition); err != nil {
			return checked, err
		}
	}
	checked, err = foreign.CheckRecords(batch.Rules{MaxBytes: t.Config.MaxEventBytes, MaxIDBytes: broker.MaxIDBytes, NeedsKey: t.Config.Compact})
	return checked, refuseBatch(err)
}

func refuseBatch(err error) error {
	code := broker.CodeInvalidEvent
	switch {
	case err == nil:
		return nil
	case errors.Is(err, batch.ErrCorrupt):
		code = broker.CodeCorruptBatch
	case errors.Is(err, batch.ErrTooLarge):
		code = broker.CodeTooLarge
	case errors.Is(err, batch.ErrTime):
		code = broker.CodeInvalidTime
	}
	return broker.Errorf(code, "%w", err)
}

// placeRaw is place for a Kafka producer's request. It needs no look at the
// producer: whatever changes an epoch ends the transaction.
func (e *Engine) placeRaw(r *request, now time.Time) (err error) {
	var t *txn
	if r.txn != 0 {
		if t, err = e.checkTxn(r, now); err != nil {
			return err
		}
	}
	if r.raw.begins != "" {
		if err := e.reserveTxn(r.raw.begins); err != nil {
			return err
		}
	}
	for i, chunk := range r.chunks {
		part := &r.raw.parts[i]
		part.result.Offset, part.result.Err = e.placeBatch(chunk.partition, r.frames[chunk.from:chunk.to], part.sequenced, now)
		if part.txn != 0 && part.result.Err == nil {
			t.partitions[chunk.partition] = struct{}{}
		}
	}
	if r.end != "" {
		e.placeInTxn(r, t, now)
	}
	e.committer.ops = append(e.committer.ops, r.ops...)
	return nil
}

func (e *Engine) reserveTxn(producer string) error {
	if n := len(e.catalog.txns.open) + e.committer.raw.newTxns; n >= e.opts.MaxTransactions {
		return errTooManyTxns(n)
	}
	if t := e.catalog.txns.byProducer[producer]; t != nil {
		return broker.Busyf("producer %q has just begun transaction %s over HTTP; retry to fence it", producer, t.ID)
	}
	e.committer.raw.newTxns++
	return nil
}

// placeBatch returns the batch's offset. A duplicate of one in the same round is
// answered with that round, and so shares its fate.
func (e *Engine) placeBatch(p broker.Partition, frame []byte, b sequenced, now time.Time) (offset int64, err error) {
	if e.catalog.byID[p.Topic] == nil {
		return 0, errDeleted(p.Topic)
	}
	var s *sequence
	if b.producer >= 0 {
		if s, err = e.sequenceInRound(sequenceKey{b.producer, p}); err != nil {
			return 0, err
		}
		if offset, err = s.admit(b, b.producer <= e.catalog.sequences.forgotten); err != nil || offset >= 0 {
			return offset, err
		}
	}
	target := e.targetFor(p)
	b.offset, b.atMs = target.add(frame, now), now.UnixMilli()
	if target.events += int64(b.count); s != nil {
		s.add(b)
		e.committer.ops = e.committer.ops.sequence(p, b)
	}
	return b.offset, nil
}

func (e *Engine) sequenceInRound(key sequenceKey) (*sequence, error) {
	round := &e.committer.raw
	if s := round.sequences[key]; s != nil {
		return s, nil
	}
	s, found := e.catalog.sequences.get(key)
	if !found {
		if n := e.catalog.sequences.tree.Len() + round.newSequences; n >= e.tuning.maxSequences {
			watch.Notify(e.kafka.crowded)
			return nil, broker.Errorf(broker.CodeOverloaded,
				"%d pairs of an idempotent producer and a partition are in use, the limit; reuse producers, or retry in %s", n, minProducerIdle)
		}
		round.newSequences++
	}
	if round.sequences == nil {
		round.sequences = map[sequenceKey]*sequence{}
	}
	round.sequences[key] = s
	return s, nil
}
