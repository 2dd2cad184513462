package cluster

import (
	"context"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
)

// Fetch implements broker.Engine.
//
// Every commit is a Kafka transaction, so ReadUncommitted could show those that
// failed. It leaves out all that are known to be aborted, except for long transactions.
func (e *Engine) Fetch(ctx context.Context, f broker.Fetch) (broker.Fetched, error) {
	if _, err := e.topicOf(ctx, f.Partition); err != nil {
		return broker.Fetched{}, err
	}
	if fetched, ok := e.readAhead.take(f); ok {
		return fetched, nil
	}
	bounded, cancel := e.readContext()
	defer cancel()
	const maxPages = 8 // bounds the work of a read that selects few records
	all := broker.Fetched{Next: f.Offset}
	for range maxPages {
		from := all.Next
		if err := e.fetchPage(bounded, f, &all); err != nil {
			return broker.Fetched{}, unavailable(ctx, "read a partition", err)
		}
		if n, full := fitting(all.Records, f); full || all.Next == from || all.Next >= all.Bounds.Limit(f.Isolation) {
			return e.readAhead.keepAfter(n, f, all), nil
		}
	}
	return all, nil
}

// readContext does not end with the caller's, since abandoning a fetch closes
// its connection under all the others.
func (e *Engine) readContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(e.running, e.tuning.readTimeout)
}

func (e *Engine) reader(p broker.Partition) *client {
	return e.clients.readers[(int(p.Topic[0])+int(p.Index))%len(e.clients.readers)]
}

// fetchPage adds the records of one response to into.
func (e *Engine) fetchPage(ctx context.Context, f broker.Fetch, into *broker.Fetched) error {
	const least, most, likelyRecordBytes = 64 << 10, 8 << 20, 2 << 10
	q := pageQuery{
		partition: f.Partition, offset: max(into.Next, 0), isolation: broker.ReadCommitted,
		maxBytes: max(min(f.MaxBytes, min(f.MaxRecords, most)*likelyRecordBytes, most), least),
	}
	// Only this isolation says which records were aborted.
	read, err := e.readPage(ctx, e.reader(f.Partition), q)
	if err == nil && f.Isolation == broker.ReadUncommitted && len(read.records) == 0 && read.next >= read.bounds.Stable && read.next < read.bounds.End {
		q.offset, q.isolation = read.next, broker.ReadUncommitted
		read, err = e.readPage(ctx, e.reader(f.Partition), q)
	}
	if err != nil {
		return err
	}
	into.Next, into.Bounds = read.next, read.bounds
	into.Bounds.Bytes = (*e.catalog.sizes.Load())[f.Partition]
	if into.Records == nil && len(read.records) > 0 {
		into.Records = make([]broker.Record, 0, len(read.records))
	}

	aborts := read.abortTracker()
	for _, r := range read.records {
		aborted := aborts.isAborted(r)
		if r.Attrs.IsControl() || aborted && f.Isolation == broker.ReadCommitted {
			continue
		}
		var record broker.Record
		kafka.Decode(&record, r)
		switch undecided := q.isolation == broker.ReadUncommitted && r.Attrs.IsTransactional(); {
		case f.OnlyIndexed && !record.Indexed, aborted && record.Txn == 0:
			continue
		case undecided && record.Txn == 0:
			record.Txn = txnOfProducer(r.ProducerID)
		case !undecided && !aborted:
			record.Txn = 0
		}
		if record.ID == "" {
			record.ID = broker.PositionID(f.Partition, r.Offset)
		}
		into.Records = append(into.Records, record)
	}
	return nil
}

// fitting returns how many records are within a fetch's limits, and whether they reach one.
func fitting(records []broker.Record, f broker.Fetch) (n int, full bool) {
	bytes := 0
	for n = range records {
		if bytes += records[n].Size(); n > 0 && (n >= f.MaxRecords || bytes > f.MaxBytes) {
			return n, true
		}
	}
	n = len(records)
	return n, n > 0 && (n >= f.MaxRecords || bytes >= f.MaxBytes)
}
