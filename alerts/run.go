package alerts

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/eventweir/weir/alerts/internal/thresholds"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	batchEvents = 1_000
	// pollWait is how stale an idle rule's lag and thresholds can be.
	pollWait = 2 * time.Second
	// minIdle paces polls once the coordinator is draining, and they no longer wait.
	minIdle = 100 * time.Millisecond
)

// Run implements supervise.Kind.
func (k *kind) Run(ctx context.Context, job *supervise.Job[Definition, Progress]) error {
	d := job.Definition
	rule, err := compile(job.Name, d)
	if err != nil {
		return supervise.Permanent(err)
	}
	if err := k.subscribe(ctx, job.Name, d); err != nil {
		return err
	}
	r := &runner{kind: k, job: job, rule: rule, group: inputGroup(job.Name)}
	if r.alerted, err = k.openAlerted(ctx, job.Name, d.window()); err != nil {
		return err
	}
	if d.Threshold == "" {
		r.stored = k.stores.topic(job.Name)
	}

	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if d.Email != nil {
		m, err := newMailer(k.Groups, job)
		if err != nil {
			return supervise.Permanent(err)
		}
		for range mailWorkers {
			workers.Go(func() { stop(m.run(ctx)) })
		}
	}
	if d.Thresholds != nil { // a declared rule is accepted with an unfit table, and alerts all the same
		workers.Go(func() {
			if err := checkTable(ctx, d.Thresholds); err != nil && ctx.Err() == nil {
				job.Warn(fmt.Errorf("the threshold routes will fail: %w", err))
			}
		})
	}
	stop(r.run(ctx))
	return context.Cause(ctx)
}

// openAlerted returns the topic of the ids that have alerted within the window.
func (k *kind) openAlerted(ctx context.Context, rule string, window time.Duration) (broker.TopicID, error) {
	configure := func(c *broker.TopicConfig) {
		c.Partitions, c.Compact = 1, false
		c.DedupWindow, c.Retention, c.RetentionBytes = window, window, 0
	}
	config := k.TopicDefaults
	configure(&config)
	topic, err := broker.EnsureTopic(ctx, k.Engine, alertedTopic(rule), config)
	if err == nil && topic.Config.DedupWindow != window {
		topic, err = k.Engine.UpdateTopic(ctx, topic.ID, configure)
	}
	return topic.ID, err
}

// runner is one run of a rule. It is the only writer of alerted and has one batch
// at a time, so an id that it finds new is still new when it commits.
type runner struct {
	*kind
	job     *supervise.Job[Definition, Progress]
	rule    *rule
	group   string
	alerted broker.TopicID
	stored  *thresholds.Topic // nil if events carry their thresholds

	progress Progress
}

func (r *runner) run(ctx context.Context) error {
	for {
		group, err := r.Groups.Describe(ctx, r.group)
		if err != nil {
			return err
		}
		r.progress.Lag = group.Lag + group.Redriving
		r.job.Report(supervise.Streaming, r.progress)

		batch, err := poll(ctx, r.Groups, r.group, groups.Poll{Max: batchEvents, Wait: pollWait})
		if err != nil {
			return err
		}
		if err = r.handle(ctx, batch); err == nil {
			continue
		}
		_ = r.Groups.Release(ctx, r.group, batch.Receipt) // or else the lease has ended, or will expire
		if broker.CodeOf(err) != groups.CodeLeaseLost {   // as it is to a seek
			return err
		}
	}
}

func poll(ctx context.Context, coordinator *groups.Coordinator, group string, p groups.Poll) (groups.Delivery, error) {
	idle := time.After(minIdle)
	delivery, err := coordinator.Poll(ctx, group, p)
	if err != nil || len(delivery.Events) > 0 {
		return delivery, err
	}
	select {
	case <-idle:
	case <-ctx.Done():
	}
	return delivery, ctx.Err()
}

// handle judges a batch and commits all that follows from it.
func (r *runner) handle(ctx context.Context, batch groups.Delivery) error {
	// After the poll, so that an event meets every threshold that was set before it.
	if r.stored != nil {
		if err := r.stored.CatchUp(ctx); err != nil {
			return err
		}
	}
	if len(batch.Events) == 0 {
		return nil
	}

	ack := groups.Ack{Receipt: batch.Receipt, Reasons: map[groups.Position]string{}}
	var raised []broker.Event
	var withoutThreshold int64
	now := time.Now()
	e := new(groups.Event) // a copy, so that one decoded value is held at a time
	for i := range batch.Events {
		*e = batch.Events[i]
		if err := r.Groups.DecodeEvent(ctx, e); err != nil {
			return err
		}
		switch alert, err := r.rule.judge(e, r.stored.Lookup, now); {
		case errors.Is(err, errNoThreshold):
			withoutThreshold++
		case err != nil:
			ack.Reject, ack.Reasons[e.Position()] = append(ack.Reject, e.Position()), err.Error()
		case alert != nil:
			raised = append(raised, *alert)
		}
	}
	fresh, err := r.withoutRepeats(ctx, raised)
	if err != nil {
		return err
	}
	commit, err := r.commitOf(ctx, fresh)
	if err != nil {
		return err
	}
	if _, err := r.Groups.Commit(ctx, r.group, ack, commit); err != nil {
		return err
	}
	r.progress.Alerts += int64(len(fresh))
	r.progress.Duplicates += int64(len(raised) - len(fresh))
	r.progress.DeadLetters += int64(len(ack.Reject))
	r.progress.WithoutThreshold += withoutThreshold
	if len(ack.Reject) > 0 {
		r.job.Warn(fmt.Errorf("an event was dead-lettered: %s", ack.Reasons[ack.Reject[0]]))
	}
	return nil
}

func (r *runner) withoutRepeats(ctx context.Context, raised []broker.Event) ([]broker.Event, error) {
	seen, err := r.Seen(ctx, r.alerted, raised)
	if err != nil {
		return nil, err
	}
	var fresh []broker.Event
	inBatch := make(map[string]bool, len(raised))
	for i, alert := range raised {
		if !seen[i] && !inBatch[alert.ID] {
			fresh, inBatch[alert.ID] = append(fresh, alert), true
		}
	}
	return fresh, nil
}

func (r *runner) commitOf(ctx context.Context, alerts []broker.Event) (commit broker.Commit, err error) {
	if len(alerts) == 0 {
		return commit, nil
	}
	output, err := broker.EnsureTopic(ctx, r.Engine, r.job.Definition.output(), r.TopicDefaults)
	if err != nil {
		return commit, err
	}
	commit.State = []broker.State{layoutOf(output)}
	for _, alert := range alerts {
		home := broker.Partition{Topic: output.ID, Index: broker.PartitionFor(alert.Key, output.Config.Partitions)}
		commit.Appends = append(commit.Appends,
			broker.Append{Partition: home, Event: alert},
			broker.Append{Partition: broker.Partition{Topic: r.alerted}, Event: broker.Event{ID: alert.ID, Time: alert.Time}, Dedup: broker.DedupByID})
	}
	return commit, nil
}
