package classic

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Join asks for a place in the next generation.
type Join struct {
	// Member has no MemberID if the client is new, and is then given NewID.
	Member
	NewID        string
	ProtocolType string
	// PromiseID has a new dynamic member come back with its id before it counts,
	// so that a client that retries does not join many times over.
	PromiseID bool
}

// Join takes a JoinGroup.
func (g *Group) Join(t Ticket, j Join, now time.Time) {
	if err := g.join(t, j, now); err != nil {
		g.refuse(&t, err)
	}
	g.finishJoining(now)
}

func (g *Group) join(t Ticket, j Join, now time.Time) (err error) {
	var m *member
	_, promised := g.promised[j.MemberID]
	switch {
	case j.MemberID == "":
		m = g.byInstance(j.InstanceID)
	case promised && j.InstanceID == "":
	default:
		if m, err = g.identify(j.Identity); err != nil {
			return err
		}
	}
	if err := g.admits(j, m, promised); err != nil {
		return err
	}
	g.protocolType, j.LastSeen = j.ProtocolType, now

	switch {
	case m != nil:
		g.rejoin(t, m, j, now)
	case j.Identity == Identity{} && j.PromiseID:
		g.promised[j.NewID] = now.Add(j.SessionTimeout)
		g.answers = append(g.answers, Answer{Ticket: t, Err: kerr.MemberIDRequired, MemberID: j.NewID})
	default:
		if delete(g.promised, j.MemberID); j.MemberID == "" {
			j.MemberID = j.NewID
		}
		g.members = append(g.members, &member{Member: j.Member, joining: t, fresh: true})
		g.rebalance(now)
	}
	return nil
}

// admits checks a join against the limits and the other members. It replaces old, if that is not nil.
func (g *Group) admits(j Join, old *member, promised bool) error {
	size := g.Bytes() + j.Bytes()
	if old != nil {
		size -= old.Bytes()
	}
	if size > g.limits.Bytes || old == nil && !promised && len(g.members)+len(g.promised) >= g.limits.Members {
		return kerr.GroupMaxSizeReached
	}
	common := slices.ContainsFunc(j.Protocols, func(p Protocol) bool { return g.allSupport(p.Name, old) })
	if !common || j.ProtocolType == "" || len(g.members) > 0 && j.ProtocolType != g.protocolType {
		return kerr.InconsistentGroupProtocol
	}
	return nil
}

func (g *Group) allSupport(protocol string, except *member) bool {
	return g.find(func(m *member) bool {
		return m != except && !slices.ContainsFunc(m.Protocols, func(p Protocol) bool { return p.Name == protocol })
	}) == nil
}

// rejoin takes the join of a member, or of a static member's new process.
func (g *Group) rejoin(t Ticket, m *member, j Join, now time.Time) {
	before, leader := m.Member, g.leader
	restarted := j.MemberID == ""
	if j.Identity, j.Assignment = m.Identity, m.Assignment; restarted {
		g.refuse(&m.joining, kerr.FencedInstanceID)
		g.refuse(&m.syncing, kerr.FencedInstanceID)
		if j.MemberID = j.NewID; leader == m.MemberID {
			g.leader = j.NewID
		}
	}
	m.Member = j.Member
	unchanged := slices.EqualFunc(before.Protocols, j.Protocols, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
	switch {
	case restarted && g.state == Stable && g.vote() == g.protocol && slices.Equal(before.Topics, j.Topics):
		// It keeps its assignment. Were it told that it leads, it would make one that nobody collects.
		g.save = new(g.Snapshot())
		g.welcome(t, m, leader)
	case !restarted && unchanged && (g.state == Syncing || g.state == Stable && m.MemberID != leader):
		g.welcome(t, m, leader) // it missed its answer
	default:
		g.refuse(&m.joining, kerr.RebalanceInProgress)
		m.joining = t
		g.rebalance(now)
	}
}

// rebalance has every member join again.
func (g *Group) rebalance(now time.Time) {
	if g.state == Joining {
		return
	}
	for _, m := range g.members {
		if m.syncing != 0 {
			m.LastSeen = now
		}
		g.refuse(&m.syncing, kerr.RebalanceInProgress)
	}
	g.state, g.deadline = Joining, now.Add(g.rebalanceTimeout())
}

func (g *Group) rebalanceTimeout() (longest time.Duration) {
	for _, m := range g.members {
		longest = max(longest, m.RebalanceTimeout)
	}
	return longest
}

// finishJoining begins the next generation, if all have joined or time is up.
// A static member that is late stays in it, until its session expires.
func (g *Group) finishJoining(now time.Time) {
	late := func(m *member) bool { return m.joining == 0 }
	if g.state != Joining || g.find(late) != nil && now.Before(g.deadline) {
		return
	}
	g.remove(func(m *member) bool { return late(m) && m.InstanceID == "" }, now)
	if len(g.members) == 0 {
		g.generation++
		g.state, g.protocolType, g.protocol, g.leader, g.deadline = Empty, "", "", "", time.Time{}
		g.save = new(g.Snapshot())
		return
	}
	g.deadline = now.Add(g.rebalanceTimeout())
	leader := g.byID(g.leader)
	if leader == nil || late(leader) {
		if leader = g.find(func(m *member) bool { return !late(m) }); leader == nil {
			return
		}
	}
	g.generation++
	g.state, g.protocol, g.leader = Syncing, g.vote(), leader.MemberID
	for _, m := range g.members {
		if m.fresh, m.synced, m.Assignment = false, false, nil; !late(m) {
			g.welcome(m.joining, m, g.leader)
			m.joining, m.LastSeen = 0, now
		}
	}
}

// vote returns, of the protocols that all support, the one that most prefer.
func (g *Group) vote() (winner string) {
	votes := map[string]int{}
	for _, p := range g.members[0].Protocols {
		if g.allSupport(p.Name, nil) {
			votes[p.Name] = 0
		}
	}
	most := 0
	for _, m := range g.members {
		for _, p := range m.Protocols {
			if n, common := votes[p.Name]; common {
				if votes[p.Name]++; n >= most {
					winner, most = p.Name, n+1
				}
				break
			}
		}
	}
	return winner
}

func (g *Group) welcome(t Ticket, m *member, leader string) {
	a := Answer{Ticket: t, MemberID: m.MemberID, ProtocolType: g.protocolType, Protocol: g.protocol, Generation: g.generation, Leader: leader}
	if m.MemberID == leader {
		a.Members = g.Snapshot().Members
	}
	g.answers = append(g.answers, a)
}
