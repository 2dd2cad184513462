package kafkawire

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/batch/batchtest"
)

// produceTo returns a request with one batch for each of the first partitions.
func produceTo(topic string, batches ...[]byte) *kmsg.ProduceRequest {
	t := kmsg.ProduceRequestTopic{Topic: topic}
	for i, b := range batches {
		t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{t}}
}

func plainBatch(values ...string) []byte { return batchtest.Encode(batchtest.Of(values...)) }

func (w *wire) produced(m *kmsg.ProduceRequest) []kmsg.ProduceResponseTopicPartition {
	w.f.t.Helper()
	return ask[*kmsg.ProduceResponse](w, m).Topics[0].Partitions
}

func TestPipelinedProducesAreStoredAndAnsweredInOrder(t *testing.T) {
	t.Parallel()
	f := start(t)
	topic, w := f.createTopic("orders", 1), f.dial()
	const requests = 60
	for i := range requests {
		m := produceTo("orders", plainBatch(fmt.Sprint(i)))
		m.Version, m.Acks = int16(3+i%7), int16(1-i%3)
		w.send(m)
	}
	for i := range requests {
		if m := (&kmsg.ProduceRequest{Version: int16(3 + i%7)}); i%3 != 1 { // acks=0 gets no response
			if got := receive[*kmsg.ProduceResponse](w, m).Topics[0].Partitions[0]; got.ErrorCode != 0 || got.BaseOffset != int64(i) {
				t.Fatalf("request %d got %+v", i, got)
			}
		}
	}
	if n := len(f.stored(topic, broker.ReadCommitted)); n != requests {
		t.Fatalf("%d records are stored", n)
	}
}

func TestEachBatchOfAProduceIsJudgedByItself(t *testing.T) {
	t.Parallel()
	f := start(t)
	topic, w := f.createTopic("orders", 6), f.dial()
	control, early := batchtest.Of("a"), batchtest.Of("a")
	control.Attributes, early.FirstTimestamp = 1<<5, -2
	got := w.produced(produceTo("orders",
		plainBatch("a"), nil, batchtest.Encode(control), batchtest.Encode(early), plainBatch(strings.Repeat("a", 1<<20)),
		batchtest.From(1, 0, 0, batchtest.Transactional, "a"), plainBatch("a")))
	for i, want := range []*kerr.Error{
		nil, kerr.CorruptMessage, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.MessageTooLarge, kerr.InvalidProducerIDMapping, kerr.UnknownTopicOrPartition,
	} {
		if wantCode(t, fmt.Sprint("partition ", i), got[i].ErrorCode, want); (got[i].ErrorMessage == nil) != (want == nil) {
			t.Errorf("partition %d has the message %v", i, got[i].ErrorMessage)
		}
	}
	wantCode(t, "an internal topic", w.produced(produceTo("__weir.x", plainBatch("a")))[0].ErrorCode, kerr.InvalidTopicException)

	m := produceTo("orders", plainBatch("a"))
	m.Acks = 2
	wantCode(t, "acks=2", w.produced(m)[0].ErrorCode, kerr.InvalidRequiredAcks)
	m.Acks, m.Topics[0].Partitions[0].Records = 0, nil
	w.send(m)
	w.wantClosed()
	if n := len(f.stored(topic, broker.ReadUncommitted)); n != 1 {
		t.Fatalf("%d records are stored", n)
	}
}

func TestADuplicateIsAnsweredWithItsFirstOffsetAfterARestart(t *testing.T) {
	t.Parallel()
	f := start(t)
	topic := f.createTopic("orders", 1)
	id := ask[*kmsg.InitProducerIDResponse](f.dial(), &kmsg.InitProducerIDRequest{Version: 1}).ProducerID
	for range 2 {
		w := f.dial()
		for sequence := range int32(5) {
			if got := w.produced(produceTo("orders", batchtest.From(id, 0, sequence, 0, "a")))[0]; got.ErrorCode != 0 || got.BaseOffset != int64(sequence) {
				t.Fatalf("sequence %d got %+v", sequence, got)
			}
		}
		wantCode(t, "a gap", w.produced(produceTo("orders", batchtest.From(id, 0, 6, 0, "a")))[0].ErrorCode, kerr.OutOfOrderSequenceNumber)
		f.restart()
	}
	next := ask[*kmsg.InitProducerIDResponse](f.dial(), &kmsg.InitProducerIDRequest{Version: 1}).ProducerID
	if n := len(f.stored(topic, broker.ReadCommitted)); n != 5 || next <= id {
		t.Fatalf("%d records are stored, and producer id %d followed %d", n, next, id)
	}
}

func TestAnIDFromKafkaIsShownButNotDeduplicated(t *testing.T) {
	t.Parallel()
	f := start(t)
	topic, w := f.createTopic("orders", 1), f.dial()
	b := batchtest.Encode(batchtest.OfRecords(kmsg.Record{Headers: []kmsg.Header{{Key: "ce_id", Value: []byte("order-1")}}}))
	w.produced(produceTo("orders", b))
	w.produced(produceTo("orders", b))
	if got := f.stored(topic, broker.ReadCommitted); len(got) != 2 || got[1].ID != "order-1" || got[1].Indexed {
		t.Fatalf("stored %+v", got)
	}
}

func TestRecordsAndTransactionsKeepToScopes(t *testing.T) {
	t.Parallel()
	f := startSecured(t)
	f.createTopic("in", 1)
	f.createTopic("out", 1)
	_, secret := f.issue(access.Token{Scopes: access.Scopes{Consume: access.Patterns{"in"}, Publish: access.Patterns{"out"}}})
	w, admin := f.dialAs(secret), f.dialAs(adminToken)

	wantCode(t, "Produce", w.produced(produceTo("in", plainBatch("a")))[0].ErrorCode, kerr.TopicAuthorizationFailed)
	wantCode(t, "Fetch", w.fetched(fetchFrom("out", 0))[0].ErrorCode, kerr.TopicAuthorizationFailed)
	wantCode(t, "ListOffsets", w.listOffset("other", -1, 0).ErrorCode, kerr.TopicAuthorizationFailed)

	p := w.initTransactional(patience)
	codes := p.add("out", "in")
	wantCode(t, "the topic in scope", codes[0], kerr.OperationNotAttempted)
	wantCode(t, "the topic out of scope", codes[1], kerr.TopicAuthorizationFailed)
	wantCode(t, "AddOffsetsToTxn", p.addGroup("g"), kerr.GroupAuthorizationFailed)
	wantCode(t, "AddPartitionsToTxn", p.add("out")[0], nil)

	admin.initTransactional(patience) // the same transactional id is another producer to another token
	thief := *p
	thief.wire = admin
	wantCode(t, "another token's EndTxn", thief.end(false), kerr.InvalidProducerIDMapping)
	wantCode(t, "EndTxn", p.end(true), nil)
}
