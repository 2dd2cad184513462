package kafkawire

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

const (
	// A fetch gets no more than these, whatever it asks for, but for its first batch.
	maxFetchBytes, maxPartitionBytes = 8 << 20, 2 << 20
	maxFetchWait                     = 30 * time.Second
	// freeFetchBytes need no share of the memory for replies, so that readers who
	// have caught up are not held back by those who are slow to take theirs.
	freeFetchBytes = 32 << 10
)

// fetch is one Fetch under way. There are no fetch sessions, so each names all its partitions.
type fetch struct {
	*request
	isolation          broker.Isolation
	minBytes, maxBytes int
	topics             map[*topicBounds]bool
	parts              []fetchPart

	// The last read: what it found, and the memory that holds it.
	bytes   int
	urgent  bool // it failed somewhere, or left batches behind
	buffers []*[]byte
	memory  []claim
}

// fetchPart is one partition of a fetch.
type fetchPart struct {
	topic  *topicBounds
	asked  *kmsg.FetchRequestTopicPartition
	answer *kmsg.FetchResponseTopicPartition
	seen   broker.Bounds // by the last read
}

func (r *request) fetch(m *kmsg.FetchRequest) reply {
	if m.SessionID != 0 && m.SessionEpoch > 0 {
		return respond(&kmsg.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code})
	}
	f := &fetch{
		request: r, isolation: isolationOf(m.IsolationLevel), topics: map[*topicBounds]bool{},
		minBytes: int(m.MinBytes), maxBytes: min(int(m.MaxBytes), maxFetchBytes),
	}
	response := &kmsg.FetchResponse{Topics: make([]kmsg.FetchResponseTopic, len(m.Topics))}
	find := r.boundsByName(r.topicToConsume)
	for i, t := range m.Topics {
		topic, answers := find(t.Topic), make([]kmsg.FetchResponseTopicPartition, len(t.Partitions))
		f.topics[topic], response.Topics[i] = true, kmsg.FetchResponseTopic{Topic: t.Topic, Partitions: answers}
		for j := range t.Partitions {
			f.parts = append(f.parts, fetchPart{topic: topic, asked: &t.Partitions[j], answer: &answers[j]})
		}
	}
	if f.read(); !f.isReady() && m.MaxWaitMillis > 0 {
		f.await(min(time.Duration(m.MaxWaitMillis)*time.Millisecond, maxFetchWait))
	}
	if err := r.caller.Check(); err != nil {
		f.release()
		return reply{hangUp: violation{err}}
	}
	return reply{response: response, sent: f.release}
}

func (f *fetch) isReady() bool { return f.urgent || f.bytes >= f.minBytes }

// await reads until there is enough or the time is up. It holds no records while it waits.
func (f *fetch) await(patience time.Duration) {
	wake := make(chan struct{}, 1)
	for t := range f.topics {
		if t.err == nil {
			defer f.server.opts.Engine.Watch(t.Name, wake)()
		}
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for over := false; ; {
		for t := range f.topics {
			f.refresh(t)
		}
		if over || f.mayBeReady() {
			if f.read(); over || f.isReady() {
				return
			}
		}
		f.release()
		select {
		case <-wake:
		case <-timeout.C:
			over = true
		case <-f.waits.Done():
			over = true
		}
	}
}

// mayBeReady goes by the bounds alone, so that a fetch with a high minimum does
// not read the same batches after every append.
func (f *fetch) mayBeReady() bool {
	bytes := int64(f.bytes)
	for _, p := range f.parts {
		if p.topic.err != nil {
			return true
		}
		now := p.topic.bounds[p.asked.Partition]
		switch limit := p.seen.Limit(f.isolation); {
		case now.Limit(f.isolation) == limit:
		case limit < p.seen.End || now.Bytes <= p.seen.Bytes: // a transaction has ended, or segments have gone
			return true
		default:
			bytes += now.Bytes - p.seen.Bytes
		}
	}
	return bytes >= int64(f.minBytes)
}

// read answers every partition afresh.
func (f *fetch) read() {
	f.release()
	f.bytes, f.urgent = 0, false
	for i := range f.parts {
		p := &f.parts[i]
		batches, err := f.readPart(p)
		a := p.answer
		*a = kmsg.FetchResponseTopicPartition{Partition: p.asked.Partition, PreferredReadReplica: -1, RecordBatches: batches.Bytes}
		if err != nil {
			a.ErrorCode, a.HighWatermark, a.LastStableOffset, a.LogStartOffset, f.urgent = f.code(err), -1, -1, -1, true
			continue
		}
		p.seen, a.HighWatermark, a.LastStableOffset, a.LogStartOffset = batches.Bounds, batches.Bounds.End, batches.Bounds.Stable, batches.Bounds.Start
		if f.isolation == broker.ReadCommitted {
			a.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, len(batches.Aborted))
			for j, aborted := range batches.Aborted {
				a.AbortedTransactions[j].ProducerID, a.AbortedTransactions[j].FirstOffset = int64(aborted.Txn), aborted.First
			}
		}
		f.bytes += len(batches.Bytes)
		f.urgent = f.urgent || batches.Next < batches.Bounds.Limit(f.isolation)
	}
}

func (f *fetch) readPart(p *fetchPart) (broker.Batches, error) {
	const zstdVersion = 10
	partition, err := p.topic.partition(p.asked.Partition, p.asked.CurrentLeaderEpoch)
	if err != nil {
		return broker.Batches{}, err
	}
	offset, bounds := p.asked.FetchOffset, p.topic.bounds[partition.Index]
	batches := broker.Batches{Next: offset, Bounds: bounds}
	query := broker.BatchFetch{Partition: partition, Offset: offset, Isolation: f.isolation, NoZstd: f.version < zstdVersion}
	room := max(min(int(p.asked.PartitionMaxBytes), f.maxBytes-f.bytes, maxPartitionBytes), 0)
	if bounds.Start <= offset && offset <= bounds.End {
		if offset >= bounds.Limit(f.isolation) || room == 0 && f.bytes > 0 {
			return batches, nil
		}
		query.MaxBytes = min(room, likelyBytes(bounds, offset))
	}
	for f.reserve(query.MaxBytes) {
		buffer := newFrame(query.MaxBytes)
		if batches, err = f.server.opts.Raw.FetchBatches(f.ctx, (*buffer)[:0], query); len(batches.Bytes) > 0 {
			f.buffers = append(f.buffers, buffer)
			break
		}
		freeFrame(buffer)
		// The first batch of a response is returned however large, or its reader would be stuck.
		if batches.Bytes, query.MaxBytes = nil, batches.Needed; batches.Needed == 0 || batches.Needed > room && f.bytes > 0 {
			break
		}
	}
	return batches, err
}

// likelyBytes is a generous guess at the size of what follows an offset.
func likelyBytes(b broker.Bounds, offset int64) int {
	const maxRecords, slack = 1 << 20, 1 << 10
	recordBytes := b.Bytes/(b.End-b.Start) + 1
	return int(min(2*recordBytes*min(b.End-offset, maxRecords)+slack, maxPartitionBytes))
}

// reserve takes memory for a buffer. Only a fetch that holds nothing waits for it.
func (f *fetch) reserve(bytes int) bool {
	if f.bytes+bytes <= freeFetchBytes {
		return true
	}
	memory := f.server.replyMemory
	share := claim{budget: memory}
	if f.bytes == 0 {
		f.release()
		share, _ = memory.take(f.waits, int64(bytes)) // without it, the reply has no records
	} else {
		share.grow(int64(bytes))
	}
	f.memory = append(f.memory, share)
	return share.bytes > 0
}

func (f *fetch) release() {
	for _, buffer := range f.buffers {
		freeFrame(buffer)
	}
	for i := range f.memory {
		f.memory[i].release()
	}
	f.buffers, f.memory = nil, nil
}
