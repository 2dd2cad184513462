package kafkawire

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
)

// fetchFrom returns a request that does not wait, with an offset for each of the first partitions.
func fetchFrom(topic string, offsets ...int64) *kmsg.FetchRequest {
	m := kmsg.NewPtrFetchRequest()
	m.Version, m.Topics = 12, []kmsg.FetchRequestTopic{{Topic: topic}}
	for i, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(i), offset, 1<<20
		m.Topics[0].Partitions = append(m.Topics[0].Partitions, p)
	}
	return m
}

func patiently(m *kmsg.FetchRequest, minBytes int32) *kmsg.FetchRequest {
	m.MinBytes, m.MaxWaitMillis = minBytes, int32(2*patience.Milliseconds())
	return m
}

func (w *wire) fetched(m *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	w.f.t.Helper()
	return ask[*kmsg.FetchResponse](w, m).Topics[0].Partitions
}

func (w *wire) listOffset(topic string, timestamp int64, isolation int8) kmsg.ListOffsetsResponseTopicPartition {
	w.f.t.Helper()
	asked := kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp}}}
	m := &kmsg.ListOffsetsRequest{Version: 6, IsolationLevel: isolation, Topics: []kmsg.ListOffsetsRequestTopic{asked}}
	return ask[*kmsg.ListOffsetsResponse](w, m).Topics[0].Partitions[0]
}

// wantValues checks what a client that reads committed records makes of a partition's batches.
func wantValues(t *testing.T, p kmsg.FetchResponseTopicPartition, want string) {
	t.Helper()
	read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{IsolationLevel: kgo.ReadCommitted()}, &p, kgo.DefaultDecompressor(), nil)
	var got []string
	for _, r := range read.Records {
		got = append(got, string(r.Value[:1]))
	}
	if read.Err != nil || strings.Join(got, "") != want || p.RecordBatches == nil {
		t.Fatalf("partition %d has %q, %v, in %d bytes; want %q", p.Partition, got, read.Err, len(p.RecordBatches), want)
	}
}

func TestAFetchGetsWholeBatchesAndAlwaysTheFirst(t *testing.T) {
	t.Parallel()
	f := start(t, func(o *Options) { o.MaxReplyBytes = 100 << 10 })
	f.createTopic("orders", 3)
	w, large := f.dial(), plainBatch("l"+strings.Repeat(".", 100<<10))
	w.produced(produceTo("orders", plainBatch("a", "b", "c"), large, large))
	w.produced(produceTo("orders", plainBatch("d")))
	for version := int16(4); version <= 12; version++ {
		m := fetchFrom("orders", 1, 1)
		m.Version = version
		got := w.fetched(m)
		wantValues(t, got[0], "abcd")
		wantValues(t, got[1], "") // empty, which is not null
	}
	for _, limit := range []func(*kmsg.FetchRequest){
		func(m *kmsg.FetchRequest) { m.MaxBytes = 1 },
		func(m *kmsg.FetchRequest) { m.MaxBytes = -1 },
		func(m *kmsg.FetchRequest) {
			m.Topics[0].Partitions[1].PartitionMaxBytes, m.Topics[0].Partitions[2].PartitionMaxBytes = 0, 1000
		},
		func(*kmsg.FetchRequest) {}, // the memory for replies is the limit
	} {
		m := fetchFrom("orders", 4, 0, 0)
		limit(m)
		got := w.fetched(m)
		wantValues(t, got[1], "l")
		wantValues(t, got[2], "")
	}
	eventually(t, "the memory is free", func() bool { return f.server.replyMemory.free.TryAcquire(100 << 10) })
}

func TestAFetchThatCannotBeServedDoesNotWait(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.createTopic("orders", 3)
	w, m := f.dial(), patiently(fetchFrom("orders", 1, -1, 0, 0), 1)
	m.Topics[0].Partitions[2].CurrentLeaderEpoch = 1
	got := w.fetched(m)
	for i, want := range []*kerr.Error{kerr.OffsetOutOfRange, kerr.OffsetOutOfRange, kerr.UnknownLeaderEpoch, kerr.UnknownTopicOrPartition} {
		wantCode(t, "Fetch", got[i].ErrorCode, want)
	}
	m.SessionID, m.SessionEpoch = 7, 1
	wantCode(t, "a session", ask[*kmsg.FetchResponse](w, m).ErrorCode, kerr.FetchSessionIDNotFound)
}

func TestALongPollEndsWithItsMinimumItsTimeItsTopicOrItsToken(t *testing.T) {
	t.Parallel()
	f := startSecured(t)
	topic := f.createTopic("orders", 1)
	id, secret := f.issue(access.Token{Scopes: access.Scopes{Consume: access.Patterns{"*"}}})
	w, producer := f.dialAs(secret), f.dialAs(adminToken)

	m := patiently(fetchFrom("orders", 0), int32(3*len(plainBatch("a"))))
	w.send(m)
	for _, value := range []string{"a", "b", "c"} {
		producer.produced(produceTo("orders", plainBatch(value)))
	}
	wantValues(t, receive[*kmsg.FetchResponse](w, m).Topics[0].Partitions[0], "abc")

	began := time.Now()
	m.MinBytes, m.MaxWaitMillis = 1<<20, 50
	if wantValues(t, w.fetched(m)[0], "abc"); time.Since(began) < 50*time.Millisecond {
		t.Errorf("the fetch waited only %s", time.Since(began))
	}

	w.send(patiently(m, 1<<20))
	f.must(f.engine.DeleteTopic(t.Context(), topic.ID))
	wantCode(t, "Fetch", receive[*kmsg.FetchResponse](w, m).Topics[0].Partitions[0].ErrorCode, kerr.UnknownTopicOrPartition)

	f.createTopic("orders", 1)
	w.send(m)
	f.must(f.authority.Tokens.Revoke(t.Context(), id))
	w.wantClosed()
}

func TestZstdIsKeptFromVersionsThatPredateIt(t *testing.T) {
	t.Parallel()
	f := start(t)
	topic, w := f.createTopic("orders", 1), f.dial()
	w.produced(produceTo("orders", plainBatch("a")))
	_, err := f.engine.UpdateTopic(t.Context(), topic.ID, func(c *broker.TopicConfig) { c.Compression = broker.CompressionZstd })
	f.must(err)
	event := broker.Event{Time: time.Now(), Value: bytes.Repeat([]byte("z"), 1000)}
	_, err = f.engine.Commit(t.Context(), broker.Commit{Appends: []broker.Append{{Partition: broker.Partition{Topic: topic.ID}, Event: event}}})
	f.must(err)

	m := fetchFrom("orders", 0)
	m.Version = 9
	wantValues(t, w.fetched(m)[0], "a")
	m.Topics[0].Partitions[0].FetchOffset = 1
	wantCode(t, "Fetch v9", w.fetched(m)[0].ErrorCode, kerr.UnsupportedCompressionType)
	m.Version = 10
	got := w.fetched(m)[0]
	wantValues(t, got, "z")

	again := produceTo("orders", got.RecordBatches)
	wantCode(t, "Produce v9", w.produced(again)[0].ErrorCode, nil)
	again.Version = 6
	wantCode(t, "Produce v6", w.produced(again)[0].ErrorCode, kerr.UnsupportedCompressionType)
}

func TestOffsetsAreListedByPlaceTimeAndEpoch(t *testing.T) {
	t.Parallel()
	f := start(t)
	topic, w := f.createTopic("orders", 1), f.dial()
	w.produced(produceTo("orders", plainBatch("a", "b", "c")))
	_, err := f.engine.TruncateTo(t.Context(), broker.Partition{Topic: topic.ID}, 1)
	f.must(err)
	for timestamp, want := range map[int64]int64{-2: 1, -1: 3, 1: 1, 2: -1} {
		if got := w.listOffset("orders", timestamp, 0); got.ErrorCode != 0 || got.Offset != want {
			t.Errorf("timestamp %d: %+v; want offset %d", timestamp, got, want)
		}
	}
	asked := kmsg.OffsetForLeaderEpochRequestTopic{Topic: "orders", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{}, {LeaderEpoch: 5}}}
	got := ask[*kmsg.OffsetForLeaderEpochResponse](w, &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{asked}})
	if ends := got.Topics[0].Partitions; ends[0].EndOffset != 3 || ends[1].EndOffset != -1 {
		t.Errorf("the epochs end at %+v", ends)
	}
}
