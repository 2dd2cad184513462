package machine

import (
	"cmp"
	"slices"
	"time"
)

// How long a member that holds no lease, and anonymous workers, keep their share
// between polls, if their leases are no shorter.
const memberPatience, anonymousPatience = 15 * time.Second, time.Second

// member is a named consumer or, under the empty name, all the anonymous ones.
type member struct {
	name     string
	lastSeen time.Time
	patience time.Duration
	waiting  int // polls
	leases   int
	owned    int // scratch for rebalance
}

func (m *member) idle() bool { return m.waiting == 0 && m.leases == 0 }

// dueBack is when the member loses its share, if it is idle until then.
func (m *member) dueBack() time.Time { return m.lastSeen.Add(m.patience) }

func (g *Group) findMember(name string) (int, bool) {
	return slices.BinarySearchFunc(g.members, name, func(m *member, name string) int { return cmp.Compare(m.name, name) })
}

func (g *Group) member(name string) *member {
	i, found := g.findMember(name)
	if !found {
		g.members, g.unbalanced = slices.Insert(g.members, i, &member{name: name}), true
	}
	return g.members[i]
}

// Admits reports whether a consumer can poll without exceeding a number of members.
func (g *Group) Admits(consumer string, maxMembers int) bool {
	_, known := g.findMember(consumer)
	named := len(g.members)
	if _, anonymous := g.findMember(""); anonymous {
		named--
	}
	return consumer == "" || known || named < maxMembers
}

// Arrive records that a consumer's poll has begun.
func (g *Group) Arrive(consumer string, lease time.Duration, now time.Time) {
	m := g.member(consumer)
	if m.patience = min(lease, memberPatience); consumer == "" {
		m.patience = min(lease, anonymousPatience)
	}
	m.lastSeen = now
	m.waiting++
}

// Depart records that a consumer's poll has ended.
func (g *Group) Depart(consumer string, now time.Time) {
	m := g.member(consumer)
	m.lastSeen = now
	m.waiting--
}

// InUse reports whether a lease is running or a consumer is expected back.
func (g *Group) InUse(now time.Time) bool {
	return g.HasRunningLease(now) || slices.ContainsFunc(g.members, func(m *member) bool { return m.dueBack().After(now) })
}

func (g *Group) dropSilent(now time.Time) {
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		silent := m.idle() && !m.dueBack().After(now)
		g.unbalanced = g.unbalanced || silent
		return silent
	})
}

// rebalance shares the partitions evenly, moving as few as it can. A move takes
// effect when the partition's lease ends, since until then its lane is held.
func (g *Group) rebalance() {
	g.unbalanced = false
	if g.Config.Order != ByPartition {
		return
	}
	cursors := slices.DeleteFunc(slices.Clone(g.cursors), func(c *Cursor) bool { return c.Redrive })
	quota := make(map[*member]int, len(g.members))
	for _, m := range g.members {
		m.owned = 0
	}
	for _, c := range cursors {
		if c.owner != nil {
			c.owner.owned++
		}
	}
	// The odd partitions go to those who have the most already, and to anonymous
	// workers last, who have nothing to gain from keeping theirs.
	byClaim := slices.Clone(g.members)
	slices.SortStableFunc(byClaim, func(a, b *member) int { return cmp.Compare(b.claim(), a.claim()) })
	for i, m := range byClaim {
		if quota[m] = len(cursors) / len(byClaim); i < len(cursors)%len(byClaim) {
			quota[m]++
		}
	}

	// Members keep their leased partitions first, so that what moves is free now.
	var moving []*Cursor
	for _, leased := range []bool{true, false} {
		for _, c := range cursors {
			if (c.leased > 0) != leased {
				continue
			}
			if quota[c.owner] > 0 {
				quota[c.owner]--
			} else {
				c.owner, moving = nil, append(moving, c)
			}
		}
	}
	for _, m := range byClaim {
		for _, c := range moving[:quota[m]] {
			c.owner = m
		}
		moving = moving[quota[m]:]
	}
}

func (m *member) claim() int {
	if m.name == "" {
		return -1
	}
	return m.owned
}
