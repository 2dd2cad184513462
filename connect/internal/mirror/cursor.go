package mirror

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/site"
)

// cursor is a session's place in one partition.
type cursor struct {
	leg
	// checkpoint has the version and position that are stored. The rest of it is
	// newer if unsaved is set.
	checkpoint site.Checkpoint
	unsaved    bool
	// reported is the last notice that was logged.
	reported  string
	heldUntil time.Time
}

// checkpoints finds a lane's stored checkpoints.
type checkpoints struct {
	byKey map[site.Key]site.Checkpoint
	// latest has the one that reaches furthest of those with one source's name.
	latest map[namedSource]site.Checkpoint
}

type namedSource struct {
	name string
	to   broker.Partition
}

func indexCheckpoints(list []site.Checkpoint) *checkpoints {
	all := &checkpoints{byKey: map[site.Key]site.Checkpoint{}, latest: map[namedSource]site.Checkpoint{}}
	for _, c := range list {
		all.byKey[c.Key] = c
		if name := (namedSource{c.SourceName, broker.Partition{Topic: c.Topic, Index: c.Partition}}); c.End >= all.latest[name].End {
			all.latest[name] = c
		}
	}
	return all
}

func (all *checkpoints) resume(l leg) *cursor {
	if stored, ok := all.byKey[l.Key]; ok {
		return &cursor{leg: l, checkpoint: stored, reported: stored.Notice}
	}
	c := &cursor{leg: l, checkpoint: site.Checkpoint{Key: l.Key, SourceName: l.sourceName, Position: site.Position{Next: -1}}}
	if earlier, ok := all.latest[namedSource{l.sourceName, broker.Partition{Topic: l.Topic, Index: l.Partition}}]; ok {
		c.checkpoint.Notice = noticeRecreated
		c.checkpoint.AddForeign(site.Span{To: earlier.End})
	}
	return c
}

// findUnplaced completes a ledger whose last batch was never accounted for.
func (c *cursor) findUnplaced(ctx context.Context, destination site.Site) error {
	ledger := &c.checkpoint.Ledger
	if ledger.Unplaced == 0 {
		return nil
	}
	traced, err := c.trace(ctx, destination, math.MaxInt64, ledger.Unplaced)
	if err != nil {
		return err
	}
	ledger.Add(site.Run{Source: c.checkpoint.Next, Copy: traced.End})
	if traced.Foreign != (site.Span{}) {
		ledger.AddForeign(traced.Foreign)
	}
	ledger.Unplaced, c.unsaved = 0, true
	return nil
}

func (c *cursor) trace(ctx context.Context, destination site.Site, to int64, count int) (site.Traced, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	traced, err := destination.Trace(ctx, site.Probe{Key: c.Key, Name: c.to.Name, Span: site.Span{From: c.checkpoint.End, To: to}, Count: count})
	if err != nil {
		return traced, fmt.Errorf("look at partition %d of the copy %q: %w", c.Partition, c.to.Name, err)
	}
	return traced, nil
}

func (c *cursor) isHeld() bool { return time.Now().Before(c.heldUntil) }

func (c *cursor) hold(problem string) {
	problem = fmt.Sprintf("%.400s", problem)
	c.unsaved = c.unsaved || problem != c.checkpoint.Problem
	c.checkpoint.Problem, c.heldUntil = problem, time.Now().Add(holdTime)
}

// nothing returns a chunk that leaves the position as it is.
func (c *cursor) nothing() site.Chunk {
	return site.Chunk{From: c.checkpoint.Next, Position: c.checkpoint.Position}
}

// stored moves past a copy whose records were given the offsets in spans.
func (c *cursor) stored(ctx context.Context, written *site.Copy, spans []site.Span, destination site.Site) error {
	records := written.Records
	c.checkpoint, c.unsaved = written.Checkpoint, len(records) > 0
	ledger := &c.checkpoint.Ledger
	for i, span := range spans {
		if i > 0 { // someone wrote in the middle of the batch
			ledger.AddForeign(site.Span{From: ledger.End, To: span.From})
		} else if err := c.explainGap(ctx, span.From, destination); err != nil {
			return err
		}
		if span.To < span.From || span.To-span.From > int64(len(records)) {
			return fmt.Errorf("it placed more than the %d records that it was given", len(written.Records))
		}
		for offset := span.From; offset < span.To; offset++ {
			ledger.Add(site.Run{Source: records[0].Offset, Copy: offset, Count: 1})
			records = records[1:]
		}
	}
	ledger.Unplaced = 0
	return nil
}

// explainGap finds out whether the offsets between the last write and this one
// hold others' records, or only markers and aborted ones.
func (c *cursor) explainGap(ctx context.Context, to int64, destination site.Site) error {
	ledger := &c.checkpoint.Ledger
	gap := site.Span{From: ledger.End, To: to}
	switch {
	case gap.To <= gap.From, gap.To == gap.From+1 && c.markers && len(ledger.Runs) > 0:
	case ledger.Foreign != site.Span{}: // as is usual in an aggregate, and not worth a look
		ledger.AddForeign(gap)
	default:
		traced, err := c.trace(ctx, destination, to, 0)
		if err != nil {
			return err
		}
		if traced.Foreign != (site.Span{}) {
			ledger.AddForeign(traced.Foreign)
		}
	}
	return nil
}

// step is a chunk that is to be copied.
type step struct {
	cursor *cursor
	chunk  site.Chunk
}

// copy returns what to write. It changes nothing, since the write may be refused.
func (s step) copy() site.Copy {
	c, chunk := s.cursor, &s.chunk
	next := c.checkpoint
	next.Runs = slices.Clone(next.Runs)
	if chunk.From < next.Next {
		next.Notice = fmt.Sprintf("the source went back from offset %d to %d, as after a restore; the copy keeps the events that it lost", next.Next, chunk.From)
		next.Rewind(chunk.From)
	}
	if chunk.Missed > 0 {
		next.Notice = fmt.Sprintf("retention or damage took %d offsets from %d on before they were copied", chunk.Missed, chunk.From)
	}
	if !c.isHeld() {
		next.Problem = ""
	}
	records := c.mark(chunk.Records)
	next.Version, next.Position, next.Unplaced = next.Version+1, chunk.Position, len(records)
	next.Copied += int64(len(records))
	next.Skipped += int64(len(chunk.Records) - len(records))
	next.Missed += chunk.Missed
	return site.Copy{Checkpoint: next, To: c.to, Payload: site.Payload{Records: records}}
}

// mark returns the records that may go on, each with its trail extended.
func (l *leg) mark(records []broker.Record) []broker.Record {
	marked := make([]broker.Record, 0, len(records))
	first := []broker.Header{{Name: site.TrailHeader, Value: site.Trail(nil).Then(l.here).Then(l.next)}}
	for _, r := range records {
		trail, own := site.TrailOf(&r.Event, l.here), first
		if trail != nil {
			if l.skipCopies || trail.Visited(l.next) {
				continue
			}
			own = []broker.Header{{Name: site.TrailHeader, Value: trail.Then(l.next)}}
		}
		if len(r.Headers) > 0 {
			others := append(make([]broker.Header, 0, len(r.Headers)+1), r.Headers...)
			own = append(slices.DeleteFunc(others, func(h broker.Header) bool { return h.Name == site.TrailHeader }), own...)
		}
		r.Headers = own
		marked = append(marked, r)
	}
	return marked
}

// split halves a step of several records.
func (s step) split() (first, rest step) {
	half := len(s.chunk.Records) / 2
	first, rest = s, s
	// The first keeps the later time of arrival, which can only keep a rewind from repeating records.
	first.chunk.Records, first.chunk.Next = s.chunk.Records[:half], s.chunk.Records[half].Offset
	rest.chunk.Records, rest.chunk.From, rest.chunk.Missed = s.chunk.Records[half:], first.chunk.Next, 0
	return first, rest
}
