package kafkawire

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch/batchtest"
)

// transactional is an instance of the producer "p". It writes to partition 0 of "orders".
type transactional struct {
	*wire
	id       int64
	epoch    int16
	sequence int32
}

func (w *wire) initTransactional(timeout time.Duration) *transactional {
	w.f.t.Helper()
	p := &transactional{wire: w, id: -1, epoch: -1}
	wantCode(w.f.t, "InitProducerId", p.renew(timeout), nil)
	return p
}

func (p *transactional) renew(timeout time.Duration) int16 {
	got := ask[*kmsg.InitProducerIDResponse](p.wire, &kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: new("p"), TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: p.id, ProducerEpoch: p.epoch,
	})
	if got.ErrorCode == 0 {
		p.id, p.epoch, p.sequence = got.ProducerID, got.ProducerEpoch, 0
	}
	return got.ErrorCode
}

func (p *transactional) add(topics ...string) (codes []int16) {
	m := &kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: "p", ProducerID: p.id, ProducerEpoch: p.epoch}
	for _, topic := range topics {
		m.Topics = append(m.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: []int32{0}})
	}
	for _, t := range ask[*kmsg.AddPartitionsToTxnResponse](p.wire, m).Topics {
		codes = append(codes, t.Partitions[0].ErrorCode)
	}
	return codes
}

func (p *transactional) write(value string) int16 {
	m := produceTo("orders", batchtest.From(p.id, p.epoch, p.sequence, batchtest.Transactional, value))
	m.TransactionID = new("p")
	p.sequence++
	return p.produced(m)[0].ErrorCode
}

func (p *transactional) addGroup(group string) int16 {
	m := &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: "p", ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
	return ask[*kmsg.AddOffsetsToTxnResponse](p.wire, m).ErrorCode
}

func (p *transactional) stage(group, topic string, offset int64) int16 {
	staged := kmsg.TxnOffsetCommitRequestTopic{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}
	return ask[*kmsg.TxnOffsetCommitResponse](p.wire, &kmsg.TxnOffsetCommitRequest{
		Version: 3, TransactionalID: "p", ProducerID: p.id, ProducerEpoch: p.epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{staged},
	}).Topics[0].Partitions[0].ErrorCode
}

func (p *transactional) end(commit bool) int16 {
	m := &kmsg.EndTxnRequest{Version: 3, TransactionalID: "p", ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
	return ask[*kmsg.EndTxnResponse](p.wire, m).ErrorCode
}

func committedFrom(topic string) *kmsg.FetchRequest {
	m := fetchFrom(topic, 0)
	m.IsolationLevel = 1
	return m
}

func TestATransactionHoldsReadersAndOffsetsBackUntilItCommitsAfterARestart(t *testing.T) {
	t.Parallel()
	f := start(t)
	topic := f.createTopic("orders", 1)
	p := f.dial().initTransactional(time.Minute)
	wantCode(t, "AddPartitionsToTxn", p.add("orders")[0], nil)
	wantCode(t, "Produce", p.write("a"), nil)
	wantCode(t, "TxnOffsetCommit too early", p.stage("g", "orders", 1), kerr.InvalidTxnState)
	wantCode(t, "AddOffsetsToTxn", p.addGroup("g"), nil)
	wantCode(t, "TxnOffsetCommit", p.stage("g", "orders", 1), nil)

	f.restart()
	p.wire = f.dial()
	wantValues(t, p.fetched(fetchFrom("orders", 0))[0], "a")
	wantValues(t, p.fetched(committedFrom("orders"))[0], "")
	if stable, end := p.listOffset("orders", -1, 1).Offset, p.listOffset("orders", -1, 0).Offset; stable != 0 || end != 1 {
		t.Errorf("the stable offset is %d, and the end %d", stable, end)
	}
	stable := &kmsg.OffsetFetchRequest{Version: 7, Group: "g", RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "orders", Partitions: []int32{0}}}}
	wantCode(t, "OffsetFetch", ask[*kmsg.OffsetFetchResponse](p.wire, stable).Topics[0].Partitions[0].ErrorCode, kerr.UnstableOffsetCommit)

	reader, waiting := f.dial(), patiently(committedFrom("orders"), 1)
	reader.send(waiting)
	wantCode(t, "EndTxn", p.end(true), nil)
	wantCode(t, "EndTxn again", p.end(true), nil)
	wantValues(t, receive[*kmsg.FetchResponse](reader, waiting).Topics[0].Partitions[0], "a")
	if got := ask[*kmsg.OffsetFetchResponse](p.wire, stable).Topics[0].Partitions[0]; got.ErrorCode != 0 || got.Offset != 1 {
		t.Errorf("the group's offset is %+v", got)
	}
	if n := len(f.stored(topic, broker.ReadCommitted)); n != 1 {
		t.Errorf("HTTP readers get %d records", n)
	}
}

func TestALateOrFencedProduceIsRefused(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.createTopic("orders", 1)
	p := f.dial().initTransactional(time.Minute)
	p.add("orders")
	wantCode(t, "Produce", p.write("x"), nil)
	wantCode(t, "EndTxn", p.end(false), nil)
	wantCode(t, "Produce after the abort", p.write("x"), kerr.InvalidTxnState)

	f.dial().initTransactional(time.Minute)
	wantCode(t, "Produce", p.write("x"), kerr.InvalidProducerEpoch)
	for _, code := range []int16{p.add("orders")[0], p.addGroup("g"), p.end(true), p.renew(time.Minute)} {
		wantCode(t, "a zombie's request", code, kerr.ProducerFenced)
	}
	wantCode(t, "a long timeout", p.renew(time.Hour), kerr.InvalidTransactionTimeout)
	got := p.fetched(committedFrom("orders"))[0]
	if wantValues(t, got, ""); got.LastStableOffset != 2 || got.HighWatermark != 2 {
		t.Errorf("the partition is stable to %d of %d", got.LastStableOffset, got.HighWatermark)
	}
}

func TestATimeoutBumpsTheEpochAndAClientRecovers(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.createTopic("orders", 1)
	client := f.client(kgo.TransactionalID("p"), kgo.TransactionTimeout(200*time.Millisecond), kgo.DefaultProduceTopic("orders"))
	transact := func(value string, dawdle func()) error {
		f.must(client.BeginTransaction())
		err := client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr()
		if dawdle(); err == nil {
			err = client.EndTransaction(t.Context(), kgo.TryCommit)
		}
		if err != nil {
			f.must(client.EndTransaction(t.Context(), kgo.TryAbort))
		}
		return err
	}
	err := transact("late", func() {
		eventually(t, "the transaction times out", func() bool {
			open, _ := f.engine.Transactions(t.Context())
			return len(open) == 0
		})
	})
	if err == nil {
		t.Fatal("a transaction was committed after its timeout")
	}
	eventually(t, "a transaction is quick enough", func() bool { return transact("in time", func() {}) == nil })
	if got := f.consumeValues("orders", 1, kgo.FetchIsolationLevel(kgo.ReadCommitted())); got[0] != "in time" {
		t.Fatalf("read %q", got)
	}
}
