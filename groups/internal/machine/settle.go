package machine

import (
	"cmp"
	"slices"
	"time"
)

// Outcome is what becomes of one event of a lease.
type Outcome uint8

// The outcomes.
const (
	Done    Outcome = iota
	Release         // not tried: deliver it again at no cost
	Fail            // its batch failed, and it may be innocent
	Retry           // it failed itself
	Reject          // it can never succeed
)

// Verdict is how a lease ends.
type Verdict struct {
	// All is the outcome of the events that Except does not name.
	All    Outcome
	Except map[Place]Exception
	Reason string
	// Delay, if set, replaces the backoff before failed events are tried again.
	Delay *time.Duration
	// Silent says that the consumer was not heard from, as when a lease expires.
	Silent bool
}

// Exception is the outcome of one event, and why.
type Exception struct {
	Outcome Outcome
	Reason  string
}

// DeadLetter is an event that the group gives up on.
type DeadLetter struct {
	Item
	Reason string
}

// Place names an event.
type Place struct {
	Cursor *Cursor
	Offset int64
}

// Settlement is the consequences of a verdict, waiting to be stored.
type Settlement struct {
	Lease *Lease
	// Cursors are those whose progress it changes.
	Cursors []*Cursor
	// Dead are the events to store as dead letters, in the same commit.
	Dead []DeadLetter
	// Processed holds the IDs of the events that are Done, for those that have one.
	Processed []string
	// HeldBack is the first event that the verdict calls Done but that is released
	// instead, because it follows one that is to be tried again.
	HeldBack *Item
}

// shrinkFactor is how much smaller a batch gets each time it fails again.
const shrinkFactor = 4

// Settle pins a lease and works out what a verdict does to its events. Apply or
// Unpin must follow.
func (g *Group) Settle(l *Lease, v Verdict, now time.Time) *Settlement {
	l.pinned = true
	if !v.Silent {
		l.member.lastSeen = now
		for c, gap := range l.told {
			if c.gapOpen && c.gap == gap {
				c.gapOpen, c.dirty = false, true
			}
		}
	}
	s := &Settlement{Lease: l}
	f := failures{group: g, verdict: &v, batch: len(l.slots), now: now, jitter: g.random.Float64()}
	var heldUp *lane // the lane in which an event has to be tried again
	for _, slot := range l.slots {
		if slot.lane == nil {
			continue
		}
		if n := len(s.Cursors); n == 0 || s.Cursors[n-1] != slot.cursor && !slices.Contains(s.Cursors, slot.cursor) {
			s.Cursors = append(s.Cursors, slot.cursor)
		}
		exception, named := v.Except[Place{slot.cursor, slot.offset}]
		outcome, reason := exception.Outcome, cmp.Or(exception.Reason, v.Reason)
		if !named {
			outcome = v.All
		}
		if outcome == Done && slot.lane == heldUp {
			if outcome = Release; s.HeldBack == nil {
				s.HeldBack = new(slot.item())
			}
		}
		slot.finished, slot.after = false, slot.history
		switch outcome {
		case Done:
			if slot.finished = true; slot.id != "" {
				s.Processed = append(s.Processed, slot.id)
			}
		case Fail, Retry:
			slot.after, heldUp = f.record(slot.history, outcome, reason), slot.lane
			slot.finished = g.Config.MaxAttempts > 0 && f.blames(outcome) && slot.after.Strikes >= g.Config.MaxAttempts
		case Reject:
			slot.finished = true
		case Release:
		}
		if slot.finished && outcome != Done {
			s.Dead = append(s.Dead, DeadLetter{slot.item(), reason})
		}
	}
	return s
}

// failures derives the histories of one settlement, so that events which have
// been through the same share one, and are stored as one run.
type failures struct {
	group   *Group
	verdict *Verdict
	batch   int
	now     time.Time
	jitter  float64

	before, after *History
	outcome       Outcome
}

func (f *failures) blames(outcome Outcome) bool { return outcome == Retry || f.batch == 1 }

func (f *failures) record(before *History, outcome Outcome, reason string) *History {
	if f.after != nil && f.before == before && f.outcome == outcome && f.after.Reason == reason {
		return f.after
	}
	h := *cmp.Or(before, &History{SinceMs: f.now.UnixMilli()})
	h.SinceMs = min(h.SinceMs, f.now.UnixMilli()) // the clock may have been set back
	h.Failures++
	h.Reason = reason
	switch {
	case f.blames(outcome):
		h.Strikes++
	case h.Failures > 1: // once may be bad luck
		h.Limit = max(1, f.batch/shrinkFactor)
	}
	if outcome == Fail && f.batch == 1 {
		h.Limit = 1
	}
	delay := f.group.backoff(h.Strikes, f.jitter)
	if f.verdict.Delay != nil {
		delay = *f.verdict.Delay
	}
	if h.DueMs = f.now.Add(delay).UnixMilli(); delay > 0 {
		h.DueMs++ // round up, so that it is never early
	}
	h.schedule(f.now)
	f.before, f.after, f.outcome = before, &h, outcome
	return f.after
}

// backoff doubles with each strike, and adds up to a quarter as jitter.
func (g *Group) backoff(strikes int, jitter float64) time.Duration {
	delay := g.Config.BackoffMin
	for ; strikes > 1 && 0 < delay && delay < g.Config.BackoffMax; strikes-- {
		delay *= 2
	}
	delay = min(delay, g.Config.BackoffMax*4/5)
	return max(g.Config.BackoffMin, delay+time.Duration(float64(delay)*jitter/4))
}

// Unpin follows a settlement that could not be stored. The lease goes on.
func (s *Settlement) Unpin() { s.Lease.pinned = false }

// Apply ends the lease of a settlement. If its progress has not been stored, it
// is left to NeedsStoring; that is safe only if no event was finished.
func (g *Group) Apply(s *Settlement, stored bool) {
	l := s.Lease
	for _, c := range s.Cursors {
		g.drop(c, func(slot *slot) bool { return slot.lease == l && slot.finished })
	}
	g.dropRepeats(s.Processed)
	for _, slot := range l.slots {
		if slot.lane != nil {
			if !stored && slot.history != slot.after {
				slot.cursor.SetStored(false)
			}
			slot.lease, slot.history, slot.after = nil, slot.after, nil
			slot.cursor.leased--
		}
	}
	for _, lane := range l.lanes {
		lane.lease = nil
		g.requeue(lane)
	}
	for _, c := range s.Cursors {
		if !c.removed {
			g.noteGap(c)
		}
	}
	l.member.leases--
	g.leases.Remove(l.element)
}

// dropRepeats finishes the events that were waiting to see these IDs processed.
func (g *Group) dropRepeats(processed []string) {
	if len(processed) == 0 {
		return
	}
	repeats, cursors := map[*slot]bool{}, map[*Cursor]bool{}
	for _, id := range processed {
		for _, s := range g.ids[id] {
			repeats[s], cursors[s.cursor] = s.lease == nil, true
		}
	}
	for _, c := range g.cursors {
		if cursors[c] {
			g.drop(c, func(s *slot) bool { return repeats[s] })
			c.dirty = true
		}
	}
}
