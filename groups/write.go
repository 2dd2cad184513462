package groups

import (
	"context"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

const (
	// maxSharedAppends is the size at which a write takes no more settlements.
	maxSharedAppends = 10_000
	// retryPause is the time between tries of a write that nobody is waiting for.
	retryPause = time.Second
)

// writer stores a group's progress without holding its goroutine up.
//
// Each write carries the whole progress of its partitions, so a partition is in
// at most one write at a time; otherwise an older one could land last, or one
// could carry an acknowledgement whose own commit fails. Settlements that queue
// up behind a write share the next.
type writer struct {
	queue      []*pending
	busy       map[*machine.Cursor]bool
	inFlight   int
	pauseUntil time.Time
}

// pending is a settlement on its way to the store.
type pending struct {
	holding    *holding
	settlement *machine.Settlement
	ending     ending
	with       broker.Commit
	alone      bool // it must not share a write
	done       func([]broker.Placement, error)
}

// write is one commit to the engine.
type write struct {
	pendings []*pending
	cursors  []*machine.Cursor
	appends  int
	txn      broker.TxnID

	placements []broker.Placement
	err        error
}

func (g *group) enqueue(p *pending) { g.writer.queue = append(g.writer.queue, p) }

// startWrites starts every write that need not wait for another.
func (g *group) startWrites() {
	wr := &g.writer
	if wr.busy == nil {
		wr.busy = map[*machine.Cursor]bool{}
	}
	shared := &write{}
	var waiting []*pending
	var reserved []*machine.Cursor // for those waiting, lest later ones keep them out
	for _, p := range wr.queue {
		w := shared
		if p.alone {
			w = &write{}
		}
		blocked := slices.ContainsFunc(p.settlement.Cursors, func(c *machine.Cursor) bool {
			return wr.busy[c] && !slices.Contains(w.cursors, c) || slices.Contains(reserved, c)
		})
		if blocked || w.appends >= maxSharedAppends {
			waiting = append(waiting, p)
			reserved = appendMissing(reserved, p.settlement.Cursors)
			continue
		}
		w.pendings, w.appends = append(w.pendings, p), w.appends+len(p.with.Appends)
		wr.claim(w, p.settlement.Cursors...)
		if p.alone {
			g.startWrite(w)
		}
	}
	wr.queue = waiting

	if g.fault == nil && !g.kafka && time.Now().After(wr.pauseUntil) {
		for _, c := range g.machine.Cursors() {
			g.reportGap(c)
			if c.NeedsStoring() && !slices.Contains(reserved, c) {
				wr.claim(shared, c)
			}
		}
	}
	if len(shared.pendings)+len(shared.cursors) > 0 {
		g.startWrite(shared)
	}
}

// reportGap logs and counts a gap, once each time that it grows.
func (g *group) reportGap(c *machine.Cursor) {
	if lost, isNew := c.TakeNewGap(); isNew {
		g.tally.gaps.Add(1)
		g.logger.Warn("retention or a repair removed events that the group had not acknowledged",
			"topic", c.Topic, "partition", c.ID.Index, "from", lost.From, "to", lost.To)
	}
}

func appendMissing(set, more []*machine.Cursor) []*machine.Cursor {
	for _, c := range more {
		if !slices.Contains(set, c) {
			set = append(set, c)
		}
	}
	return set
}

func (wr *writer) claim(w *write, cursors ...*machine.Cursor) {
	for _, c := range cursors {
		if !wr.busy[c] {
			wr.busy[c], w.cursors = true, append(w.cursors, c)
		}
	}
}

func (g *group) startWrite(w *write) {
	commit := broker.Commit{Owner: g.owner}
	settlements := make([]*machine.Settlement, len(w.pendings))
	for i, p := range w.pendings {
		settlements[i] = p.settlement
		commit.Appends = append(commit.Appends, p.with.Appends...)
		commit.Offsets = append(commit.Offsets, p.with.Offsets...)
		commit.State = append(commit.State, p.with.State...)
		commit.Txn, commit.End = p.with.Txn, p.with.End // one in a transaction is alone
	}
	for _, s := range settlements {
		commit.Appends = append(commit.Appends, g.processedAppends(s)...)
	}
	for _, c := range w.cursors {
		if !c.Removed() {
			g.putProgress(&commit, c.ID, c.Progress(settlements...))
			c.SetStored(true)
		}
	}
	g.writer.inFlight++
	w.txn = commit.Txn
	u := undertaker{engine: g.engine, group: g.name, topic: g.settings.deadLetter(g.name)}
	go func() { // awaitWrites owns it
		ctx := context.WithoutCancel(g.ctx)
		var dead []broker.Append
		if dead, w.err = u.appends(ctx, settlements); w.err == nil {
			commit.Appends = append(commit.Appends, dead...)
			w.placements, w.err = g.engine.Commit(ctx, commit)
		}
		g.results <- w
	}()
}

func (g *group) finishWrite(w *write) {
	wr := &g.writer
	wr.inFlight--
	for _, c := range w.cursors {
		if delete(wr.busy, c); w.err != nil {
			c.SetStored(false)
		}
	}
	w.err = g.noteFault(w.err, w.txn)
	if w.err != nil && len(w.pendings) == 0 {
		g.logger.Warn("could not store the group's progress; it will be tried again", "error", w.err)
		wr.pauseUntil = time.Now().Add(retryPause)
	}
	if w.err != nil && g.fault == nil && len(w.pendings) > 1 { // find out whose fault it was
		for _, p := range w.pendings {
			p.alone = true
		}
		wr.queue = append(w.pendings, wr.queue...)
		return
	}
	for _, p := range w.pendings {
		var placements []broker.Placement
		if w.err == nil {
			placements, w.placements = w.placements[:len(p.with.Appends)], w.placements[len(p.with.Appends):]
		}
		g.finish(p, placements, w.err)
	}
}

func (g *group) finish(p *pending, placements []broker.Placement, err error) {
	h := p.holding
	if err != nil {
		p.settlement.Unpin()
	} else {
		g.tally.dead.Add(int64(len(p.settlement.Dead)))
		g.machine.Apply(p.settlement, true)
		g.receipts.remove(h)
		g.settled.add(h.receipt, p.ending)
		g.returning++
	}
	p.done(placements, err)
	parked := h.parked
	h.parked = nil
	for _, call := range parked {
		call()
	}
}

// awaitWrites returns once every settlement that was accepted has ended.
func (g *group) awaitWrites() {
	for wr := &g.writer; len(wr.queue) > 0 || wr.inFlight > 0; {
		if g.fault == nil {
			g.startWrites()
		}
		for g.fault != nil && len(wr.queue) > 0 {
			p := wr.queue[0]
			wr.queue = wr.queue[1:]
			g.finish(p, nil, g.fault)
		}
		if wr.inFlight > 0 {
			g.finishWrite(<-g.results)
		}
	}
}
