package torture

import (
	"context"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/internal/torture/history"
)

// poll records what each partition gave as a read, which begins where from says.
func (w *kafkaWriter) poll(from func(first history.Record) int64) (records []history.Record) {
	ctx, cancel := context.WithTimeout(w.ctx, 100*time.Millisecond)
	defer cancel()
	w.kafka.PollRecords(ctx, 1+w.random.IntN(200)).EachPartition(func(p kgo.FetchTopicPartition) {
		var read history.Read
		for _, r := range p.Records {
			read.Records, read.Next = append(read.Records, recordOf(r)), r.Offset+1
		}
		if len(read.Records) > 0 {
			read.Partition, read.From, records = read.Records[0].Partition, from(read.Records[0]), append(records, read.Records...)
			w.record(func(h *history.History) { h.Reads = append(h.Reads, read) })
			w.add(kafkaReads, 1)
		}
	})
	return records
}

// kafkaReader follows topics without a group, and sometimes starts again.
type kafkaReader struct {
	*kafkaWriter
	next map[history.Partition]int64
}

func (r *kafkaReader) read() {
	if r.kafka == nil {
		r.kafka = r.connect(kgo.ConsumeTopics(ledger, compacted), kgo.FetchMaxPartitionBytes(1+r.random.Int32N(8<<10)))
		clear(r.next)
	}
	for _, record := range r.poll(func(first history.Record) int64 { return r.next[first.Partition] }) {
		r.next[record.Partition] = record.Offset + 1
	}
	if r.oneIn(200) {
		r.hangUp()
	}
}

// kafkaWorker makes one output of each event of its group, in a transaction with the offsets.
type kafkaWorker struct {
	*kafkaWriter
	session *kgo.GroupTransactSession
}

func (w *kafkaWorker) work() {
	if w.kafka == nil {
		var err error
		w.session, err = kgo.NewGroupTransactSession(w.options(
			kgo.ConsumerGroup(kafkaGroup.Name), kgo.ConsumeTopics(kafkaGroup.Topics...), kgo.TransactionalID(w.name), kgo.TransactionTimeout(longTimeout),
			kgo.SessionTimeout(longLease), kgo.RebalanceTimeout(longLease), kgo.HeartbeatInterval(longLease/10))...)
		if err != nil {
			panic(err) // only the options can be at fault
		}
		w.kafka = w.session.Client()
		_, _, _ = w.kafka.ProducerID(w.ctx) // which aborts what the last instance left open, and fails again below
	}
	inputs := w.poll(func(first history.Record) int64 { return first.Offset })
	if len(inputs) == 0 {
		return
	}
	write, outcome := w.newOutputs(kafkaGroup.Name, inputs), history.Refused
	err := w.session.Begin()
	if err == nil {
		err = w.produce(write.Events)
	}
	if err == nil {
		var committed bool
		if committed, err = w.session.End(w.ctx, kgo.TransactionEndTry(!w.oneIn(12))); committed || err != nil {
			outcome = outcomeOfCommit(err)
		}
	}
	if w.endWrite(write, outcome); outcome == history.Acknowledged {
		w.add(kafkaBatches, 1)
	}
	if err != nil {
		w.add(kafkaRestarts, 1)
	}
	if err != nil || w.oneIn(100) {
		w.hangUp()
	}
}

// kafkaGroupHasCaughtUp counts its outputs. Its lag would not do: Kafka's
// consumers commit no further than their last record, and markers follow that.
func (r *run) kafkaGroupHasCaughtUp() bool {
	left := 0
	for _, topic := range append([]string{outputs}, kafkaGroup.Topics...) {
		logs, err := r.readTopic(topic)
		if err != nil {
			return false
		}
		for _, log := range logs {
			for _, record := range log.Records {
				if topic != outputs {
					left++
				} else if strings.HasPrefix(record.Value, "kafka-") {
					left--
				}
			}
		}
	}
	return left <= 0
}
