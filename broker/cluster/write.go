package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/watch"
)

const (
	// targetBatchBytes is the size of a batch where the topic allows larger.
	targetBatchBytes = 1 << 20
	// maxProduceBytes is the size at which a request takes no more batches.
	maxProduceBytes = 16 << 20
)

var codecs = map[broker.Compression]batch.Codec{
	broker.CompressionGzip: batch.Gzip, broker.CompressionSnappy: batch.Snappy,
	broker.CompressionLZ4: batch.LZ4, broker.CompressionZstd: batch.Zstd,
}

// stream is the batches that a write has yet to send to one partition. Kafka
// takes one in each request.
type stream struct {
	topic   *topic
	log     *producerLog
	batches []*outgoing
	// unencoded is about how many bytes are still to be added.
	unencoded int
}

type outgoing struct {
	batch.Outgoing
	// offsets says where to put each record's, or holds nil.
	offsets []*int64
	encoded []byte
	// sends counts the times that it was sent and not plainly refused.
	sends int
}

// write adds requests to the open transaction, opening one if need be. After an
// error the transaction must be aborted.
func (p *producer) write(ctx context.Context, requests []*request) error {
	streams, err := p.encode(requests)
	if err == nil {
		err = p.addPartitions(ctx, streams)
	}
	if err != nil {
		return p.explain(err)
	}
	copied := make(chan error, 1)
	if slices.ContainsFunc(requests, func(r *request) bool { return len(r.offsets) > 0 }) {
		go func() { copied <- p.copyOffsets(ctx, requests) }()
	} else {
		copied <- nil
	}
	err = p.produce(ctx, streams)
	if err = cmp.Or(err, <-copied); err != nil {
		return p.explain(err)
	}
	return nil
}

func (p *producer) encode(requests []*request) (map[broker.Partition]*stream, error) {
	known, streams := p.e.catalog.snapshot(), map[broker.Partition]*stream{}
	for _, r := range requests {
		for partition, bytes := range r.sizes {
			if streams[partition] == nil {
				t, err := known.partition(partition)
				if err != nil {
					return nil, err
				}
				streams[partition] = &stream{topic: t, log: p.logOf(known, partition)}
			}
			streams[partition].unencoded += bytes
		}
	}
	var encoder kafka.Encoder
	for _, r := range requests {
		var s *stream
		for i := range r.appends {
			if a := &r.appends[i]; i == 0 || a.Partition != r.appends[i-1].Partition {
				s = streams[a.Partition]
			}
			s.add(encoder.Encode(&r.appends[i], r.arrivalMs, r.txn), &r.placements[i].Offset)
		}
		for i := range r.state {
			streams[p.e.stateTopic].add(encoder.Encode(&r.state[i], r.arrivalMs, 0), nil)
		}
	}
	return streams, nil
}

func (p *producer) logOf(known *snapshot, partition broker.Partition) *producerLog {
	if p.logs[partition] == nil {
		if len(p.logs)%1024 == 1023 {
			maps.DeleteFunc(p.logs, func(old broker.Partition, _ *producerLog) bool { return known.byID[old.Topic] == nil })
		}
		p.logs[partition] = &producerLog{}
	}
	return p.logs[partition]
}

func (s *stream) add(r *batch.Record, offset *int64) {
	const headerFramingBytes = 10
	limit := min(s.topic.messageBytes, targetBatchBytes)
	size := r.Size() + framingBytes
	if n := len(s.batches); n == 0 || s.batches[n-1].Size()+size+headerFramingBytes*len(r.Headers) > limit {
		b := &outgoing{}
		b.Grow(max(min(s.unencoded+s.unencoded/8, limit), size))
		s.batches = append(s.batches, b)
	}
	b := s.batches[len(s.batches)-1]
	before := b.Size()
	b.Add(r)
	b.offsets, s.unencoded = append(b.offsets, offset), s.unencoded-(b.Size()-before)
}

func (p *producer) addPartitions(ctx context.Context, streams map[broker.Partition]*stream) error {
	var added share
	for partition, s := range streams {
		if !p.partitions[partition] {
			added = added.add(s.topic, partition.Index)
		}
	}
	if added == nil {
		return nil
	}
	err := retry(ctx, func() error {
		request := &kmsg.AddPartitionsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch}
		known := p.e.catalog.snapshot()
		for t, indexes := range added {
			if known.byID[t.ID] == nil {
				return errNoTopic(t.ID)
			}
			request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: t.kafkaName, Partitions: indexes})
		}
		_, err := askCoordinator(ctx, p.client, transactionalID(p.name), asClient{request}, func(r *kmsg.AddPartitionsToTxnResponse) (code int16) {
			for _, rt := range r.Topics {
				for _, rp := range rt.Partitions {
					if rp.ErrorCode != 0 && (code == 0 || code == kerr.OperationNotAttempted.Code) {
						code = rp.ErrorCode
					}
				}
			}
			return code
		})
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			_ = p.e.catalog.refresh(ctx) // the next try says if the topic is gone
		}
		return err
	})
	if err != nil {
		if mayPass(err) { // Kafka may have opened the transaction
			p.spent.Store(true)
		}
		return err
	}
	for partition := range streams {
		p.partitions[partition] = true
	}
	return nil
}

// asClient keeps to the versions of the request that are not only for brokers.
type asClient struct {
	*kmsg.AddPartitionsToTxnRequest
}

func (asClient) MaxVersion() int16 { return 3 }

func (p *producer) produce(ctx context.Context, streams map[broker.Partition]*stream) error {
	err := p.e.onLeaders(ctx, slices.Collect(maps.Keys(streams)), func(node int32, s share) error {
		for {
			request := p.nextProduce(s, streams)
			if len(request.Topics) == 0 {
				return nil
			}
			response, err := ask[*kmsg.ProduceResponse](ctx, p.client, node, request)
			if err == nil {
				err = p.produced(ctx, node, s, streams, response)
			}
			if err != nil {
				return err
			}
		}
	})
	for _, s := range streams {
		// Nobody knows the partition's next sequence number, and the batch could join a later transaction.
		if len(s.batches) > 0 && s.batches[0].sends > 0 {
			p.spent.Store(true)
		}
	}
	return err
}

// nextProduce returns a request with the next batch of each of a broker's partitions.
func (p *producer) nextProduce(s share, streams map[broker.Partition]*stream) *kmsg.ProduceRequest {
	request := &kmsg.ProduceRequest{TransactionID: &p.name, Acks: -1, TimeoutMillis: int32(p.e.tuning.readTimeout.Milliseconds())}
	bytes := 0
	for t, indexes := range s {
		rt := kmsg.ProduceRequestTopic{Topic: t.kafkaName}
		for _, i := range indexes {
			stream := streams[broker.Partition{Topic: t.ID, Index: i}]
			if len(stream.batches) == 0 || bytes >= maxProduceBytes {
				continue
			}
			b := stream.batches[0]
			if b.encoded == nil {
				b.encoded = b.Finish(codecs[t.Config.Compression], batch.Producer{ID: p.id, Epoch: p.epoch, Sequence: stream.log.sequence})
			}
			b.sends++
			rt.Partitions, bytes = append(rt.Partitions, kmsg.ProduceRequestTopicPartition{Partition: i, Records: b.encoded}), bytes+len(b.encoded)
		}
		if len(rt.Partitions) > 0 {
			request.Topics = append(request.Topics, rt)
		}
	}
	return request
}

// produced takes the batches that a broker has stored off their streams.
func (p *producer) produced(ctx context.Context, node int32, s share, streams map[broker.Partition]*stream, response *kmsg.ProduceResponse) (failure error) {
	var unproven []*topic
	for _, rt := range response.Topics {
		t := s.find(rt.Topic, rt.TopicID)
		for _, rp := range rt.Partitions {
			if t == nil || !slices.Contains(s[t], rp.Partition) {
				return errLeftOut
			}
			partition := broker.Partition{Topic: t.ID, Index: rp.Partition}
			stream := streams[partition]
			b := stream.batches[0]
			if err := refusal(rp.ErrorCode, rp.ErrorMessage); err != nil {
				if err = p.refused(t, rp.Partition, b, err); failure == nil || mayPass(failure) {
					failure = err
				}
				continue
			}
			if (stream.log.end == 0 || rp.BaseOffset < stream.log.end) && !slices.Contains(unproven, t) {
				unproven = append(unproven, t)
			}
			for i, offset := range b.offsets {
				if offset != nil {
					*offset = rp.BaseOffset + int64(i)
				}
			}
			stream.log.sequence = int32((int64(stream.log.sequence) + int64(len(b.offsets))) & math.MaxInt32)
			stream.log.end, stream.batches = rp.BaseOffset+int64(len(b.offsets)), stream.batches[1:]
			p.mu.Lock()
			p.witness, p.witnessOffset = partition, stream.log.end-1
			p.mu.Unlock()
		}
	}
	return cmp.Or(p.checkIdentity(ctx, node, unproven), failure)
}

// refused explains a broker's refusal of a batch, and notes if it is certain that it was not stored.
func (p *producer) refused(t *topic, index int32, b *outgoing, err error) error {
	switch {
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		p.e.catalog.markStale(t.ID)
		err = t.errTooLarge()
	case isAny(err, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.CorruptMessage):
		err = broker.Errorf(broker.CodeInvalidEvent, "Kafka refused an event for topic %q: %w", t.Name, err)
	case isAny(err, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID):
		return errFenced // the partition is not the one that it knew, and only a new producer can write there
	case errors.Is(err, kerr.NotEnoughReplicas):
		// A broker gives this code too when it cannot "verify" the transaction with a coordinator that is moving.
		if !strings.Contains(err.Error(), "verify") {
			watch.Notify(p.e.catalog.wake)
			err = t.errTooFewReplicas(index)
		}
	case !isAny(err, kerr.TopicAuthorizationFailed, kerr.UnknownTopicOrPartition):
		return err
	}
	b.sends--
	return err
}

// checkIdentity fails if a topic is another of the same name, for batches are
// addressed by name. It is asked where the offsets do not go on from the last.
func (p *producer) checkIdentity(ctx context.Context, node int32, topics []*topic) error {
	if len(topics) == 0 {
		return nil
	}
	var names []string
	for _, t := range topics {
		names = append(names, t.kafkaName)
	}
	known, err := p.e.catalog.topicsOn(ctx, node, names...)
	if err != nil {
		return nil // a broker that has just stopped is no reason to refuse what it stored
	}
	for _, t := range topics {
		if !slices.ContainsFunc(known, func(k *topic) bool { return k.ID == t.ID }) {
			p.spent.Store(true) // its sequence in the new topic does not begin at 0
			p.e.catalog.markStale(t.ID)
			return errNoTopic(t.ID)
		}
	}
	return nil
}
