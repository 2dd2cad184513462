package enrich

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/netguard"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	// idleWait is how often an enricher with no events looks at its group and topics.
	idleWait = time.Second
	minLease = time.Minute
	// windowPace is the least time between the batches of an enricher with windows.
	// Each also writes a changelog for every window, and sets the rules behind it
	// committing, which event by event would take the disk from more urgent work.
	windowPace = 10 * time.Millisecond
)

// runner is one run of an enricher. After any error the next run begins from
// what is committed.
type runner struct {
	kind
	job        *supervise.Job[Definition, Progress]
	group      string
	plan       *plan
	tables     *tables  // nil without table joins
	windows    *windows // nil without any
	references map[string]*reference
	progress   Progress
	delivered  time.Time // when it last had events
	proven     bool      // it has finished a step
}

func (k kind) Run(ctx context.Context, job *supervise.Job[Definition, Progress]) error {
	p, err := compile(job.Name, job.Definition, netguard.Rule{Allow: k.Allow})
	if err != nil {
		return supervise.Permanent(err)
	}
	r := &runner{kind: k.ownedBy(job.Owner), job: job, group: groupOf(job.Name), plan: p, references: map[string]*reference{}}
	defer r.close()
	for err = r.open(ctx); err == nil; {
		err = r.step(ctx)
	}
	if ctx.Err() == nil {
		job.Report(supervise.Retrying, r.progress)
	}
	return err
}

func (r *runner) open(ctx context.Context) error {
	if err := r.prepare(ctx, r.job.Name, r.job.Definition); err != nil {
		return err
	}
	if len(r.plan.windows) > 0 {
		r.windows = newWindows(r.job.Name, r.plan.windows, r.Options)
	} else if err := dropWindows(ctx, r.Engine, r.job.Name); err != nil {
		return err
	}
	dir := r.dirOf(r.job.Name)
	topicsDir := filepath.Join(dir, "topics")
	if err := os.RemoveAll(topicsDir); err != nil {
		return err
	}
	for _, j := range r.plan.joins {
		if j.Topic != "" {
			r.references[j.Topic] = &reference{name: j.Topic, engine: r.Engine, groups: r.Groups, path: filepath.Join(topicsDir, j.Topic)}
		}
	}
	if len(r.plan.tables) == 0 {
		return r.forgetTables(ctx, r.job.Name)
	}
	r.tables = &tables{
		enricher: r.job.Name, names: r.plan.tables, engine: r.Engine, groups: r.Groups,
		defaults: r.TopicDefaults, path: filepath.Join(dir, "tables.db"),
		rebuilding: func(cause string) {
			r.job.Logger.Info("building the joined tables from the input", "because", cause)
			r.job.Report(supervise.Snapshotting, r.progress)
		},
	}
	return r.tables.load(ctx)
}

func (r *runner) close() {
	r.plan.close()
	if r.tables != nil {
		r.tables.close()
	}
	for _, ref := range r.references {
		ref.close()
	}
	select {
	case <-r.job.Owner.Lost(): // to another gateway, where it may be deleted without this one's knowing
		_ = os.RemoveAll(r.dirOf(r.job.Name))
	default:
	}
}

// step waits for one delivery and commits it.
func (r *runner) step(ctx context.Context) error {
	if r.windows != nil {
		time.Sleep(windowPace - time.Since(r.delivered))
	}
	input, err := r.findInput(ctx)
	if err != nil {
		return err
	}
	if err := r.catchUpReferences(ctx); err != nil {
		return err
	}
	if err := r.keepUp(ctx, input); err != nil {
		return err
	}
	d, err := r.Groups.Poll(ctx, r.group, groups.Poll{
		Topics: []string{r.job.Definition.Input}, Wait: idleWait, Max: maxBatchEvents, MaxBytes: maxBatchBytes,
		Lease: min(minLease+r.plan.patience, groups.MaxLease),
	})
	settled := false
	if err == nil && len(d.Events) > 0 {
		r.delivered = time.Now()
		settled, err = r.settle(ctx, input.ID, d)
	} else if err == nil {
		err = r.storeExpiries(ctx)
	}
	if !settled && d.Receipt != "" {
		_ = r.Groups.Release(ctx, r.group, d.Receipt) // or else the lease has ended already
		if r.windows != nil {
			r.windows.discard()
		}
	}
	if err == nil {
		r.proven, err = true, ctx.Err()
	}
	return unless(groups.CodeLeaseLost, err)
}

// findInput returns the zero Topic for an input that does not exist yet.
func (r *runner) findInput(ctx context.Context) (broker.Topic, error) {
	input, err := r.Engine.Topic(ctx, r.job.Definition.Input)
	if err != nil {
		return broker.Topic{}, unless(broker.CodeTopicNotFound, err)
	}
	if r.tables != nil {
		if err := checkOrdered(input); err != nil {
			return input, supervise.Permanent(err)
		}
	}
	return input, nil
}

// keepUp follows the group over what it did not deliver, and reports progress.
func (r *runner) keepUp(ctx context.Context, input broker.Topic) error {
	d, err := r.Groups.Describe(ctx, r.group)
	if err != nil {
		return err
	}
	r.progress.Lag = d.Lag + d.Redriving
	if r.tables != nil && input.Name != "" && len(d.Offsets) == 1 && d.Offsets[0].Topic == input.Name {
		if err := r.tables.keepUp(ctx, input, d.Offsets[0].Committed); err != nil {
			return err
		}
		r.progress.Rows = r.tables.rows()
	}
	if r.windows != nil && input.Name != "" {
		if err := r.windows.keepUp(ctx, input, d.Offsets); err != nil {
			return err
		}
		r.progress.Windows = r.windows.progress()
	}
	// A run with work to do has not recovered from an outage until it has done some.
	if r.proven || r.progress.Lag == 0 {
		r.job.Report(supervise.Streaming, r.progress)
	}
	return nil
}

// storeExpiries commits what has left the windows, when there is no batch to take it along.
func (r *runner) storeExpiries(ctx context.Context) error {
	if r.windows == nil || !r.windows.isLoaded() {
		return nil
	}
	if changes := r.windows.changes(); len(changes) > 0 {
		if _, err := r.Engine.Commit(ctx, broker.Commit{Appends: changes}); err != nil {
			return err
		}
		r.windows.accept()
	}
	return nil
}

func (r *runner) catchUpReferences(ctx context.Context) error {
	for _, ref := range r.references {
		if err := ref.catchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

// settle commits as much of a delivery as fits one batch, and hands back the rest.
// Polled is the topic that had the input's name before the poll.
func (r *runner) settle(ctx context.Context, polled broker.TopicID, d groups.Delivery) (settled bool, err error) {
	input, err := r.findInput(ctx)
	if err != nil {
		return false, err
	}
	if (r.tables != nil || r.windows != nil) && (input.ID != polled || input.Name == "") {
		return false, nil // it cannot be told which topic the events are from
	}
	if err := r.catchUpReferences(ctx); err != nil {
		return false, err
	}
	b, err := r.fill(ctx, input, d.Events)
	if err != nil {
		return false, err
	}
	var commit broker.Commit
	if b.edit != nil {
		commit = b.edit.commit(r.job.Name)
	}
	changes := len(commit.Appends)
	if r.windows != nil {
		commit.Appends = append(commit.Appends, r.windows.changes()...)
	}
	commit.Appends, b.ack.Receipt = append(commit.Appends, b.appends...), d.Receipt
	placements, err := r.Groups.Commit(ctx, r.group, b.ack, commit)
	if err != nil {
		return false, fmt.Errorf("commit a batch: %w", err)
	}
	r.progress.Enriched += int64(len(b.appends))
	r.progress.Dropped += b.dropped
	r.progress.DeadLettered += int64(len(b.ack.Reject))
	if len(b.ack.Reject) > 0 {
		r.job.Warn(fmt.Errorf("an event was dead-lettered: %s", b.ack.Reasons[b.ack.Reject[0]]))
	}
	if r.windows != nil {
		r.windows.accept()
	}
	if b.edit == nil {
		return true, nil
	}
	return true, r.tables.accept(b.edit, placements[:changes])
}

// fill takes at least the first event into a batch.
func (r *runner) fill(ctx context.Context, input broker.Topic, events []groups.Event) (*batch, error) {
	output, err := r.ensureOutput(ctx, r.job.Definition)
	if err != nil {
		return nil, err
	}
	b := &batch{
		plan: r.plan, output: output, windows: r.windows, references: r.references, answers: map[question]answer{},
		ack: groups.Ack{Only: []groups.Position{}, Reasons: map[groups.Position]string{}},
	}
	if r.tables != nil {
		if first := slices.IndexFunc(events, func(e groups.Event) bool { return !e.Redriven }); first >= 0 {
			err = r.tables.align(ctx, input, events[first].Offset)
		} else {
			err = r.tables.keepUp(ctx, input, 0)
		}
		if err != nil {
			return nil, err
		}
		b.edit = r.tables.edit()
	}
	distinct := withoutTwins(events)
	mayCut := len(distinct) == len(events) // or a twin could be acknowledged out of order
	events, b.began = distinct, time.Now()
	for i := range events {
		if i > 0 && mayCut && b.full() {
			break
		}
		e := new(events[i]) // a copy, so that one decoded value is held at a time
		if err := r.Groups.DecodeEvent(ctx, e); err != nil {
			return nil, err
		}
		if b.edit != nil && !e.Redriven {
			if adjoins, err := r.tables.adjoins(ctx, b.edit, e.Offset); err != nil || !adjoins {
				return b, err
			}
		}
		if err := b.add(ctx, e); err != nil {
			return nil, err
		}
	}
	return b, nil
}
