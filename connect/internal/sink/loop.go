// Package sink is the loop that all sinks share: it reads topics through the
// connector's group, hands each batch to a Destination, and acknowledges it
// together with the events that the destination rejected, as dead letters.
//
// A failure of the destination is not the events' fault. It ends the run at no cost
// in attempts, and the supervisor starts another after a growing pause.
package sink

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/groups"
)

const (
	defaultMaxBytes = 8 << 20
	defaultWait     = 2 * time.Second
	// minIdle paces polls that bring nothing and do not wait, as during a shutdown.
	minIdle = 20 * time.Millisecond
)

// Loop is one run of a sink.
type Loop struct {
	connector.Env
	Name string
	// Owner is needed for a Keeper.
	Owner       broker.Owner
	Input       Input
	Destination Destination
	// MaxEvents and MaxBytes bound a batch, by default to groups.MaxEvents and 8 MiB.
	MaxEvents, MaxBytes int
	// A batch waits up to Wait, by default 2s, to have MinBytes.
	MinBytes int
	Wait     time.Duration
	// Order, if set, ranks stored records, and has all partitions merged by rank.
	Order func(*broker.Record) (Rank, bool)
	// Report is called whenever the sink is seen to work, and Warn for a dead letter or a gap.
	Report func(connector.Totals, Counts)
	Warn   func(error)

	ledger     ledger
	checkpoint *checkpoint // nil unless Destination is a Keeper
	partitions int
}

func (l *Loop) group() string { return connector.Group(l.Name) }

// Run works until ctx ends or something fails.
func (l *Loop) Run(ctx context.Context) error {
	if err := l.load(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if settler, ok := l.Destination.(Settler); ok {
			if err := settler.Settled(ctx, l.ledger.Memo); err != nil {
				return err
			}
		}
		if err := l.step(ctx); err != nil && broker.CodeOf(err) != groups.CodeLeaseLost { // as it is to a seek
			return err
		}
	}
	return ctx.Err()
}

func (l *Loop) load(ctx context.Context) error {
	if err := Subscribe(ctx, l.Env, l.Name, l.Input); err != nil {
		return err
	}
	if err := l.ledger.read(ctx, l.Engine, l.Name); err != nil {
		return err
	}
	group, err := l.Groups.Describe(ctx, l.group())
	if err != nil {
		return err
	}
	if keeper, ok := l.Destination.(Keeper); ok {
		if err := l.resume(ctx, keeper, &group); err != nil {
			return err
		}
	}
	if l.partitions = len(group.Offsets); group.Lag+group.Redriving == 0 { // or else it has yet to show that it can write
		l.report(0)
	}
	return nil
}

func (l *Loop) report(lag int64) {
	l.Report(connector.Totals{Lag: max(lag, 0), Events: l.ledger.Events}, l.ledger.Counts)
}

// step waits for one delivery and settles it.
func (l *Loop) step(ctx context.Context) error {
	idle := time.After(minIdle)
	poll := groups.Poll{
		Consumer: "sink", Max: cmp.Or(l.MaxEvents, groups.MaxEvents), MaxBytes: cmp.Or(l.MaxBytes, defaultMaxBytes),
		MinBytes: l.MinBytes, Wait: cmp.Or(l.Wait, defaultWait), Lease: groups.MaxLease,
	}
	if l.Order != nil && l.partitions > 1 {
		poll.MaxEach = max(1, poll.Max/l.partitions)
	}
	d, err := l.Groups.Poll(ctx, l.group(), poll)
	if err != nil {
		return err
	}
	settled := 0
	defer func() {
		if settled == 0 && d.Receipt != "" {
			_ = l.Groups.Release(ctx, l.group(), d.Receipt) // or else the lease has ended already
		}
	}()
	group, err := l.Groups.Describe(ctx, l.group())
	if err != nil {
		return err
	}
	if l.partitions = len(group.Offsets); len(d.Events) > 0 {
		if settled, err = l.settle(ctx, d, &group); err != nil {
			return err
		}
	}
	if l.report(group.Lag + group.Redriving - int64(settled)); settled == 0 {
		<-idle
	}
	return nil
}

// settle writes and acknowledges as many of a delivery's events as it returns.
func (l *Loop) settle(ctx context.Context, d groups.Delivery, group *groups.Description) (settled int, err error) {
	// A seek or a change of topics since the poll has voided the lease, and the description is not of its time.
	if err := l.Groups.Extend(ctx, l.group(), d.Receipt, 0); err != nil {
		return 0, err
	}
	b := &Batch{Events: d.Events, History: History{l, group}, Incarnation: l.Engine.Epoch() + "/" + group.Incarnation, Memo: l.ledger.Memo, checkpoint: l.checkpoint}
	ack := groups.Ack{Receipt: d.Receipt, Reasons: map[groups.Position]string{}}
	reject := func(e *groups.Event, reason string) {
		ack.Reject, ack.Reasons[e.Position()] = append(ack.Reject, e.Position()), reason
	}
	if l.Order != nil {
		if b.Events, b.Ahead, err = l.merge(ctx, d.Events, group); err != nil || len(b.Events) == 0 {
			return 0, err
		}
	}
	settled = len(b.Events)
	redriven := map[delivered]bool{}
	for i := range b.Events {
		e := &b.Events[i]
		if e.Redriven {
			redriven[nameOf(e)] = true
		}
		if settled < len(d.Events) {
			ack.Only = append(ack.Only, e.Position())
		}
	}
	if l.checkpoint != nil {
		l.checkpoint.follow(group, l.ledger.Acknowledged)
		b.Events = l.checkpoint.sift(b.Events, reject)
	}
	if err := l.write(ctx, b); err != nil {
		return 0, err
	}
	for i := range b.Events {
		if reason, rejected := b.reasons[i]; rejected {
			reject(&b.Events[i], reason)
		}
	}
	// A pause must not part the write from its acknowledgement, or a seek would start from stale offsets.
	if err := l.acknowledge(context.WithoutCancel(ctx), ack, settled, d.Gaps, b.Memo); err != nil {
		return 0, err
	}
	if l.checkpoint != nil {
		l.checkpoint.settle(redriven)
	}
	return settled, nil
}

func (l *Loop) write(ctx context.Context, b *Batch) error {
	for i := range b.Events {
		if err := l.Groups.DecodeEvent(ctx, &b.Events[i]); err != nil {
			return err
		}
	}
	err := l.Destination.Write(ctx, b)
	if err == nil && l.checkpoint != nil {
		l.checkpoint = l.checkpoint.after(b)
	}
	return err
}

func (l *Loop) acknowledge(ctx context.Context, ack groups.Ack, settled int, gaps []groups.Gap, memo json.RawMessage) error {
	if ack.Only != nil && len(ack.Reject) > 0 {
		ack.Only = slices.DeleteFunc(ack.Only, func(at groups.Position) bool { _, rejected := ack.Reasons[at]; return rejected })
	}
	next := l.ledger
	next.Memo = memo
	next.Events += int64(settled - len(ack.Reject))
	next.DeadLetters += int64(len(ack.Reject))
	for _, gap := range gaps {
		next.Missed += gap.To - gap.From
		l.Warn(fmt.Errorf("offsets %d to %d of topic %q, partition %d were removed before the sink read them; raise the topic's retention",
			gap.From, gap.To-1, gap.Topic, gap.Partition))
	}
	if l.checkpoint != nil {
		next.Acknowledged = l.checkpoint.stamp
	}
	state, err := next.state(l.Name)
	if err != nil {
		return err
	}
	if _, err := l.Groups.Commit(ctx, l.group(), ack, broker.Commit{State: state}); err != nil {
		return err
	}
	if l.ledger = next; len(ack.Reject) > 0 {
		l.Warn(fmt.Errorf("an event was dead-lettered: %s", ack.Reasons[ack.Reject[0]]))
	}
	return nil
}
