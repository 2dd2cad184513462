package local

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch/batchtest"
	"github.com/eventweir/weir/internal/clock/simclock"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// readAsKafka returns the values that franz-go makes of committed batches, up to the stable offset.
func readAsKafka(e *Engine, p broker.Partition, offset int64, maxBytes int) (values []string, _ error) {
	for {
		batches, err := e.FetchBatches(context.Background(), nil, broker.BatchFetch{Partition: p, Offset: offset, MaxBytes: maxBytes})
		if err != nil || offset >= batches.Bounds.Stable {
			return values, err
		}
		answer := kmsg.FetchResponseTopicPartition{RecordBatches: batches.Bytes}
		for _, a := range batches.Aborted {
			answer.AbortedTransactions = append(answer.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: int64(a.Txn), FirstOffset: a.First})
		}
		read, next := kgo.ProcessFetchPartition(
			kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted()}, &answer, kgo.DefaultDecompressor(), nil)
		if read.Err != nil || next <= offset || next != batches.Next {
			return values, fmt.Errorf("from offset %d the client came to %d, not %d: %w", offset, next, batches.Next, read.Err)
		}
		for _, r := range read.Records {
			values = append(values, string(r.Value))
		}
		offset = next
	}
}

// kafka is an engine with one partition, as Kafka's producers use it.
type kafka struct {
	*testing.T
	disk   *simdisk.Disk
	wall   simclock.Clock
	engine *Engine
	p      broker.Partition
}

func newKafka(t *testing.T) *kafka {
	k := &kafka{T: t, disk: simdisk.New(1)}
	k.reboot()
	k.p = createTopic(t, k.engine, nil)
	return k
}

func (k *kafka) reboot() {
	k.disk = k.disk.Reboot()
	opts, tuning := on(k.disk), smallTuning()
	opts.Clock, opts.MaxTransactions, tuning.maxSequences, tuning.maxProducers = k.wall.Now, 4, 10, 10
	k.engine = openTuned(k.T, opts, tuning)
}

func (k *kafka) produce(p broker.Producer, sequence int32, values ...string) broker.Produced {
	var attributes int16
	if p.Name != "" {
		attributes = batchtest.Transactional
	}
	b := broker.Batch{Partition: k.p, Bytes: batchtest.From(p.ID, p.Epoch, sequence, attributes, values...)}
	return k.engine.Produce(k.Context(), broker.Produce{Producer: p.Name, Batches: []broker.Batch{b}})()[0]
}

func (k *kafka) wantOffset(result broker.Produced, offset int64) {
	k.Helper()
	if result.Err != nil || result.Offset != offset {
		k.Fatalf("got %+v, want offset %d", result, offset)
	}
}

func (k *kafka) init(asker broker.Producer) broker.Producer {
	k.Helper()
	p, err := k.engine.InitProducer(k.Context(), asker, broker.MaxTxnTimeout)
	must(k.T, err)
	return p
}

// begin has a new instance of a producer write values in a transaction.
func (k *kafka) begin(name string, values ...string) broker.Producer {
	k.Helper()
	p := k.init(broker.Producer{Name: name, ID: -1})
	must(k.T, k.engine.AddPartitions(k.Context(), p, []broker.Partition{k.p}))
	must(k.T, k.produce(p, 0, values...).Err)
	return p
}

// wantCommitted reads through both doors, in fetches of one batch and of many.
func (k *kafka) wantCommitted(want ...string) {
	k.Helper()
	records, bounds, err := readAll(k.engine, broker.Fetch{Partition: k.p})
	if must(k.T, err); bounds.Stable != bounds.End || !slices.EqualFunc(records, want, func(r broker.Record, v string) bool { return string(r.Value) == v }) {
		k.Fatalf("an HTTP reader gets %+v within %+v; want %v", records, bounds, want)
	}
	for _, maxBytes := range []int{120, 1 << 20} {
		if got, err := readAsKafka(k.engine, k.p, bounds.Start, maxBytes); err != nil || !slices.Equal(got, want) {
			k.Fatalf("a Kafka client gets %v, %v; want %v", got, err, want)
		}
	}
}

func TestTheLastFiveBatchesAreAnsweredWithTheirFirstOffsets(t *testing.T) {
	k := newKafka(t)
	p := k.init(broker.Producer{})
	wantCode(t, k.produce(p, 1, "overtakes").Err, broker.CodeOutOfSequence)
	for n := range int32(6) {
		k.wantOffset(k.produce(p, n, fmt.Sprint(n)), int64(n))
	}
	for range 2 { // from the journal, and then from a checkpoint
		k.reboot()
		for n := int32(1); n < 6; n++ {
			k.wantOffset(k.produce(p, n, "again"), int64(n))
		}
		wantCode(t, k.produce(p, 0, "too old").Err, broker.CodeOutOfSequence)
		wantCode(t, k.produce(p, 7, "too new").Err, broker.CodeOutOfSequence)
		must(t, k.engine.checkpoint())
	}
	bumped := broker.Producer{ID: p.ID, Epoch: 1}
	wantCode(t, k.produce(bumped, 6, "not from 0").Err, broker.CodeOutOfSequence)
	k.wantOffset(k.produce(bumped, 0, "6"), 6)
	wantCode(t, k.produce(p, 6, "stale").Err, broker.CodeStaleEpoch)
	k.wantCommitted("0", "1", "2", "3", "4", "5", "6")
}

func TestIdleProducersAreForgottenAndCanCarryOn(t *testing.T) {
	k := newKafka(t)
	var producers []broker.Producer
	for i := range 10 {
		producers = append(producers, k.init(broker.Producer{}))
		must(t, k.produce(producers[i], 0, "a").Err)
		k.init(broker.Producer{Name: fmt.Sprint(i), ID: -1})
		k.wall.Jump(time.Second)
	}
	late := k.init(broker.Producer{})
	k.engine.forgetIdleProducers(k.wall.Now())
	wantCode(t, k.produce(late, 0, "a").Err, broker.CodeOverloaded)
	_, err := k.engine.InitProducer(t.Context(), broker.Producer{Name: "late", ID: -1}, time.Minute)
	wantCode(t, err, broker.CodeLimitReached)

	k.engine.forgetIdleProducers(k.wall.Now().Add(minProducerIdle))
	k.wantOffset(k.produce(late, 0, "a"), 10)
	k.wantOffset(k.produce(producers[1], 0, "a"), 1) // only the oldest has gone
	named := k.init(broker.Producer{Name: "late", ID: -1})

	k.engine.forgetIdleProducers(k.wall.Now().Add(producerLife))
	must(t, k.engine.checkpoint())
	k.reboot()
	wantCode(t, k.engine.AddGroup(t.Context(), named, "g"), broker.CodeUnknownProducer)
	k.wantOffset(k.produce(producers[1], math.MaxInt32, "a", "b"), 11)
	k.wantOffset(k.produce(producers[1], 1, "sequences wrap around"), 13)
}

func TestAProducerCarriesOnInARecreatedTopic(t *testing.T) {
	k := newKafka(t)
	p := k.init(broker.Producer{})
	must(t, k.produce(p, 0, "a").Err)
	must(t, k.engine.DeleteTopic(t.Context(), k.p.Topic))
	k.p = createTopic(t, k.engine, nil)
	k.wantOffset(k.produce(p, 1, "b"), 0)
}

func TestABatchThatArrivesAfterItsAbortOpensNothing(t *testing.T) {
	k := newKafka(t)
	p := k.begin("p", "a")
	must(t, k.engine.EndTxn(t.Context(), p, false))
	wantCode(t, k.produce(p, 1, "late").Err, broker.CodeInvalidTxnState)
	wantCode(t, k.engine.EndTxn(t.Context(), p, true), broker.CodeInvalidTxnState)
	k.wantCommitted()

	must(t, k.engine.AddGroup(t.Context(), p, "g"))
	wantCode(t, k.produce(p, 1, "late").Err, broker.CodeInvalidTxnState)
	must(t, k.engine.AddPartitions(t.Context(), p, []broker.Partition{k.p}))
	wantCode(t, k.produce(p, 0, "would be taken for the aborted one").Err, broker.CodeOutOfSequence)
}

func TestANewInstanceFencesTheOld(t *testing.T) {
	k := newKafka(t)
	old := k.begin("p", "zombie")
	current := k.begin("p", "a")
	if current.ID != old.ID || current.Epoch != old.Epoch+1 {
		t.Fatalf("%+v followed %+v", current, old)
	}
	k.reboot()
	_, err := k.engine.InitProducer(t.Context(), old, time.Minute)
	for _, err := range []error{err, k.produce(old, 1, "zombie").Err, k.engine.EndTxn(t.Context(), old, true)} {
		wantCode(t, err, broker.CodeProducerFenced)
	}
	must(t, k.engine.EndTxn(t.Context(), current, true))
	k.wantCommitted("a")
	if next := k.init(current); next.Epoch != current.Epoch+1 || k.init(current) != next {
		t.Fatalf("%+v followed %+v, or a repeated request got another", next, current)
	}
}

func TestATransactionThatOthersEndUsesUpItsEpoch(t *testing.T) {
	for name, end := range map[string]func(*kafka, broker.Transaction) error{
		"an operator": func(k *kafka, txn broker.Transaction) error { return k.engine.Abort(k.Context(), txn.ID) },
		"its timeout": func(k *kafka, txn broker.Transaction) error { return k.engine.abort(txn.ID, broker.TxnTimedOut) },
		"a namesake over HTTP": func(k *kafka, txn broker.Transaction) error {
			_, err := k.engine.Begin(k.Context(), broker.TxnSpec{Producer: txn.Producer})
			return err
		},
		"a restore": func(k *kafka, _ broker.Transaction) error {
			var archive bytes.Buffer
			must(k.T, k.engine.Backup(k.Context(), &archive))
			k.disk = simdisk.New(2)
			defer k.reboot()
			return restoreSmall(k.T, k.disk, archive.Bytes())
		},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKafka(t)
			p := k.begin("p", "half")
			open, _ := k.engine.Transactions(t.Context())
			if len(open) != 1 || open[0].Producer != "p" {
				t.Fatalf("the open transactions are %+v", open)
			}
			_, err := k.engine.Commit(t.Context(), broker.Commit{Txn: open[0].ID, End: true})
			wantCode(t, err, broker.CodeInvalidRequest)
			must(t, end(k, open[0]))
			must(t, k.engine.EndTxn(t.Context(), p, false))
			for _, err := range []error{
				k.engine.AddPartitions(t.Context(), p, []broker.Partition{k.p}), k.produce(p, 1, "other half").Err, k.engine.EndTxn(t.Context(), p, true),
			} {
				wantCode(t, err, broker.CodeStaleEpoch)
			}
			p = k.init(p)
			must(t, k.engine.AddPartitions(t.Context(), p, []broker.Partition{k.p}))
			must(t, k.produce(p, 0, "whole").Err)
			must(t, k.engine.EndTxn(t.Context(), p, true))
			k.wantCommitted("whole")
		})
	}
}

func TestARestoreKeepsSequencesAndVouchesForNoLaterTransaction(t *testing.T) {
	k := newKafka(t)
	idempotent, p := k.init(broker.Producer{}), k.begin("p", "a")
	must(t, k.engine.EndTxn(t.Context(), p, true))
	k.wantOffset(k.produce(idempotent, 0, "b"), 2)
	var archive bytes.Buffer
	must(t, k.engine.Backup(t.Context(), &archive))
	must(t, k.engine.AddPartitions(t.Context(), p, []broker.Partition{k.p}))
	must(t, k.produce(p, 1, "lost").Err)

	k.disk = simdisk.New(2)
	must(t, restoreSmall(t, k.disk, archive.Bytes()))
	k.reboot()
	wantCode(t, k.engine.EndTxn(t.Context(), p, true), broker.CodeStaleEpoch)
	k.wantOffset(k.produce(idempotent, 0, "b"), 2)
	k.wantCommitted("a", "b")
}

func TestNoLostJournalEntryLetsHalfATransactionCommit(t *testing.T) {
	k := newKafka(t)
	p := k.begin("p", "a")
	must(t, k.produce(p, 1, "b").Err)
	publishNumbered(t, k.engine, k.p, 0, 1)
	sound := readFiles(t, k.disk.Restart(), "/var/weir")
	if report, err := Verify(t.Context(), on(sound.disk())); err != nil || len(report.Findings) > 0 {
		t.Fatalf("a sound directory gives %+v, %v", report, err)
	}
	for lost := 1; lost < 1<<5; lost++ { // any of: the topic, the epoch, the beginning and the batches
		damaged := slices.Clone(sound[firstJournal])
		for entry := range 5 {
			if lost>>entry&1 == 1 {
				clear(damaged[entry*4096:][:4096])
			}
		}
		k.disk = sound.disk()
		must(t, disk.WriteSynced(k.disk, firstJournal, damaged))
		_, err := Repair(t.Context(), on(k.disk))
		must(t, err)
		k.reboot()
		err = k.engine.EndTxn(t.Context(), p, true)
		if got, readErr := readAsKafka(k.engine, k.p, 0, 1<<20); err == nil || readErr != nil || len(got) != 1 || len(got[0]) != 300 {
			t.Fatalf("without the entries %05b, a commit gives %v, and a reader %q, %v", lost, err, got, readErr)
		}
	}
}

func TestAbortedTransactionsOfBothDoorsAreListedInOrder(t *testing.T) {
	k := newKafka(t)
	outer := k.begin("outer", "x")
	overHTTP, err := k.engine.Begin(t.Context(), broker.TxnSpec{})
	must(t, err)
	_, err = k.engine.Commit(t.Context(), broker.Commit{Txn: overHTTP.ID, Appends: []broker.Append{put(k.p, "k=y")}})
	must(t, err)
	kept, inner := k.begin("kept", "a"), k.begin("inner", "z")
	wantCode(t, k.engine.AddGroup(t.Context(), k.init(broker.Producer{Name: "one too many", ID: -1}), "g"), broker.CodeLimitReached)
	must(t, k.engine.EndTxn(t.Context(), inner, false))
	must(t, k.engine.Abort(t.Context(), overHTTP.ID))
	must(t, k.produce(outer, 1, "x").Err)
	must(t, k.engine.EndTxn(t.Context(), outer, false))
	must(t, k.engine.EndTxn(t.Context(), kept, true))
	must(t, k.engine.AddPartitions(t.Context(), outer, []broker.Partition{k.p}))
	must(t, k.produce(outer, 2, "b").Err)
	must(t, k.engine.EndTxn(t.Context(), outer, true))

	k.wantCommitted("a", "b")
	for from, want := range map[int64]string{0: "[0 1 3]", 2: "[3 6]", 8: "[]"} {
		batches, err := k.engine.FetchBatches(t.Context(), nil, broker.BatchFetch{Partition: k.p, Offset: from, MaxBytes: 1 << 20})
		var firsts []int64
		for _, a := range batches.Aborted {
			firsts = append(firsts, a.First)
		}
		if err != nil || fmt.Sprint(firsts) != want {
			t.Errorf("from offset %d: %v, %v; want %s", from, firsts, err, want)
		}
	}
}

func TestAKafkaClientReachesTheEndOfACompactedPartition(t *testing.T) {
	k := newKafka(t)
	_, err := k.engine.UpdateTopic(t.Context(), k.p.Topic, func(c *broker.TopicConfig) { c.Compact = true })
	must(t, err)
	p := k.begin("p", "a", "b", "c")
	must(t, k.produce(p, 3, "b").Err)
	must(t, k.engine.EndTxn(t.Context(), p, true))
	must(t, k.engine.EndTxn(t.Context(), k.begin("q", "a"), false))
	for range 2 { // a pass maps only three keys
		must(t, k.engine.compact(t.Context(), time.Now().Add(25*time.Hour)))
	}
	k.wantCommitted("a", "c", "b")
	must(t, k.engine.AddPartitions(t.Context(), p, []broker.Partition{k.p}))
	k.wantOffset(k.produce(p, 4, "d"), 7)
}

func TestAKafkaClientGetsNoDamagedBatch(t *testing.T) {
	k := newKafka(t)
	publishNumbered(t, k.engine, k.p, 0, 2)
	must(t, k.engine.Close())
	for path, data := range readFiles(t, k.disk, "/var/weir") {
		if strings.HasSuffix(path, ".log") {
			flipBit(t, k.disk, path, int64(len(data)-1))
		}
	}
	got, err := readAsKafka(openSmall(t, on(k.disk)), k.p, 0, 1<<20)
	if wantCode(t, err, broker.CodeDataDamaged); len(got) != 1 {
		t.Fatalf("read %d events before the damage", len(got))
	}
}

func TestOffsetsAreFoundByTheRecordsOwnTimesAndTruncated(t *testing.T) {
	k := newKafka(t)
	_, err := k.engine.UpdateTopic(t.Context(), k.p.Topic, func(c *broker.TopicConfig) { c.SegmentBytes = 1 << 10 })
	must(t, err)
	for _, times := range [][2]int64{{100, 300}, {200, 50}, {900, 400}, {500, 1000}} {
		b := batchtest.OfRecords(kmsg.Record{TimestampDelta64: times[0] - 1, Value: make([]byte, 400)}, kmsg.Record{TimestampDelta64: times[1] - 1, OffsetDelta: 1})
		must(t, k.engine.Produce(t.Context(), broker.Produce{Batches: []broker.Batch{{Partition: k.p, Bytes: batchtest.Encode(b)}}})()[0].Err)
	}
	want := func(timeMs, offset, foundMs int64) {
		t.Helper()
		if got, gotMs, err := k.engine.OffsetOfTime(t.Context(), k.p, timeMs, broker.ReadCommitted); err != nil || got != offset || gotMs != foundMs {
			t.Fatalf("time %d: offset %d at %d, %v; want %d at %d", timeMs, got, gotMs, err, offset, foundMs)
		}
	}
	want(0, 0, 100)
	want(200, 1, 300)
	want(901, 7, 1000)
	want(1001, -1, -1)

	_, err = k.engine.TruncateTo(t.Context(), k.p, 9)
	wantCode(t, err, broker.CodeOffsetOutOfRange)
	if start, err := k.engine.TruncateTo(t.Context(), k.p, 5); err != nil || start != 5 {
		t.Fatalf("the start is %d, %v", start, err)
	}
	k.reboot()
	want(401, 6, 500)
	_, err = readAsKafka(k.engine, k.p, 4, 1<<20)
	wantCode(t, err, broker.CodeOffsetOutOfRange)
	k.begin("p", "open")
	if start, err := k.engine.TruncateTo(t.Context(), k.p, -1); err != nil || start != 8 {
		t.Fatalf("the start is %d, %v", start, err)
	}
	want(0, -1, -1)
}
