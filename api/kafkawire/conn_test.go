package kafkawire

import (
	"bytes"
	"context"
	"encoding/binary"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/internal/expect"
)

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// headOf is the start of a frame that claims a size, and never sends the rest.
func headOf(size uint32, key kmsg.Key, version int16) []byte {
	return kbin.AppendInt32(kbin.AppendInt16(kbin.AppendInt16(binary.BigEndian.AppendUint32(nil, size), key.Int16()), version), 1)
}

// rawFrame is a request with no client id, and any bytes for the rest.
func rawFrame(key kmsg.Key, version int16, rest ...byte) []byte {
	return slices.Concat(headOf(uint32(fixedHeaderBytes+2+len(rest)), key, version), []byte{0xff, 0xff}, rest)
}

func patient(o *Options) { o.ReadTimeout, o.HandshakeTimeout = time.Hour, time.Hour }

func TestABadFrameEndsItsConnectionWithoutWaitingForTheRest(t *testing.T) {
	t.Parallel()
	f := start(t, patient)
	endlessTags := []byte{0xff, 0xff, 0xff, 0xff, 0x0f}
	manyPartitions := &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: []kmsg.ProduceRequestTopic{{Partitions: make([]kmsg.ProduceRequestTopicPartition, maxProduceParts)}}}
	frames := map[string][]byte{
		"HTTP":                      []byte("POST / HTTP/1.1\r\n"),
		"TLS":                       {0x16, 0x03, 0x01, 0x02, 0x00},
		"a negative size":           {0xff, 0xff, 0xff, 0xff},
		"an empty frame":            {0, 0, 0, 0},
		"an oversized produce":      headOf(32<<20+1, kmsg.Produce, 9),
		"an oversized metadata":     headOf(maxControlBytes+1, kmsg.Metadata, 9),
		"an unknown request":        headOf(100, 9999, 0),
		"an unserved version":       headOf(100, kmsg.Produce, 2),
		"endless tags in a header":  rawFrame(kmsg.Metadata, 9, endlessTags...),
		"endless tags in a body":    rawFrame(kmsg.ListGroups, 3, append([]byte{0}, endlessTags...)...),
		"an array beyond its frame": rawFrame(kmsg.Metadata, 1, 0x7f, 0xff, 0xff, 0xff),
		"too many partitions":       frameOf(manyPartitions, 1),
	}
	for name, frame := range frames {
		t.Log(name)
		w := f.dial()
		_, err := w.Write(frame)
		f.must(err)
		w.wantClosed()
	}
	same(t, "connections dropped", f.server.Stats().Dropped, int64(len(frames)))
	f.wantMemoryBack()
}

// wantMemoryBack waits until every connection has ended and given back all that it held.
func (f *fixture) wantMemoryBack() {
	f.t.Helper()
	s := f.server
	eventually(f.t, "the connections have ended", func() bool { return s.Stats().Connections == 0 })
	for _, b := range []budget{s.produceMemory, s.partMemory, s.controlMemory, s.listMemory, s.replyMemory} {
		if !b.free.TryAcquire(b.maxBytes) {
			f.t.Fatal("a budget is still charged")
		}
		b.free.Release(b.maxBytes)
	}
}

func TestRepliesBeforeABadFrameAreStillSent(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.createTopic("orders", 1)
	w, produce := f.dial(), produceTo("orders", plainBatch("a"))
	w.send(produce)
	_, err := w.Write(bytes.Repeat([]byte{0xff}, 2*readBufferBytes))
	f.must(err)
	wantCode(t, "the produce", receive[*kmsg.ProduceResponse](w, produce).Topics[0].Partitions[0].ErrorCode, nil)
	w.wantClosed()
}

func TestARequestSeesTheEffectOfThoseBeforeIt(t *testing.T) {
	t.Parallel()
	w := start(t).dial()
	create := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "orders", NumPartitions: 1, ReplicationFactor: 1}}}
	produce, fetch := produceTo("orders", plainBatch("a")), fetchFrom("orders", 0)
	w.send(create)
	w.send(produce)
	w.send(fetch)
	receive[*kmsg.CreateTopicsResponse](w, create)
	receive[*kmsg.ProduceResponse](w, produce)
	wantValues(t, receive[*kmsg.FetchResponse](w, fetch).Topics[0].Partitions[0], "a")
}

func TestSlowAndIdleClientsAreClosedButNotOneThatWaitsForUs(t *testing.T) {
	t.Parallel()
	expect.WithTimeout(t, 300*time.Millisecond, func(t testing.TB, timeout time.Duration) {
		f := start(t, func(o *Options) { o.ReadTimeout, o.IdleTimeout = timeout, timeout })
		f.createTopic("orders", 1)
		waiting, fetch := f.dial(), patiently(fetchFrom("orders", 0), 1)
		fetch.MaxWaitMillis = int32(3 * timeout.Milliseconds())
		began := time.Now()
		waiting.send(fetch)
		silent, slow := f.dial(), f.dial()
		_, err := slow.Write(headOf(1000, kmsg.Produce, 9))
		f.must(err)
		silent.wantClosed()
		slow.wantClosed()
		if receive[*kmsg.FetchResponse](waiting, fetch); time.Since(began) < 3*timeout {
			t.Fatal("the fetch was cut short")
		}
		waiting.wantClosed()
		f.wantMemoryBack()
	})
}

func TestAtTheLimitStrangersYieldAndClientsDoNot(t *testing.T) {
	t.Parallel()
	f := startSecured(t, patient, func(o *Options) { o.MaxConnections = 2 })
	known := func() *wire {
		w := f.dialAs(adminToken)
		ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{})
		return w
	}
	first, stranger := known(), f.dial()
	known()
	stranger.wantClosed()
	f.dial().wantClosed()
	ask[*kmsg.MetadataResponse](first, &kmsg.MetadataRequest{})
	same(t, "connections refused", f.server.Stats().Refused, 2)
}

func TestProducesWaitTheirTurnForMemory(t *testing.T) {
	t.Parallel()
	f := start(t, patient, func(o *Options) { o.MaxInFlightBytes = 1000 })
	f.createTopic("orders", 1)
	hog, w := f.dial(), f.dial()
	_, err := hog.Write(headOf(5000, kmsg.Produce, 9))
	f.must(err)
	eventually(t, "the memory is taken", func() bool {
		memory := f.server.produceMemory.free
		if memory.TryAcquire(1) {
			memory.Release(1)
			return false
		}
		return true
	})
	produce := produceTo("orders", plainBatch("a"))
	w.send(produce)
	same(t, "the end while it waits", f.dial().listOffset("orders", -1, 0).Offset, 0)
	f.must(hog.Close())
	wantCode(t, "the produce", receive[*kmsg.ProduceResponse](w, produce).Topics[0].Partitions[0].ErrorCode, nil)
}

func TestAProduceToManyPartitionsIsServedWhenMemoryIsShort(t *testing.T) {
	t.Parallel()
	const partitions = 200
	f := start(t)
	f.createTopic("wide", partitions)
	produce := produceTo("wide", slices.Repeat([][]byte{plainBatch("a")}, partitions)...)
	memory := f.server.produceMemory
	others, err := memory.take(t.Context(), memory.maxBytes-int64(len(frameOf(produce, 1))))
	f.must(err)
	w := f.dial()
	wantCode(t, "the last partition", w.produced(produce)[partitions-1].ErrorCode, nil)
	others.release()
	f.must(w.Close())
	f.wantMemoryBack()
}

func TestALargeReplyIsShedWhileOthersHoldTheMemoryForIt(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.createTopic("wide", 2000)
	same(t, "the topics", f.dial().topics(nil, false), []string{"wide: 2000"})
	others, err := f.server.listMemory.take(t.Context(), f.server.listMemory.maxBytes)
	f.must(err)
	defer others.release()
	w := f.dial()
	same(t, "a small reply", w.topics([]string{"narrow"}, true), []string{"narrow: 4"})
	w.send(&kmsg.MetadataRequest{Version: 12})
	w.wantClosed()
}

func TestShutdownAnswersThoseWhoWait(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.stableMember("billing")
	joiner, join := f.dial(), joinRequest("billing", "orders")
	joiner.send(join)
	eventually(t, "the join waits", func() bool { return f.server.Stats().Members == 2 })

	f.must(f.server.Shutdown(context.Background()))
	wantCode(t, "the join", receive[*kmsg.JoinGroupResponse](joiner, join).ErrorCode, kerr.CoordinatorNotAvailable)
	joiner.wantClosed()
	f.wantMemoryBack()
}

func TestSplicedFetchesAreEncodedAsKmsgWould(t *testing.T) {
	t.Parallel()
	partition := func(records []byte, aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction) kmsg.FetchResponseTopicPartition {
		p := kmsg.NewFetchResponseTopicPartition()
		p.Partition, p.ErrorCode, p.HighWatermark, p.LastStableOffset, p.LogStartOffset = 1, 2, 3, 4, 5
		p.RecordBatches, p.AbortedTransactions = records, aborted
		return p
	}
	for version := int16(4); version <= 12; version++ {
		response := &kmsg.FetchResponse{Version: version, ThrottleMillis: 6, ErrorCode: 7, SessionID: 8, Topics: []kmsg.FetchResponseTopic{{
			Topic: "orders", Partitions: []kmsg.FetchResponseTopicPartition{
				partition(bytes.Repeat([]byte("x"), spliceBytes), nil),
				partition([]byte("small"), []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 9, FirstOffset: 10}}),
				partition(bytes.Repeat([]byte("y"), spliceBytes), nil),
				partition([]byte{}, nil),
			},
		}}}
		var out output
		var got bytes.Buffer
		if out.appendFetch(response); out.writeTo(&got) != nil || len(out.splices) != 2 || !bytes.Equal(got.Bytes(), response.AppendTo(nil)) {
			t.Errorf("version %d differs", version)
		}
	}
}
