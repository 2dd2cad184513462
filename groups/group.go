package groups

import (
	"container/list"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
	"github.com/eventweir/weir/internal/filter"
	"github.com/eventweir/weir/internal/watch"
)

// group is the shell around one group's machine. Apart from the channels and
// atomics, its fields belong to the goroutine in run.
type group struct {
	*Coordinator
	name    string
	logger  *slog.Logger
	inbox   chan func(*group)
	wake    chan struct{} // from the engine: one of the topics has changed
	results chan *write
	stopped chan struct{}
	// shown is a copy of the settings for other goroutines, or nil if they must ask.
	shown     atomic.Pointer[Settings]
	wakeArmed atomic.Bool // see wakeShortly

	owner  broker.Owner
	exists bool
	record
	filter       *filter.Filter
	filterWarned time.Time
	processed    broker.TopicID // see processedTopicName; zero until it is needed
	// fault, once set, stops the group: what is in memory can no longer be
	// trusted to match the store. The next request loads it afresh.
	fault error

	machine       *machine.Group
	subscriptions []*subscription
	stale         bool // the subscriptions need a refresh
	receipts      receipts

	waiters   list.List // of *waiter, in turn
	finishing []*waiter // those whose wait is over
	readFor   []*waiter // those that have just joined with events read ahead
	returning int       // consumers that have just settled, and will poll again
	revoking  int       // lost leases whose dead letters are being stored

	polled time.Time // when a poll last arrived

	writer writer
	tally  *tally // set once it exists
}

func newGroup(c *Coordinator, name string) *group {
	return &group{
		Coordinator: c, name: name, logger: c.opts.Logger.With("group", name),
		inbox: make(chan func(*group)), wake: make(chan struct{}, 1),
		results: make(chan *write), stopped: make(chan struct{}),
	}
}

// send hands a call to the group's goroutine, unless that has stopped.
func (g *group) send(call func(*group)) {
	select {
	case g.inbox <- call:
	case <-g.stopped:
	}
}

// run serves the group until it turns out not to exist, faults, or is closed.
func (g *group) run() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	select {
	case call := <-g.inbox:
		call(g)
	case <-g.ctx.Done():
	}
	for g.exists && g.fault == nil {
		g.startWrites() // first, so that the disk works while events are fetched
		g.dispatch(g.opts.Clock.Now())
		g.startWrites()
		g.tally.gauge(len(g.receipts.byLease), g.waiters.Len())
		g.sleep(timer)
	}
	g.stop()
}

func (g *group) sleep(timer *time.Timer) {
	// With no poll waiting, neither new events nor time can make a difference.
	var wake <-chan struct{}
	var alarm <-chan time.Time
	if g.waiters.Len() > 0 {
		wake = g.wake
		if deadline := g.machine.NextDeadline(); !deadline.IsZero() {
			timer.Reset(time.Until(deadline))
			alarm = timer.C
		}
	}
	select {
	case call := <-g.inbox:
		call(g)
	case w := <-g.results:
		g.finishWrite(w)
	case <-wake:
		g.stale = true
	case <-alarm:
	case <-g.owner.Lost():
		g.fault = g.errMoved()
	case <-g.ctx.Done():
		g.fault = errClosed
	}
}

func (g *group) errMoved() error {
	return broker.Errorf(broker.CodeNotOwner, "group %q has moved to another owner; retry", g.name)
}

func (g *group) stop() {
	g.shown.Store(nil)
	if g.fault == nil {
		g.fault = broker.Errorf(CodeGroupNotFound, "group %q has been deleted", g.name)
	}
	g.awaitWrites()
	for g.waiters.Len() > 0 {
		g.answer(g.waiters.Front().Value.(*waiter), Delivery{}, g.fault)
	}
	g.unsubscribe()
	g.closeTally()
	if g.owner != nil {
		g.owner.Release()
	}
}

// load takes ownership of the group and reads its settings, the first time.
func (g *group) load() error {
	if g.owner != nil {
		return nil
	}
	owner, err := g.engine.Own(g.ctx, broker.GroupName(g.name))
	if err != nil {
		return err
	}
	g.owner = owner
	found, err := g.engine.State(g.ctx, g.settingsKey())
	if err != nil || len(found) == 0 {
		return err
	}
	if g.record, err = decodeRecord(found[0]); err != nil {
		return err
	}
	if g.filter, err = g.settings.compileFilter(); err != nil {
		return err
	}
	g.exists = true
	g.shown.Store(new(g.settings.resolved(g.name)))
	if g.reset(); g.settings.Push.URL != "" { // a last write of unknown outcome may have changed that
		watch.Notify(g.changed)
	}
	return nil
}

// reset starts again from what is stored, which voids every lease. No write may
// be under way.
func (g *group) reset() {
	g.unsubscribe()
	g.openTally()
	g.machine = machine.New(g.settings.machineConfig(), rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
	g.receipts.voidAll()
	g.processed = broker.TopicID{}
	for e := g.waiters.Front(); e != nil; e = e.Next() {
		if w := e.Value.(*waiter); !w.superseded {
			g.machine.Arrive(w.Consumer, g.leaseFor(w), g.opts.Clock.Now())
		}
	}
	g.subscribe()
}

// commit stores a change from the group's own goroutine, under its ownership.
func (g *group) commit(c broker.Commit) error {
	c.Owner = g.owner
	_, err := g.engine.Commit(context.WithoutCancel(g.ctx), c)
	return g.noteFault(err, c.Txn)
}

// noteFault stops the group if a commit's failure calls for that, and returns the
// failure as its caller should see it.
func (g *group) noteFault(err error, txn broker.TxnID) error {
	switch code := broker.CodeOf(err); {
	case code == broker.CodeOutcomeUnknown && g.fault == nil:
		g.fault = broker.Errorf(broker.CodeUnavailable, "group %q must be loaded again after a failed write; retry", g.name)
	case code == broker.CodeFenced && txn == 0: // a transaction is also fenced by its producer's next
		g.fault = g.errMoved()
		return g.fault
	}
	return err
}
