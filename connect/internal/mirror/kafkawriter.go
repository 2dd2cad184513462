package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/site"
)

// transactionTimeout is how long a mirror that has died can hold up the readers of its copies.
const transactionTimeout = 30 * time.Second

// clusterWriter makes each write a transaction, with the checkpoints in the journal.
type clusterWriter struct {
	cluster *cluster
	journal site.Topic
	client  *kgo.Client
	close   func()
	// batchBytes maps the name of a topic to the largest batch that it takes.
	batchBytes sync.Map
}

// NewWriter fences the lane's last writer and ends its transaction. Each writer
// does so only here, so one that has been fenced cannot come back unawares.
func (c *cluster) NewWriter(ctx context.Context, mirror string, lane int, _ broker.Owner) (_ site.Writer, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	w := &clusterWriter{cluster: c}
	if w.journal, err = c.journal.ensure(ctx, mirror); err != nil {
		return nil, err
	}
	w.client, err = c.newClient(
		kgo.TransactionalID(fmt.Sprintf("%s.%d", w.journal.Name, lane)), kgo.TransactionTimeout(transactionTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MaxBufferedRecords(site.MaxReadRecords+site.MaxCopies), kgo.ProducerBatchMaxBytesFn(w.maxBatchBytes),
	)
	if err != nil {
		return nil, err
	}
	w.close = sync.OnceFunc(w.client.Close)
	if _, _, err := w.client.ProducerID(ctx); err != nil {
		w.close()
		return nil, fmt.Errorf("begin transactions in Kafka: %w", err)
	}
	return w, nil
}

func (w *clusterWriter) Close() { w.close() }

func (w *clusterWriter) maxBatchBytes(topic string) int32 {
	if bytes, ok := w.batchBytes.Load(topic); ok {
		return bytes.(int32)
	}
	return 256 << 10
}

func (w *clusterWriter) Write(ctx context.Context, copies []site.Copy) ([][]site.Span, error) {
	records, err := w.recordsOf(copies)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, w.close)() // nothing else ends a produce that is under way
	if err := w.client.BeginTransaction(); err != nil {
		return nil, err
	}
	if err := w.produce(ctx, records, copies); err != nil {
		if abortErr := cmp.Or(w.client.AbortBufferedRecords(ctx), w.client.EndTransaction(ctx, kgo.TryAbort)); abortErr != nil {
			return nil, fmt.Errorf("%w, and then: %w", err, abortErr)
		}
		return nil, asRefusal(err)
	}
	if err := w.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return nil, err
	}
	spans := make([][]site.Span, len(copies))
	for i := range copies {
		for range copies[i].Records {
			spans[i], records = site.Extend(spans[i], records[0].Offset), records[1:]
		}
	}
	return spans, nil
}

// produce also makes sure that the names which it wrote to still mean the same topics.
func (w *clusterWriter) produce(ctx context.Context, records []*kgo.Record, copies []site.Copy) error {
	if err := w.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	topics, names := []site.Topic{w.journal}, []string{w.journal.Name}
	for i := range copies {
		if to := copies[i].To; !slices.Contains(names, to.Name) {
			topics, names = append(topics, to), append(names, to.Name)
		}
	}
	l, err := w.cluster.describe(ctx, names)
	for _, t := range topics {
		if err == nil && l.topics[t.Name].ID != t.ID {
			err = fmt.Errorf("topic %q has been deleted", t.Name)
		}
	}
	return err
}

// recordsOf returns the records of the copies in order, and then their checkpoints.
func (w *clusterWriter) recordsOf(copies []site.Copy) (records []*kgo.Record, _ error) {
	var checkpoints []*kgo.Record
	var encoder kafka.Encoder
	now := time.Now()
	for i := range copies {
		c := &copies[i]
		value, err := c.Checkpoint.Encode()
		if err := cmp.Or(err, c.To.Admits(c.Records)); err != nil {
			return nil, err
		}
		checkpoints = append(checkpoints, &kgo.Record{Topic: w.journal.Name, Key: []byte(c.Checkpoint.In("")), Value: value})
		limit := kafka.ConfigsOf(c.To.Over(broker.DefaultTopicConfig())).Int(kafka.MaxMessageBytes, 0)
		w.batchBytes.Store(c.To.Name, int32(min(limit, maxBatchBytes/2)))
		for j := range c.Records {
			from := &c.Records[j]
			a := broker.Append{Event: from.Event}
			if from.Indexed {
				a.Dedup = broker.DedupIndexOnly
			}
			r := encoder.EncodeForClient(&a, timestampOf(from, c.To, now), 0)
			r.Topic, r.Partition = c.To.Name, c.Checkpoint.Partition
			records = append(records, r)
		}
	}
	return append(records, checkpoints...), nil
}

// timestampOf is the event's time, as Kafka's consumers expect, unless Kafka may
// refuse or replace that, or would expire the copy long before the original.
func timestampOf(r *broker.Record, to site.Topic, now time.Time) time.Time {
	const maxLead = 30 * time.Minute // Kafka 4 allows an hour
	switch {
	case to.Restamps && r.Time.UnixMilli() == now.UnixMilli(): // only a time that differs goes in a header
		return now.Add(time.Millisecond)
	case to.Restamps || r.Time.UnixMilli() < 0 || r.Time.After(now.Add(maxLead)):
		return now
	case to.RetentionMs >= 0 && r.Received.UnixMilli()-r.Time.UnixMilli() > to.RetentionMs/2:
		return r.Received
	}
	return r.Time
}

// asRefusal gives a code to the failures that are one partition's, once they have been aborted.
func asRefusal(err error) error {
	switch code, _ := errors.AsType[*kerr.Error](err); code {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return broker.Errorf(broker.CodeTooLarge, "%w; raise the topic's max.message.bytes", err)
	case kerr.InvalidRecord, kerr.InvalidTimestamp:
		return broker.Errorf(broker.CodeInvalidEvent, "%w", err)
	case kerr.TopicAuthorizationFailed:
		return broker.Errorf(site.CodeForbidden, "%w", err)
	}
	return err
}
