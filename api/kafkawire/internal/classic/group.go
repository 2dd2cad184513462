// Package classic is Kafka's classic group protocol as a state machine, with no
// goroutine, clock or store. Requests and the time go in, and answers come out of Take.
//
// Members join until all have or time is up. That begins a generation, whose leader
// sends an assignment that each member then collects. The group never reads what is
// assigned, so eager and cooperative rebalancing differ only in the clients.
//
// Every Ticket is answered exactly once, unless it is abandoned.
package classic

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// State is a group's phase, under Kafka's name for it.
type State string

// The states.
const (
	Empty   State = "Empty"
	Joining State = "PreparingRebalance"
	Syncing State = "CompletingRebalance"
	Stable  State = "Stable"
)

// Ticket names a join or a sync that awaits its answer. It is never 0.
type Ticket uint64

// Identity is how a request names a member. Only a static member has an InstanceID.
type Identity struct {
	MemberID   string `json:"member_id"`
	InstanceID string `json:"instance_id,omitempty"`
}

// Protocol is one way of assigning that a member can take part in.
type Protocol struct {
	Name     string `json:"name"`
	Metadata []byte `json:"metadata"`
}

// Member is what a group knows of a client. Its slices are replaced and never modified.
type Member struct {
	Identity
	ClientID         string        `json:"client_id"`
	Host             string        `json:"host"`
	SessionTimeout   time.Duration `json:"session_timeout_ns"`
	RebalanceTimeout time.Duration `json:"rebalance_timeout_ns"`
	// Protocols is in order of preference, and Topics is sorted.
	Protocols  []Protocol `json:"protocols"`
	Topics     []string   `json:"topics,omitempty"`
	Assignment []byte     `json:"assignment"`
	LastSeen   time.Time  `json:"-"`
}

// Metadata returns what the member sent for a protocol.
func (m *Member) Metadata(protocol string) []byte {
	for _, p := range m.Protocols {
		if p.Name == protocol {
			return p.Metadata
		}
	}
	return nil
}

// overheadBytes is about what a member takes beyond its text.
const overheadBytes = 1 << 10

// Bytes is about the memory that the member takes.
func (m *Member) Bytes() int {
	n := overheadBytes + len(m.MemberID) + len(m.InstanceID) + len(m.ClientID) + len(m.Assignment)
	for _, p := range m.Protocols {
		n += len(p.Name) + len(p.Metadata)
	}
	for _, topic := range m.Topics {
		n += len(topic) + 16
	}
	return n
}

type member struct {
	Member
	// joining and syncing are its requests that wait. While one does, its session cannot expire.
	joining, syncing Ticket
	// fresh marks one that has been in no generation, and synced one that has asked for this one's assignment.
	fresh, synced bool
}

func (m *member) expires() (at time.Time, ever bool) {
	return m.LastSeen.Add(m.SessionTimeout), m.joining == 0 && m.syncing == 0
}

// Snapshot is a group at one moment. One that is Stable or Empty can be restored.
type Snapshot struct {
	State        State    `json:"-"`
	Generation   int32    `json:"generation"`
	ProtocolType string   `json:"protocol_type"`
	Protocol     string   `json:"protocol"`
	Leader       string   `json:"leader"`
	Members      []Member `json:"members"`
}

// Answer ends the wait of a Ticket.
type Answer struct {
	Ticket Ticket
	Err    error

	MemberID, ProtocolType, Protocol string
	// Generation and Leader answer a join. Only the leader is given Members.
	Generation int32
	Leader     string
	Members    []Member
	// Assignment answers a sync.
	Assignment []byte
}

// Limits bounds a group.
type Limits struct{ Members, Bytes int }

// Group is one group. It is not safe for concurrent use.
type Group struct {
	limits                         Limits
	state                          State
	generation                     int32
	protocolType, protocol, leader string
	// members is in order of arrival.
	members []*member
	// promised holds the ids that clients were told to join with, and until when they may.
	promised map[string]time.Time
	// deadline is when the members that have not joined, or not synced, are given up.
	deadline time.Time

	answers []Answer
	save    *Snapshot
}

// New returns a group as it was saved, with every session renewed. The zero Snapshot is an empty group.
func New(limits Limits, saved Snapshot, now time.Time) *Group {
	g := &Group{
		limits: limits, state: Empty, promised: map[string]time.Time{},
		generation: saved.Generation, protocolType: saved.ProtocolType, protocol: saved.Protocol, leader: saved.Leader,
	}
	for _, m := range saved.Members {
		m.LastSeen, g.state = now, Stable
		g.members = append(g.members, &member{Member: m, synced: true})
	}
	return g
}

// Take returns the answers that are due and, if not nil, what to store before giving them.
func (g *Group) Take() (save *Snapshot, answers []Answer) {
	save, answers = g.save, g.answers
	g.save, g.answers = nil, nil
	return save, answers
}

// Snapshot describes the group.
func (g *Group) Snapshot() Snapshot {
	s := Snapshot{State: g.state, Generation: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol, Leader: g.leader}
	for _, m := range g.members {
		s.Members = append(s.Members, m.Member)
	}
	return s
}

// Vacant reports that the group has no member and expects none.
func (g *Group) Vacant() bool { return len(g.members)+len(g.promised) == 0 }

// Bytes is about the memory that the group takes.
func (g *Group) Bytes() int {
	n := len(g.promised) * overheadBytes
	for _, m := range g.members {
		n += m.Bytes()
	}
	return n
}

func (g *Group) find(match func(*member) bool) *member {
	if i := slices.IndexFunc(g.members, match); i >= 0 {
		return g.members[i]
	}
	return nil
}

func (g *Group) byID(id string) *member {
	return g.find(func(m *member) bool { return m.MemberID == id })
}

func (g *Group) byInstance(id string) *member {
	return g.find(func(m *member) bool { return id != "" && m.InstanceID == id })
}

// identify finds a request's member. An instance that has been replaced is fenced.
func (g *Group) identify(id Identity) (*member, error) {
	m := g.byID(id.MemberID)
	if id.InstanceID != "" {
		m = g.byInstance(id.InstanceID)
	}
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.MemberID != id.MemberID:
		return nil, kerr.FencedInstanceID
	}
	return m, nil
}

// hear is identify for a request of the present generation, which renews the member's session.
func (g *Group) hear(id Identity, generation int32, now time.Time) (*member, error) {
	m, err := g.identify(id)
	if err != nil {
		return nil, err
	}
	if generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	m.LastSeen = now
	return m, nil
}

// Heartbeat keeps a member in the group, and tells it when to join again. It leaves nothing to Take.
func (g *Group) Heartbeat(id Identity, generation int32, now time.Time) error {
	if _, err := g.hear(id, generation, now); err != nil || g.state != Joining {
		return err
	}
	return kerr.RebalanceInProgress
}

// MayCommit judges a commit of offsets. One that names no member needs an empty group,
// unless it is in a transaction, whose producer is fenced in another way. It leaves nothing to Take.
func (g *Group) MayCommit(id Identity, generation int32, transactional bool, now time.Time) error {
	if generation < 0 && (g.state == Empty || transactional && id == Identity{}) {
		return nil
	}
	if _, err := g.hear(id, generation, now); err != nil || g.state != Syncing || transactional {
		return err
	}
	return kerr.RebalanceInProgress
}

// refuse answers the ticket in a slot, if there is one, and empties the slot.
func (g *Group) refuse(slot *Ticket, err error) {
	if *slot != 0 {
		g.answers, *slot = append(g.answers, Answer{Ticket: *slot, Err: err}), 0
	}
}
