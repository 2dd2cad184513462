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

// Counts is the progress that every sink reports beside connector.Totals.
type Counts struct {
	// How many events it has dead-lettered.
	DeadLetters int64 `json:"dead_letters"`
	// How many offsets were removed from its topics before it read them.
	Missed int64 `json:"missed,omitzero" validate:"optional"`
}

// Loop is one run of a sink.
type Loop struct {
	connector.Env
	Name        string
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

// ledger is stored with each acknowledgement.
type ledger struct {
	Counts
	Events int64 `json:"events"`
	// Serial is that of the last checkpoint. A Keeper that has an earlier one has lost batches.
	Serial int64           `json:"serial,omitempty"`
	Memo   json.RawMessage `json:"memo,omitempty"`
}

func ledgerKey(name string) string { return "sink/" + name + "/" }

func (l *ledger) read(ctx context.Context, engine broker.Engine, name string) error {
	stored, err := engine.State(ctx, ledgerKey(name))
	if err == nil && len(stored) > 0 {
		err = json.Unmarshal(stored[0].Value, l)
	}
	if err != nil {
		return fmt.Errorf("read the sink's ledger: %w", err)
	}
	return nil
}

// Memo returns the stored Batch.Memo of a sink whose loop is not running.
func Memo(ctx context.Context, env connector.Env, name string) (json.RawMessage, error) {
	var l ledger
	err := l.read(ctx, env.Engine, name)
	return l.Memo, err
}

func (l *Loop) group() string { return connector.Group(l.Name) }

func (l *Loop) incarnation(ofGroup string) string { return l.Engine.Epoch() + "/" + ofGroup }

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

// resume reads the checkpoint, and moves the group back to it if the destination has lost batches.
func (l *Loop) resume(ctx context.Context, keeper Keeper, group *groups.Description) error {
	l.checkpoint = new(checkpoint)
	text, err := keeper.Checkpoint(ctx)
	if err != nil {
		return err
	}
	if text != nil {
		if err := json.Unmarshal(text, l.checkpoint); err != nil {
			return fmt.Errorf("the destination's checkpoint is damaged; delete it to go on from the group's offsets: %w", err)
		}
	}
	var seek groups.Seek
	if c := l.checkpoint; c.Incarnation == l.incarnation(group.Incarnation) && c.Serial < l.ledger.Serial {
		for _, o := range group.Offsets {
			m := c.Topics[o.Topic]
			bounds, err := l.Engine.Bounds(ctx, o.TopicID)
			if err != nil {
				return err
			}
			at := groups.Position{Topic: o.Topic, Partition: o.Partition, Offset: bounds[o.Partition].Start}
			if m.ID == o.TopicID.String() && int(o.Partition) < len(m.Next) {
				at.Offset = max(at.Offset, m.Next[o.Partition])
			}
			seek.Offsets = append(seek.Offsets, at)
		}
	}
	if len(seek.Offsets) > 0 {
		l.Warn(fmt.Errorf("the destination lacks the last %d batches, so those that the topics still hold are written again", l.ledger.Serial-l.checkpoint.Serial))
		_, err = l.Groups.Seek(ctx, l.group(), seek)
	}
	l.checkpoint.Serial = max(l.checkpoint.Serial, l.ledger.Serial)
	return err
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
	b := &Batch{Events: d.Events, Incarnation: l.incarnation(group.Incarnation), Memo: l.ledger.Memo, checkpoint: l.checkpoint}
	ack := groups.Ack{Receipt: d.Receipt, Reasons: map[groups.Position]string{}}
	reject := func(e *groups.Event, reason string) {
		ack.Reject, ack.Reasons[positionOf(e)] = append(ack.Reject, positionOf(e)), reason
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
			ack.Only = append(ack.Only, positionOf(e))
		}
	}
	if l.checkpoint != nil {
		l.checkpoint.follow(b.Incarnation, group)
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
		all := ack.Only
		ack.Only = all[:0]
		for _, at := range all {
			if _, rejected := ack.Reasons[at]; !rejected {
				ack.Only = append(ack.Only, at)
			}
		}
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
		next.Serial = l.checkpoint.Serial
	}
	value, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if _, err := l.Groups.Commit(ctx, l.group(), ack, broker.Commit{State: []broker.State{{Key: ledgerKey(l.Name), Value: value}}}); err != nil {
		return err
	}
	if l.ledger = next; len(ack.Reject) > 0 {
		l.Warn(fmt.Errorf("an event was dead-lettered: %s", ack.Reasons[ack.Reject[0]]))
	}
	return nil
}
