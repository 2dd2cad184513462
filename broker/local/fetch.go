package local

import (
	"context"
	"errors"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
)

// Fetch implements broker.Engine.
func (e *Engine) Fetch(ctx context.Context, f broker.Fetch) (broker.Fetched, error) {
	_, partition, err := e.catalog.partition(f.Partition)
	if err != nil {
		return broker.Fetched{}, err
	}
	query := log.Query{
		Offset: f.Offset, MaxRecords: f.MaxRecords, MaxBytes: f.MaxBytes,
		OnlyCommitted: f.Isolation == broker.ReadCommitted, OnlyIndexed: f.OnlyIndexed,
	}
	var records []broker.Record
	began := time.Now()
	next, bounds, err := partition.Read(query, func(frame batch.Frame, r *batch.Record) {
		if records == nil {
			likely := min(int64(f.MaxRecords), partition.Bounds().End-r.Offset, int64(f.MaxBytes/(r.Size()+1)+1), 10_000)
			records = make([]broker.Record, 0, max(likely, 1))
		}
		records = append(records, broker.Record{})
		fill(&records[len(records)-1], f.Partition, frame, r)
	})
	if err != nil {
		return broker.Fetched{}, e.readError(err)
	}
	if !f.OnlyIndexed { // publishers wait for those reads
		e.giveWay(ctx, began, f.Offset, next, bounds)
	}
	return broker.Fetched{Records: records, Next: next, Bounds: broker.Bounds(bounds)}, nil
}

func fill(record *broker.Record, p broker.Partition, frame batch.Frame, r *batch.Record) {
	kind := frame.Kind()
	record.ID, record.Type, record.Time = r.ID, r.Type, time.UnixMilli(r.TimeMs).UTC()
	record.Key, record.Value, record.JSON = r.Key, r.Value, kind.JSON && r.Value != nil
	record.Offset, record.Received = r.Offset, time.UnixMilli(frame.ArrivalMs()).UTC()
	record.Indexed, record.Txn = kind.Indexed, broker.TxnID(kind.Txn)
	if record.ID == "" {
		record.ID = broker.PositionID(p, r.Offset)
	}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, broker.Header(h))
	}
}

func (e *Engine) readError(err error) error {
	e.opts.Logger.Error("a read failed", "error", err)
	if _, damaged := errors.AsType[*disk.DamageError](err); damaged {
		return broker.Errorf(broker.CodeDataDamaged, "%w; reads from a later offset still work; %s", err, damageRemedy)
	}
	return broker.Errorf(broker.CodeUnavailable, "%w", err)
}

// Bounds implements broker.Engine.
func (e *Engine) Bounds(_ context.Context, id broker.TopicID) ([]broker.Bounds, error) {
	t, err := e.catalog.topic(id)
	if err != nil {
		return nil, err
	}
	bounds := make([]broker.Bounds, len(t.partitions))
	for i, partition := range t.partitions {
		bounds[i] = broker.Bounds(partition.Bounds())
	}
	return bounds, nil
}

// OffsetAt implements broker.Engine.
func (e *Engine) OffsetAt(_ context.Context, p broker.Partition, t time.Time) (int64, error) {
	_, partition, err := e.catalog.partition(p)
	if err != nil {
		return 0, err
	}
	offset, err := partition.OffsetAt(t)
	if err != nil {
		return 0, e.readError(err)
	}
	return offset, nil
}
