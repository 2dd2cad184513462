// Package machine decides what a consumer group delivers to whom. It does no
// I/O and reads no clock: events, verdicts and the time go in, and leases and
// the progress to store come out.
//
// Each event that has been read and is not finished has a slot. Slots queue in
// lanes, and a lease holds its lanes exclusively. The order only decides what a
// lane is: a partition, a key, or a single event. Lanes that can be delivered
// wait in one queue, and go to its back when a lease ends, so none starves.
//
// A lease ends in two steps. Settle pins it and works out the consequences;
// once they are stored, Apply lets them take effect. In between nothing can
// expire it or take it over.
package machine

import (
	"container/list"
	"math/rand/v2"
	"time"
)

// Order says what a lane is.
type Order uint8

// The orders.
const (
	ByPartition Order = iota
	ByKey
	Unordered
)

// Config is the settings that the machine acts on.
type Config struct {
	Order                  Order
	BackoffMin, BackoffMax time.Duration
	// MaxAttempts is how often an event may fail on its own account before it
	// is a dead letter; 0 is no limit.
	MaxAttempts int
	// LookAhead bounds the unfinished events of one partition.
	LookAhead int
}

// Group is the state of one consumer group. It is not safe for concurrent use.
type Group struct {
	// Config may be changed between calls, except for its Order.
	Config Config
	random *rand.Rand
	now    time.Time // as of Advance

	cursors []*Cursor
	turn    int // the cursor that is read first next time
	slots   int
	ids     map[string][]*slot // the slots that have each ID; only the first may be delivered

	keyed   map[laneKey]*lane
	lanes   int
	ready   list.List // of *lane
	delayed laneHeap
	ticket  uint64 // keeps lanes that come due together in order

	leases     list.List // of *Lease, oldest first
	members    []*member
	unbalanced bool
}

// New returns a group with no partitions. Random supplies the jitter of backoff.
func New(config Config, random *rand.Rand) *Group {
	return &Group{Config: config, random: random, keyed: map[laneKey]*lane{}, ids: map[string][]*slot{}}
}

// Advance lets time pass: backoffs end and silent members leave. Leases do not
// expire by themselves; see Expired.
func (g *Group) Advance(now time.Time) {
	g.now = now
	g.releaseDue(now)
	g.dropSilent(now)
	if g.unbalanced {
		g.rebalance()
	}
}

// NextDeadline returns when time alone could next change what a waiting poll
// gets, or the zero time if it cannot.
func (g *Group) NextDeadline() time.Time {
	var next time.Time
	consider := func(t time.Time) {
		if next.IsZero() || t.Before(next) {
			next = t
		}
	}
	if len(g.delayed) > 0 {
		consider(g.delayed[0].due)
	}
	for l := range g.Leases() {
		if !l.pinned {
			consider(l.Expires)
		}
	}
	for _, m := range g.members {
		if m.idle() {
			consider(m.dueBack())
		}
	}
	for _, c := range g.cursors {
		if g.deferred(c) {
			consider(c.Trouble.RetryAt)
		}
	}
	return next
}
