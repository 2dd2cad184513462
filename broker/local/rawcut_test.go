package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch/batchtest"
)

func TestKafkaSequencesSurvivePowerLoss(t *testing.T) {
	survive(t, func(r *rig) story { return &repeater{rig: r} }, "commit", "checkpoint", "recovery")
}

func TestKafkaTransactionsSurvivePowerLoss(t *testing.T) {
	survive(t, func(r *rig) story { return &transactor{rig: r} }, "commit", "checkpoint", "recovery")
}

// isPassing reports whether a Kafka client would repeat the request.
func isPassing(err error) bool {
	code := broker.CodeOf(err)
	return code == broker.CodeUnavailable || code == broker.CodeOutcomeUnknown || code == broker.CodeDiskFull
}

func (r *rig) createPartitions(n int32) (partitions []broker.Partition, err error) {
	config := broker.DefaultTopicConfig()
	config.Partitions, config.SegmentBytes = n, 1<<10
	topic, err := r.engine.CreateTopic(context.Background(), "t", config)
	for i := range n {
		partitions = append(partitions, broker.Partition{Topic: topic.ID, Index: i})
	}
	return partitions, err
}

// checkpointsAtTimes reports whether it has used up a step.
func (r *rig) checkpointsAtTimes() bool {
	if r.random.IntN(8) > 0 {
		r.enter("commit")
		return false
	}
	r.enter("checkpoint")
	_ = r.engine.checkpoint() // a failure must only delay it
	return true
}

// repeater is an idempotent producer with five batches in flight, which often
// misses a reply. Batch n holds two records, and so belongs at offset 2n.
type repeater struct {
	*rig
	partition           broker.Partition
	id                  int64
	heard, acknowledged int32 // batches
	failure             error
}

func (s *repeater) setUp() error {
	partitions, err := s.createPartitions(1)
	s.partition, s.id = partitions[0], s.engine.newProducerID()
	return err
}

func (s *repeater) step() {
	if s.checkpointsAtTimes() {
		return
	}
	var waits []func() []broker.Produced
	first := s.heard
	for n := range 1 + s.random.Int32N(rememberedBatches) {
		sequence := 2 * (first + n)
		b := broker.Batch{Partition: s.partition, Bytes: batchtest.From(s.id, 0, sequence, 0, fmt.Sprint(sequence), fmt.Sprint(sequence+1))}
		waits = append(waits, s.engine.Produce(context.Background(), broker.Produce{Acks: broker.AcksWritten, Batches: []broker.Batch{b}}))
	}
	failed := false
	for i, wait := range waits {
		switch n, result := first+int32(i), wait()[0]; {
		case isPassing(result.Err), failed && broker.CodeOf(result.Err) == broker.CodeOutOfSequence:
			failed = true
		case result.Err != nil || result.Offset != int64(2*n):
			s.failure = fmt.Errorf("batch %d got %+v", n, result)
		default:
			if s.acknowledged = max(s.acknowledged, n+1); s.heard == n && s.random.IntN(4) > 0 {
				s.heard++
			}
		}
	}
}

func (s *repeater) check() error {
	records, _, err := readAll(s.engine, broker.Fetch{Partition: s.partition})
	for i, r := range records {
		if string(r.Value) != fmt.Sprint(i) {
			return fmt.Errorf("offset %d holds record %s", i, r.Value)
		}
	}
	if len(records) < int(2*s.acknowledged) {
		return fmt.Errorf("%d batches were acknowledged, and %d records are left", s.acknowledged, len(records))
	}
	return errors.Join(err, s.failure)
}

// transactor repeats each request of a transaction until it is answered, and
// knows nothing of restarts. Transaction n writes "n" to two partitions and commits the offset n.
type transactor struct {
	*rig
	partitions []broker.Partition
	producer   broker.Producer
	round      int32
	next       int // among its requests
	commits    bool
	committed  []string
	failure    error
}

const endStep = 6

func (s *transactor) setUp() (err error) {
	if s.partitions, err = s.createPartitions(2); err == nil {
		s.producer, err = s.engine.InitProducer(context.Background(), broker.Producer{Name: "p", ID: -1}, broker.MaxTxnTimeout)
	}
	return err
}

func (s *transactor) send() error {
	ctx, p := context.Background(), s.producer
	switch s.next {
	case 0, 2:
		return s.engine.AddPartitions(ctx, p, s.partitions[s.next/2:][:1])
	case 1, 3:
		b := broker.Batch{Partition: s.partitions[s.next/2], Bytes: batchtest.From(p.ID, p.Epoch, s.round, batchtest.Transactional, fmt.Sprint(s.round))}
		return s.engine.Produce(ctx, broker.Produce{Producer: p.Name, Batches: []broker.Batch{b}})()[0].Err
	case 4:
		return s.engine.AddGroup(ctx, p, "g")
	case 5:
		return s.engine.StageOffsets(ctx, p, []broker.GroupOffset{{Group: "g", Partition: s.partitions[0], Offset: int64(s.round)}},
			[]broker.State{{Key: "round", Value: fmt.Append(nil, s.round)}})
	}
	return s.engine.EndTxn(ctx, p, s.commits)
}

func (s *transactor) step() {
	if s.checkpointsAtTimes() {
		return
	}
	switch err := s.send(); {
	case err != nil && !isPassing(err):
		s.failure = fmt.Errorf("request %d of transaction %d: %w", s.next, s.round, err)
	case err != nil || s.random.IntN(5) == 0: // the reply is lost
	case s.next < endStep:
		s.next++
	default:
		if s.commits {
			s.committed = append(s.committed, fmt.Sprint(s.round))
		}
		s.round, s.next, s.commits = s.round+1, 0, s.random.IntN(3) > 0
	}
}

func (s *transactor) check() error {
	want, pending := s.committed, s.engine.PendingOffsets("g")[s.partitions[0]]
	if s.next == endStep && s.commits && !pending {
		want = append(slices.Clip(want), fmt.Sprint(s.round))
	}
	for _, p := range s.partitions {
		if got, err := readAsKafka(s.engine, p, 0, 200); err != nil || !slices.Equal(got, want) {
			return fmt.Errorf("partition %d has %v, not %v: %w", p.Index, got, want, err)
		}
	}
	offsets, _ := s.engine.Offsets(context.Background(), "g")
	state, _ := s.engine.State(context.Background(), "round")
	if n := len(want); len(offsets) != min(n, 1) || len(state) != min(n, 1) ||
		n > 0 && (fmt.Sprint(offsets[s.partitions[0]]) != want[n-1] || string(state[0].Value) != want[n-1]) {
		return fmt.Errorf("after the transactions %v, the offsets are %v and the state is %s", want, offsets, state)
	}
	return s.failure
}

func TestATransactionsTimeoutRunsOnThroughARestart(t *testing.T) {
	k := newKafka(t)
	p := k.begin("p", "a")
	k.wall.Jump(broker.MaxTxnTimeout + time.Second)
	k.reboot()
	wantCode(t, k.engine.EndTxn(t.Context(), p, true), broker.CodeStaleEpoch)
}
