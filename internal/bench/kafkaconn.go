package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/internal/batch/batchtest"
)

// kafkaConn is to Kafka's protocol what conn is to HTTP.
type kafkaConn struct {
	*conn
	request, reply []byte
}

func dialKafka(addr string) (*kafkaConn, error) {
	c, err := dial(addr)
	return &kafkaConn{conn: c}, err
}

// ask makes a round trip in a flexible version. The response's bytes are valid until the next.
func (c *kafkaConn) ask(request kmsg.Request, response kmsg.Response) error {
	const headerBytes = 4 + 1 // a correlation id, and no tagged fields
	c.request = new(kmsg.RequestFormatter).AppendRequest(c.request[:0], request, 0)
	var size uint32
	if err := c.send(c.request); err != nil {
		return err
	}
	if err := binary.Read(c.replies, binary.BigEndian, &size); err != nil {
		return err
	}
	c.reply = slices.Grow(c.reply[:0], int(size))[:size]
	if _, err := io.ReadFull(c.replies, c.reply); err != nil {
		return err
	}
	response.SetVersion(request.GetVersion())
	return response.ReadFrom(c.reply[min(headerBytes, size):])
}

// wireProducer is an idempotent producer whose records are encoded beforehand.
type wireProducer struct {
	*kafkaConn
	batches      [rotation][partitions]*kmsg.RecordBatch
	sequences    [partitions]int32
	sent, events int
}

func dialWireProducer(addr string, s shape) (*wireProducer, error) {
	c, err := dialKafka(addr)
	if err != nil {
		return nil, err
	}
	var id kmsg.InitProducerIDResponse
	if err := c.ask(&kmsg.InitProducerIDRequest{Version: 4}, &id); err != nil || id.ErrorCode != 0 {
		return nil, errors.Join(err, kerr.ErrorForCode(id.ErrorCode), c.Close())
	}
	p := &wireProducer{kafkaConn: c, events: s.events}
	for i := range p.batches {
		var records [partitions][]kmsg.Record
		for _, e := range newEvents(s) {
			// Weir gives each event from HTTP an id, so these store as much.
			id := kmsg.Header{Key: "ce_id", Value: fmt.Appendf(nil, "%036x", rand.Uint64())}
			records[e.partition] = append(records[e.partition],
				kmsg.Record{OffsetDelta: int32(len(records[e.partition])), Key: []byte(e.key), Value: e.value, Headers: []kmsg.Header{id}})
		}
		for partition := range records {
			p.batches[i][partition] = batchtest.OfRecords(records[partition]...)
			p.batches[i][partition].ProducerID, p.batches[i][partition].ProducerEpoch = id.ProducerID, id.ProducerEpoch
		}
	}
	return p, nil
}

func (p *wireProducer) step() (int, error) {
	p.sent++
	topic := kmsg.ProduceRequestTopic{Topic: topicName}
	for i, b := range p.batches[p.sent%rotation] {
		if b.FirstSequence = p.sequences[i]; b.NumRecords > 0 {
			p.sequences[i] += b.NumRecords
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: batchtest.Encode(b)})
		}
	}
	var response kmsg.ProduceResponse
	if err := p.ask(&kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{topic}}, &response); err != nil {
		return 0, err
	}
	for _, answer := range response.Topics[0].Partitions {
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return 0, err
		}
	}
	return p.events, nil
}

// wireConsumer fetches one partition, and commits each fetch's offset before the next.
type wireConsumer struct {
	*kafkaConn
	group     string
	partition int32
	next      int64
}

func (c *wireConsumer) step() (int, error) {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = c.partition, c.next, 1<<20
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version, fetch.IsolationLevel, fetch.MinBytes, fetch.MaxWaitMillis = 12, 1, 1, 10
	fetch.Topics = []kmsg.FetchRequestTopic{{Topic: topicName, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	var fetched kmsg.FetchResponse
	if err := c.ask(fetch, &fetched); err != nil {
		return 0, err
	}
	answer := fetched.Topics[0].Partitions[0]
	if err := cmp.Or(kerr.ErrorForCode(answer.ErrorCode), c.pass(answer.RecordBatches)); err != nil || c.next == asked.FetchOffset {
		return 0, err
	}
	var committed kmsg.OffsetCommitResponse
	offset := kmsg.OffsetCommitRequestTopic{Topic: topicName, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: c.partition, Offset: c.next}}}
	if err := c.ask(&kmsg.OffsetCommitRequest{Version: 8, Group: c.group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{offset}}, &committed); err != nil {
		return 0, err
	}
	return int(c.next - asked.FetchOffset), kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
}

// pass checks each batch's offset and checksum, and moves past it without decoding its records.
func (c *wireConsumer) pass(batches []byte) error {
	const lengthEnd, crcEnd = 12, 21
	for len(batches) > 0 {
		var b kmsg.RecordBatch
		if err := b.ReadFrom(batches); err != nil {
			return err
		}
		size := lengthEnd + b.Length
		if b.FirstOffset != c.next || uint32(b.CRC) != crc32.Checksum(batches[crcEnd:size], crc32.MakeTable(crc32.Castagnoli)) {
			return fmt.Errorf("expected an intact batch at offset %d, got one at %d", c.next, b.FirstOffset)
		}
		c.next, batches = c.next+int64(b.NumRecords), batches[size:]
	}
	return nil
}

// drainOverWire is drain in Kafka's protocol.
func drainOverWire(ctx context.Context, weir server, group string) (tally, error) {
	backlog, err := storedEvents(weir.Addr)
	if err != nil {
		return tally{}, err
	}
	partition := int32(-1)
	return drive(ctx, partitions, func() (client, error) {
		c, err := dialKafka(weir.KafkaAddr())
		partition++
		return &wireConsumer{kafkaConn: c, group: group, partition: partition}, err
	}, moving(backlog))
}
