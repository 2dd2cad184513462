package classic

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Sync asks for a member's assignment.
type Sync struct {
	Identity
	Generation int32
	// ProtocolType and Protocol are checked unless they are empty.
	ProtocolType, Protocol string
	// Assignments, by member id, counts only if it comes from the leader.
	Assignments map[string][]byte
}

// Sync takes a SyncGroup.
func (g *Group) Sync(t Ticket, s Sync, now time.Time) {
	m, err := g.hear(s.Identity, s.Generation, now)
	switch {
	case err != nil:
	case s.ProtocolType != "" && s.ProtocolType != g.protocolType, s.Protocol != "" && s.Protocol != g.protocol:
		err = kerr.InconsistentGroupProtocol
	case g.state == Joining:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		g.refuse(&t, err)
		return
	}
	g.refuse(&m.syncing, kerr.RebalanceInProgress)
	m.syncing, m.synced = t, true
	if g.state == Syncing && m.MemberID == g.leader {
		for _, m := range g.members {
			m.Assignment = s.Assignments[m.MemberID]
		}
		g.state = Stable
		g.save = new(g.Snapshot())
	}
	if g.state != Stable {
		return
	}
	for _, m := range g.members {
		if m.syncing != 0 {
			g.answers = append(g.answers, Answer{
				Ticket: m.syncing, MemberID: m.MemberID, ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.Assignment,
			})
			m.syncing, m.LastSeen = 0, now
		}
	}
}
