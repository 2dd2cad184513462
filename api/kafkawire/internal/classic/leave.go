package classic

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Leave removes a member. An administrator may name a static one by its instance alone.
func (g *Group) Leave(id Identity, now time.Time) error {
	if _, promised := g.promised[id.MemberID]; promised {
		delete(g.promised, id.MemberID)
		return nil
	}
	if m := g.byInstance(id.InstanceID); m != nil && id.MemberID == "" {
		id = m.Identity
	}
	leaver, err := g.identify(id)
	if err != nil {
		return err
	}
	g.remove(func(m *member) bool { return m == leaver }, now)
	g.finishJoining(now)
	return nil
}

// Abandon withdraws a ticket whose client has gone, so that it keeps no session
// alive and no partitions are assigned to a newcomer that will never take them.
func (g *Group) Abandon(t Ticket, now time.Time) {
	m := g.find(func(m *member) bool { return m.joining == t || m.syncing == t })
	if m == nil {
		return
	}
	m.joining, m.syncing, m.LastSeen = 0, 0, now
	g.remove(func(other *member) bool { return other == m && m.fresh }, now)
	g.finishJoining(now)
}

// Advance does what time alone brings about.
func (g *Group) Advance(now time.Time) {
	maps.DeleteFunc(g.promised, func(_ string, until time.Time) bool { return !until.After(now) })
	g.remove(func(m *member) bool {
		at, ever := m.expires()
		return ever && !at.After(now)
	}, now)
	if g.state != Joining && !g.deadline.IsZero() && !g.deadline.After(now) {
		g.deadline = time.Time{}
		g.remove(func(m *member) bool { return !m.synced }, now)
	}
	g.finishJoining(now)
}

// NextDeadline returns when Advance may next have something to do, or the zero time.
func (g *Group) NextDeadline() time.Time {
	next := g.deadline
	consider := func(t time.Time) {
		if next.IsZero() || t.Before(next) {
			next = t
		}
	}
	for _, until := range g.promised {
		consider(until)
	}
	for _, m := range g.members {
		if at, ever := m.expires(); ever {
			consider(at)
		}
	}
	return next
}

// remove takes members out and, if there were any, has the rest join again.
func (g *Group) remove(gone func(*member) bool, now time.Time) {
	before := len(g.members)
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		if !gone(m) {
			return false
		}
		g.refuse(&m.joining, kerr.UnknownMemberID)
		g.refuse(&m.syncing, kerr.UnknownMemberID)
		return true
	})
	if len(g.members) < before {
		g.rebalance(now)
	}
}
