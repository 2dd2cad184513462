package local

import (
	"context"
	"errors"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/log"
)

// FetchBatches implements broker.Raw.
func (e *Engine) FetchBatches(ctx context.Context, dst []byte, f broker.BatchFetch) (broker.Batches, error) {
	_, partition, err := e.catalog.partition(f.Partition)
	if err != nil {
		return broker.Batches{}, err
	}
	began := time.Now()
	read, err := partition.ReadBatches(dst, log.BatchQuery{
		Offset: f.Offset, MaxBytes: f.MaxBytes,
		OnlyCommitted: f.Isolation == broker.ReadCommitted, NoZstd: f.NoZstd,
	})
	switch {
	case errors.Is(err, log.ErrOutOfRange):
		return broker.Batches{}, errOutOfRange(f.Partition, f.Offset, read.Bounds)
	case errors.Is(err, log.ErrZstd):
		return broker.Batches{}, broker.Errorf(broker.CodeUnsupportedCodec, "offset %d is compressed with zstd, which needs version 10 of Fetch", f.Offset)
	case err != nil:
		return broker.Batches{}, e.readError(err)
	}
	e.giveWay(ctx, began, f.Offset, read.Next, read.Bounds)
	batches := broker.Batches{Bytes: read.Bytes, Next: read.Next, Needed: read.Needed, Bounds: broker.Bounds(read.Bounds)}
	for _, span := range read.Aborted {
		batches.Aborted = append(batches.Aborted, broker.AbortedTxn{Txn: broker.TxnID(span.Txn), First: span.First})
	}
	return batches, nil
}

func errOutOfRange(p broker.Partition, offset int64, b log.Bounds) error {
	return broker.Errorf(broker.CodeOffsetOutOfRange, "offset %d is outside partition %d, which runs from %d to %d", offset, p.Index, b.Start, b.End)
}

// OffsetOfTime implements broker.Raw.
func (e *Engine) OffsetOfTime(_ context.Context, p broker.Partition, timeMs int64, isolation broker.Isolation) (offset, foundMs int64, err error) {
	_, partition, err := e.catalog.partition(p)
	if err != nil {
		return -1, -1, err
	}
	switch offset, foundMs, err = partition.OffsetOfTime(timeMs); {
	case err != nil:
		return -1, -1, e.readError(err)
	case offset >= broker.Bounds(partition.Bounds()).Limit(isolation):
		return -1, -1, nil
	}
	return offset, foundMs, nil
}

// TruncateTo implements broker.Raw.
func (e *Engine) TruncateTo(_ context.Context, p broker.Partition, offset int64) (start int64, err error) {
	_, partition, err := e.catalog.partition(p)
	if err != nil {
		return 0, err
	}
	bounds := partition.Bounds()
	switch {
	case offset == -1:
		offset = bounds.End
	case offset < 0 || offset > bounds.End:
		return 0, errOutOfRange(p, offset, bounds)
	}
	if offset > bounds.Start {
		if err := e.run(func() error { return e.writeTrims([]trim{{p, offset}}) }); err != nil {
			return 0, err
		}
	}
	return partition.Bounds().Start, nil
}
