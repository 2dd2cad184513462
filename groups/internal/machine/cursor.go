package machine

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/eventweir/weir/broker"
)

// Source is a partition that a group reads.
type Source struct {
	ID    broker.Partition
	Topic string
	// Redrive marks one of dead letters. It is assigned to no member.
	Redrive bool
}

// Trouble is a failure to read. The other partitions go on meanwhile.
type Trouble struct {
	Err            error
	Offset         int64
	Since, RetryAt time.Time
}

// Cursor is a group's place in one partition. Every offset below scanned is
// finished unless it has a slot.
type Cursor struct {
	Source
	// Trouble is why the partition could not be read, the last time it was tried.
	Trouble *Trouble

	bounds  broker.Bounds
	lost    []broker.Range // to damage, in order
	scanned int64
	slots   []*slot // by offset
	saved   []Run   // what is known of the offsets from scanned on
	leased  int     // slots
	lane    *lane   // in partition order, while it has slots
	owner   *member
	// tentative says that some of its slots may be.
	tentative bool

	gap     broker.Range
	gapOpen bool
	gapNew  bool // see TakeNewGap
	// dirty says that progress was made which no settlement will store, and
	// urgent that it should not wait for the next one.
	dirty, urgent bool
	removed       bool
}

// slot is an event that has been read and is not finished.
type slot struct {
	cursor  *Cursor
	lane    *lane
	lease   *Lease
	history *History
	offset  int64
	id      string
	size    int
	// tentative marks an event that only read_uncommitted may see so far.
	tentative bool

	// What the settlement of its lease makes of it.
	finished bool
	after    *History
}

// Arrival is what the machine needs to know of an event.
type Arrival struct {
	Offset int64
	Size   int
	// Key is a hash of the event's topic and key, or 0 if it has no key.
	Key uint64
	// Home, if set, is the partition in whose order the event belongs.
	Home *Cursor
	// ID, if set, makes the event wait for any earlier one with the same ID, and
	// finishes it if that one is Done.
	ID        string
	Tentative bool
}

// Add starts reading a partition.
func (g *Group) Add(source Source, p Progress) *Cursor {
	c := &Cursor{Source: source, gap: p.Gap, gapOpen: p.GapOpen, saved: slices.Clone(p.Runs)}
	c.scanTo(p.Committed)
	g.cursors, g.unbalanced = append(g.cursors, c), true
	return c
}

// Remove stops reading the partitions that match. Their events leave their leases.
func (g *Group) Remove(match func(*Cursor) bool) {
	g.cursors = slices.DeleteFunc(g.cursors, func(c *Cursor) bool {
		if c.removed = match(c); c.removed {
			g.drop(c, func(*slot) bool { return true })
			g.unbalanced = true
		}
		return c.removed
	})
}

// Cursors returns the group's cursors. The caller must not change the slice.
func (g *Group) Cursors() []*Cursor { return g.cursors }

// SetBounds tells the machine what a partition now holds.
func (g *Group) SetBounds(c *Cursor, b broker.Bounds) {
	c.bounds = b
	g.noteGap(c)
}

// SetLost tells the machine which offsets of a partition were given up to
// damage. Each range becomes a gap when the group's reading reaches it.
func (c *Cursor) SetLost(lost []broker.Range) { c.lost = lost }

// noteGap gives up the events that retention has removed. Those under a lease
// may still be acknowledged, so they are given up only if it fails.
func (g *Group) noteGap(c *Cursor) {
	start, from := c.bounds.Start, c.scanned
	for _, s := range c.slots {
		if s.offset >= start || s.lease == nil {
			from = s.offset
			break
		}
	}
	if from >= start {
		return
	}
	g.drop(c, func(s *slot) bool { return s.offset < start && s.lease == nil })
	c.scanTo(start)
	c.openGap(broker.Range{From: from, To: start})
}

func (c *Cursor) openGap(r broker.Range) {
	if c.gapOpen || c.gap.To > 0 && c.gap.To >= r.From && c.gap.From <= r.To { // one range must cover all that is untold
		r = broker.Range{From: min(r.From, c.gap.From), To: max(r.To, c.gap.To)}
	}
	c.gap, c.gapOpen, c.gapNew = r, true, true
	c.dirty, c.urgent = true, true
}

// readTo is scanTo for offsets that a read has passed over. Those of them that
// were lost, unless the group had finished them, are a gap.
func (c *Cursor) readTo(offset int64) {
	i := sort.Search(len(c.lost), func(i int) bool { return c.lost[i].To > c.scanned })
	for ; i < len(c.lost) && c.lost[i].From < offset; i++ {
		lost := c.lost[i]
		if c.scanTo(lost.From); c.scanned < lost.To {
			c.openGap(broker.Range{From: c.scanned, To: lost.To})
			c.scanTo(lost.To)
		}
	}
	c.scanTo(offset)
}

// Admit takes the events that a read returned, less those that the group does
// not want, and the offset at which the read stopped.
func (g *Group) Admit(read Read, arrivals []Arrival, next int64) {
	c := read.Cursor
	had, from := len(c.slots), c.scanned
	g.turn, c.Trouble = read.place+1, nil
	c.slots = slices.Grow(c.slots, len(arrivals))
	var block []slot
	for i, a := range arrivals {
		if a.Offset >= c.bounds.End {
			break
		}
		if c.readTo(a.Offset); a.Offset < c.scanned {
			continue // finished before a restart
		}
		if len(block) == 0 {
			block = make([]slot, min(len(arrivals)-i, g.slotsPerBlock()))
		}
		s := &block[0]
		*s, block = slot{cursor: c, offset: a.Offset, id: a.ID, size: a.Size, tentative: a.Tentative}, block[1:]
		if len(c.saved) > 0 && c.saved[0].From <= a.Offset {
			s.history = c.saved[0].History
		}
		if s.id != "" {
			g.ids[s.id] = append(g.ids[s.id], s)
		}
		c.slots, c.tentative = append(c.slots, s), c.tentative || s.tentative
		g.slots++
		g.enqueue(s, cmp.Or(a.Home, c), a.Key)
	}
	c.readTo(min(next, c.bounds.End))
	c.dirty = c.dirty || c.scanned-from > int64(len(c.slots)-had)
}

// slotsPerBlock is how many slots share an allocation. Unless they end in order,
// one that lingers would keep its neighbours' memory.
func (g *Group) slotsPerBlock() int {
	if g.Config.Order == ByPartition {
		return 256
	}
	return 1
}

// Defer records that a read failed, and puts the next try off.
func (read Read) Defer(err error, now time.Time) {
	const pause = time.Second
	c := read.Cursor
	if c.Trouble == nil {
		c.Trouble = &Trouble{Since: now}
	}
	c.Trouble.Err, c.Trouble.Offset, c.Trouble.RetryAt = err, read.From, now.Add(pause)
}

// scanTo advances scanned to an offset, and on over what is already finished.
func (c *Cursor) scanTo(offset int64) {
	c.scanned = max(c.scanned, offset)
	for ; len(c.saved) > 0 && c.saved[0].From <= c.scanned; c.saved = c.saved[1:] {
		run := &c.saved[0]
		if run.History != nil && run.To > c.scanned {
			run.From = c.scanned
			return
		}
		c.scanned = max(c.scanned, run.To)
	}
}

// Forget finishes an event that compaction removed after it was admitted.
func (g *Group) Forget(c *Cursor, offset int64) {
	g.drop(c, func(s *slot) bool { return s.offset == offset && s.lease == nil })
	c.dirty = true
}

// rewind forgets what was read of a partition that has no leases, to read it again.
func (g *Group) rewind(c *Cursor) {
	p := c.Progress()
	g.drop(c, func(*slot) bool { return true })
	c.scanned, c.saved = p.Committed, p.Runs
}

// drop removes the slots that match from their cursor and their lanes.
func (g *Group) drop(c *Cursor, match func(*slot) bool) {
	var lanes []*lane
	c.slots = slices.DeleteFunc(c.slots, func(s *slot) bool {
		if !match(s) {
			return false
		}
		if !s.lane.shrunk {
			s.lane.shrunk, lanes = true, append(lanes, s.lane)
		}
		if s.lease != nil {
			c.leased--
		}
		if twins := g.ids[s.id]; len(twins) > 1 {
			g.ids[s.id] = slices.DeleteFunc(twins, func(twin *slot) bool { return twin == s })
		} else {
			delete(g.ids, s.id)
		}
		g.slots--
		s.lane, s.lease = nil, nil // or else shared blocks would chain each lease to the one before
		return true
	})
	for _, l := range lanes {
		l.slots, l.shrunk = slices.DeleteFunc(l.slots, func(s *slot) bool { return s.lane == nil }), false
		g.requeue(l)
	}
}

// Progress returns what to store for the partition if the given settlements,
// and no others, take effect.
func (c *Cursor) Progress(with ...*Settlement) Progress {
	for _, s := range with {
		s.Lease.counted = true
	}
	var runs []Run
	committed, at := int64(-1), int64(0)
	for _, s := range c.slots {
		history := s.history
		if s.lease != nil && s.lease.counted {
			if history = s.after; s.finished {
				continue
			}
		}
		if committed < 0 {
			committed, at = s.offset, s.offset
		}
		runs = appendRun(runs, Run{Range: broker.Range{From: at, To: s.offset}})
		if at = s.offset + 1; history != nil {
			runs = appendRun(runs, Run{broker.Range{From: s.offset, To: at}, history})
		}
	}
	if committed < 0 {
		committed, at = c.scanned, c.scanned
	}
	runs = appendRun(runs, Run{Range: broker.Range{From: at, To: c.scanned}})
	for _, run := range c.saved {
		runs = appendRun(runs, run)
	}
	for _, s := range with {
		s.Lease.counted = false
	}
	return Progress{Committed: committed, Runs: runs, Gap: c.gap, GapOpen: c.gapOpen}
}

// NeedsStoring reports progress that would otherwise stay in memory.
func (c *Cursor) NeedsStoring() bool { return c.dirty && (c.urgent || c.leased == 0) }

// SetStored records that the cursor's progress is being stored or, with false,
// that this failed.
func (c *Cursor) SetStored(stored bool) { c.dirty, c.urgent = !stored, !stored }

// Bounds returns what the partition was last known to hold.
func (c *Cursor) Bounds() broker.Bounds { return c.bounds }

// Removed reports whether the group has stopped reading the partition.
func (c *Cursor) Removed() bool { return c.removed }

// OpenGap returns the gap that every poll is to be told of, if there is one.
func (c *Cursor) OpenGap() (broker.Range, bool) { return c.gap, c.gapOpen }

// TakeNewGap returns the gap once after each time that it grows.
func (c *Cursor) TakeNewGap() (broker.Range, bool) {
	isNew := c.gapNew
	c.gapNew = false
	return c.gap, isNew
}

// unread is how many offsets are there to be read.
func (c *Cursor) unread(isolation broker.Isolation) int64 {
	return max(0, c.bounds.Limit(isolation)-c.scanned)
}
