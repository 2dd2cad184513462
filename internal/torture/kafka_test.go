package torture

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/internal/testweir"
	"github.com/eventweir/weir/internal/torture/history"
)

const (
	kafkaEvents   = "Kafka: idempotent events acknowledged"
	kafkaCommits  = "Kafka: transactions committed"
	kafkaAborts   = "Kafka: transactions aborted"
	kafkaFenced   = "Kafka: transactions fenced"
	kafkaTimeouts = "Kafka: transactions timed out"
	kafkaBatches  = "Kafka: batches processed"
	kafkaReads    = "Kafka: partition reads"
	kafkaRestarts = "Kafka: clients that started afresh after an error"
)

var (
	kafkaVariety = []string{kafkaEvents, kafkaCommits, kafkaAborts, kafkaFenced, kafkaTimeouts, kafkaBatches, kafkaReads}
	kafkaGroup   = history.Group{Name: "over-kafka", Order: "partition", Topics: []string{orders, ledger}}
)

// kafkaSystem is a system that serves Kafka clients too.
type kafkaSystem interface {
	// kafkaAddress is "" while it is down.
	kafkaAddress() string
}

// kafkaWriter is a franz-go client on the same topics, and over the same lossy
// connections, as the HTTP ones. It retries by itself through every fault.
type kafkaWriter struct {
	*writer
	kafka *kgo.Client
}

func (r *run) newKafkaWriter(name string) *kafkaWriter {
	w := &kafkaWriter{writer: r.newWriter("kafka-" + name)}
	r.t.Cleanup(w.hangUp)
	return w
}

func (w *kafkaWriter) options(more ...kgo.Opt) []kgo.Opt {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	return append([]kgo.Opt{
		kgo.WithContext(w.ctx),
		kgo.Dialer(func(ctx context.Context, _, _ string) (net.Conn, error) {
			return testweir.DialCurrent(ctx, w.kafkaSystem.kafkaAddress, w.dial)
		}),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }), kgo.MetadataMinAge(retryPause), kgo.RequestRetries(1 << 20),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(codecs[w.random.IntN(len(codecs))]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100 * time.Millisecond),
	}, more...)
}

func (w *kafkaWriter) connect(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(w.options(opts...)...)
	if err != nil {
		panic(err) // only the options can be at fault
	}
	return client
}

func (w *kafkaWriter) hangUp() {
	if w.kafka != nil {
		w.kafka.Close()
		w.kafka = nil
	}
}

// produce notes in the events where they are said to be. Values are JSON, as over HTTP.
func (w *kafkaWriter) produce(events []history.Event) error {
	records := make([]*kgo.Record, len(events))
	for i, e := range events {
		records[i] = &kgo.Record{Topic: e.Topic, Key: []byte(e.Key), Value: strconv.AppendQuote(nil, e.Value)}
	}
	ctx, cancel := context.WithTimeout(w.ctx, patience)
	defer cancel()
	if err := w.kafka.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	for i, r := range records {
		events[i].Told = append(events[i].Told, recordOf(r).Position)
	}
	return nil
}

func recordOf(r *kgo.Record) history.Record {
	at := history.Position{Partition: history.Partition{Topic: r.Topic, Index: r.Partition}, Offset: r.Offset}
	return history.Record{Position: at, Key: string(r.Key), Value: strings.Trim(string(r.Value), `"`)}
}

func (r *run) startKafkaClients(producers, consumers *crew) {
	r.history.Groups = append(slices.Clip(r.history.Groups), kafkaGroup)
	producers.start(2*producerPause, r.newKafkaWriter("idempotent").publish)
	producers.start(2*producerPause, r.newKafkaWriter("txn").transact)
	consumers.start(2*consumerPause, (&kafkaReader{r.newKafkaWriter("reader"), map[history.Partition]int64{}}).read)
	for i := range 2 {
		consumers.start(2*consumerPause, (&kafkaWorker{kafkaWriter: r.newKafkaWriter(fmt.Sprint("worker", i))}).work)
	}
}

// publish makes a write of each event, since partitions take theirs one by one.
// No fault excuses a failure, which is how the client reports a broken sequence.
func (w *kafkaWriter) publish() {
	if w.kafka == nil {
		w.kafka = w.connect(kgo.StopProducerOnDataLossDetected())
	}
	write, outcome := w.newRequest(inputTopics), history.Acknowledged
	if err := w.produce(write.Events); err != nil {
		w.surprise("%s: %v", w.name, err)
		outcome = history.Unknown
	} else {
		w.add(kafkaEvents, len(write.Events))
	}
	for _, e := range write.Events {
		w.endWrite(&history.Write{Producer: w.name, Began: write.Began, Events: []history.Event{e}}, outcome)
	}
	if outcome != history.Acknowledged || w.oneIn(30) {
		w.hangUp()
	}
}

// takeOver starts a new instance of the transactional producer, which fences the last.
func (w *kafkaWriter) takeOver(timeout time.Duration) {
	_, _ = w.persist(func() (err error) {
		w.hangUp()
		w.kafka = w.connect(kgo.TransactionalID(w.name), kgo.TransactionTimeout(timeout))
		_, _, err = w.kafka.ProducerID(w.ctx)
		return err
	})
}

// transact ends a transaction in one of the ways there are, and leaves none open.
func (w *kafkaWriter) transact() {
	way := []string{kafkaAborts, kafkaAborts, kafkaFenced, kafkaTimeouts, kafkaCommits}[min(w.random.IntN(12), 4)]
	if way == kafkaTimeouts {
		w.takeOver(shortTimeout)
	} else if w.kafka == nil {
		w.takeOver(longTimeout)
	}
	write := w.newWrite(8, inputTopics...)
	half := len(write.Events) / 2
	if err := errors.Join(w.kafka.BeginTransaction(), w.produce(write.Events[:half]), w.produce(write.Events[half:])); err != nil {
		w.takeOver(longTimeout)
		w.add(kafkaRestarts, 1)
		w.endWrite(write, history.Refused)
		return
	}
	instance := w.kafka
	switch way {
	case kafkaFenced:
		defer instance.Close()
		w.kafka = nil
		w.takeOver(longTimeout)
	case kafkaTimeouts:
		w.awaitTimeout()
	}
	err := instance.EndTransaction(w.ctx, way != kafkaAborts)
	outcome := history.Refused
	if way == kafkaCommits {
		outcome = outcomeOfCommit(err)
	}
	switch tooLate := way == kafkaFenced || way == kafkaTimeouts; {
	case tooLate && err == nil:
		w.surprise("%s was told that a transaction had committed; count it among %q", w.name, way)
	case tooLate || err == nil:
		w.add(way, 1)
	default:
		w.add(kafkaRestarts, 1)
	}
	if w.endWrite(write, outcome); err != nil {
		w.takeOver(longTimeout)
	}
}

func (w *kafkaWriter) awaitTimeout() {
	type listed struct{ Producer string }
	time.Sleep(shortTimeout)
	_, _ = w.persist(func() error {
		var open struct{ Transactions []listed }
		if err := w.call(http.MethodGet, "/v1/transactions", nil, &open); err != nil || !slices.Contains(open.Transactions, listed{w.name}) {
			return err
		}
		return errors.New("the transaction is open after its timeout")
	})
}

func outcomeOfCommit(err error) history.Outcome {
	switch {
	case err == nil:
		return history.Acknowledged
	case errors.Is(err, kerr.InvalidProducerEpoch), errors.Is(err, kerr.ProducerFenced):
		return history.Refused
	}
	return history.Unknown
}
