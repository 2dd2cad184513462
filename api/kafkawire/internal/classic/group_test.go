package classic

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const session, rebalanceTime = 10 * time.Second, time.Minute

// story drives a group and tells what its members hear. A member is named by its
// id, which for a static one is its instance, a dot and a number.
type story struct {
	*testing.T
	*Group
	now   time.Time
	asked []string // who holds each ticket, from 1
	saved Snapshot
}

func newStory(t *testing.T) *story {
	now := time.Unix(1, 0)
	return &story{T: t, Group: New(Limits{Members: 3, Bytes: 1 << 20}, Snapshot{}, now), now: now}
}

func identityOf(name string) Identity {
	if instance, _, static := strings.Cut(name, "."); static {
		return Identity{MemberID: name, InstanceID: instance}
	}
	return Identity{MemberID: name}
}

func (s *story) ticket(name string) Ticket {
	s.asked = append(s.asked, name)
	return Ticket(len(s.asked))
}

func joinOf(name string, protocols ...string) Join {
	j := Join{NewID: name, ProtocolType: "consumer", Member: Member{Identity: identityOf(name), SessionTimeout: session, RebalanceTimeout: rebalanceTime}}
	for _, p := range strings.Fields(cmp.Or(strings.Join(protocols, " "), "range")) {
		name, metadata, _ := strings.Cut(p, ":")
		j.Protocols = append(j.Protocols, Protocol{name, []byte(metadata)})
	}
	return j
}

func (s *story) arrive(name string, protocols ...string) {
	j := joinOf(name, protocols...)
	j.MemberID = ""
	s.Join(s.ticket(name), j, s.now)
}

func (s *story) rejoin(name string, protocols ...string) {
	s.Join(s.ticket(name), joinOf(name, protocols...), s.now)
}

// sync offers to assign each member its own name in capitals.
func (s *story) sync(name string) {
	assignments := map[string][]byte{}
	for _, m := range s.members {
		assignments[m.MemberID] = []byte(strings.ToUpper(m.MemberID))
	}
	s.Sync(s.ticket(name), Sync{Identity: identityOf(name), Generation: s.generation, Assignments: assignments}, s.now)
}

// pass lets time go by, with heartbeats from some.
func (s *story) pass(d time.Duration, alive ...string) {
	for range d / time.Second {
		s.now = s.now.Add(time.Second)
		for _, name := range alive {
			_ = s.Heartbeat(identityOf(name), s.generation, s.now)
		}
		if next := s.NextDeadline(); !next.IsZero() && !next.After(s.now) {
			s.Advance(s.now)
		}
	}
}

func (s *story) take() (heard []string) {
	save, answers := s.Take()
	if save != nil {
		s.saved = *save
	}
	for _, a := range answers {
		text := "gets " + string(a.Assignment)
		if failure, ok := errors.AsType[*kerr.Error](a.Err); ok {
			text = failure.Message
		} else if a.Generation > 0 {
			text = fmt.Sprintf("in %d by %s under %s", a.Generation, a.Protocol, a.Leader)
		}
		if len(a.Members) > 0 {
			text += fmt.Sprint(" of ", len(a.Members))
		}
		heard = append(heard, s.asked[a.Ticket-1]+" "+text)
	}
	return heard
}

func (s *story) hears(want ...string) {
	s.Helper()
	if got := s.take(); !slices.Equal(got, want) {
		s.Fatalf("heard %q, want %q", got, want)
	}
}

func (s *story) is(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got %v, want %v", got, want)
	}
}

// stableWith reaches generation 2 with two members, led by the first.
func stableWith(t *testing.T, a, b string) *story {
	s := newStory(t)
	s.arrive(a)
	s.arrive(b)
	s.rejoin(a)
	s.sync(a)
	s.sync(b)
	s.take()
	return s
}

func TestANewcomerWaitsUntilTheOthersHaveCommittedAndJoined(t *testing.T) {
	s := newStory(t)
	s.arrive("a")
	s.sync("a")
	s.hears("a in 1 by range under a of 1", "a gets A")
	s.arrive("b")
	s.hears()
	s.is(s.Heartbeat(identityOf("a"), 1, s.now), kerr.RebalanceInProgress)
	s.is(s.MayCommit(identityOf("a"), 1, false, s.now), nil)
	s.rejoin("a")
	s.sync("b")
	s.hears("a in 2 by range under a of 2", "b in 2 by range under a")
	s.is(s.MayCommit(identityOf("a"), 2, false, s.now), kerr.RebalanceInProgress)
	s.sync("a")
	s.hears("a gets A", "b gets B")
	s.is(s.MayCommit(identityOf("a"), 1, true, s.now), kerr.IllegalGeneration)
	s.is(s.MayCommit(Identity{}, -1, false, s.now), kerr.UnknownMemberID)
	s.is(s.MayCommit(Identity{}, -1, true, s.now), nil)
}

func TestOnlyANewSubscriptionOrTheLeaderStartsARebalance(t *testing.T) {
	s := stableWith(t, "a", "b")
	s.rejoin("b")
	s.hears("b in 2 by range under a")
	s.rejoin("b", "range:gave-up-a-partition") // as a cooperative member does
	s.hears()
	s.rejoin("a")
	s.sync("a")
	s.hears("a in 3 by range under a of 2", "b in 3 by range under a", "a gets A")
	s.rejoin("a")
	s.is(s.Heartbeat(identityOf("b"), 3, s.now), kerr.RebalanceInProgress)
}

func TestSilentAndStuckMembersAreRemoved(t *testing.T) {
	s := stableWith(t, "a", "b")
	s.pass(session, "b")
	s.is(s.Heartbeat(identityOf("a"), 2, s.now), kerr.UnknownMemberID)
	s.arrive("c")
	s.pass(rebalanceTime-time.Second, "b") // b is alive but never joins, and c outlasts its session by waiting
	s.hears()
	s.pass(time.Second, "b")
	s.hears("c in 3 by range under c of 1")
	s.pass(rebalanceTime, "c") // a leader that never assigns
	if s.hears(); !s.Vacant() || s.saved.State != Empty || !s.NextDeadline().IsZero() {
		t.Fatalf("left %+v, saved %+v", s.Snapshot(), s.saved)
	}
	s.is(s.MayCommit(Identity{}, -1, false, s.now), nil)
}

func TestAStaticMemberRestartsWithoutARebalanceAndFencesItsPast(t *testing.T) {
	s := stableWith(t, "x.1", "y.1")
	s.arrive("x.2")
	s.sync("x.2")
	s.hears("x.2 in 2 by range under x.1", "x.2 gets X.1")
	s.is(s.Heartbeat(identityOf("y.1"), 2, s.now), nil)
	s.is(s.MayCommit(identityOf("x.1"), 2, true, s.now), kerr.FencedInstanceID)
	if s.saved.Leader != "x.2" {
		t.Fatalf("saved %+v", s.saved)
	}

	s.arrive("c")
	s.rejoin("x.2")
	s.pass(rebalanceTime, "y.1") // a late one keeps its place
	s.hears("x.2 in 3 by range under x.2 of 3", "c in 3 by range under x.2")
	s.is(s.Leave(Identity{InstanceID: "y"}, s.now), nil)
	s.is(s.Heartbeat(identityOf("y.1"), 3, s.now), kerr.UnknownMemberID)
}

func TestTheProtocolIsOneThatAllSupport(t *testing.T) {
	s := newStory(t)
	s.arrive("a", "range", "sticky")
	s.take()
	s.arrive("b", "roundrobin")
	s.hears("b INCONSISTENT_GROUP_PROTOCOL")
	s.arrive("b", "roundrobin", "sticky", "range")
	s.arrive("c", "sticky", "range")
	s.arrive("d")
	s.rejoin("a", "range", "sticky")
	s.hears("d GROUP_MAX_SIZE_REACHED", "a in 2 by sticky under a of 3", "b in 2 by sticky under a", "c in 2 by sticky under a")
	s.rejoin("a", "sticky:"+strings.Repeat("x", 1<<20))
	s.hears("a GROUP_MAX_SIZE_REACHED")
}

func TestClientsThatVanishLeaveNothingBehind(t *testing.T) {
	s := stableWith(t, "a", "b")
	j := joinOf("c")
	j.MemberID, j.PromiseID = "", true
	s.Join(s.ticket("c"), j, s.now)
	s.hears("c MEMBER_ID_REQUIRED")
	s.is(s.Heartbeat(identityOf("a"), 2, s.now), nil)
	s.pass(session, "a", "b")
	s.rejoin("c")
	s.hears("c UNKNOWN_MEMBER_ID")

	s.arrive("d")
	s.Abandon(Ticket(len(s.asked)), s.now)
	s.rejoin("a")
	s.rejoin("b")
	s.hears("a in 3 by range under a of 2", "b in 3 by range under a")
}

func TestASavedGroupCarriesOn(t *testing.T) {
	s := stableWith(t, "a", "b")
	s.now = s.now.Add(time.Hour)
	s.Group = New(s.limits, s.saved, s.now)
	s.pass(2*rebalanceTime, "a", "b")
	s.sync("b")
	s.hears("b gets B")
	s.is(s.MayCommit(identityOf("a"), 2, false, s.now), nil)
}

func TestWhateverHappensEachTicketIsAnsweredOnceAndSilenceEmptiesTheGroup(t *testing.T) {
	for seed := range uint64(500) {
		s, random := newStory(t), rand.New(rand.NewPCG(seed, 0))
		answered, assignments := map[Ticket]bool{}, map[string]string{}
		check := func() {
			for _, a := range s.answers {
				if answered[a.Ticket] {
					t.Fatalf("seed %d: ticket %d is answered twice", seed, a.Ticket)
				}
				answered[a.Ticket] = true
				if key := fmt.Sprint(s.generation, string(a.Assignment)); a.Assignment != nil {
					holder := cmp.Or(identityOf(a.MemberID).InstanceID, a.MemberID)
					if assignments[key] = cmp.Or(assignments[key], holder); assignments[key] != holder {
						t.Fatalf("seed %d: %s and %s share an assignment", seed, holder, assignments[key])
					}
				}
			}
			s.take()
		}
		for step := range 100 {
			name := fmt.Sprint([]string{"m", "x.", "y."}[random.IntN(3)], step)
			op := random.IntN(10)
			if op > 1 && len(s.members) > 0 {
				name = s.members[random.IntN(len(s.members))].MemberID
			}
			switch op {
			case 0, 1:
				s.arrive(name)
			case 2, 3, 4:
				s.rejoin(name, fmt.Sprint("range:", random.IntN(4)/3))
			case 5, 6:
				s.sync(name)
			case 7:
				_ = s.Leave(identityOf(name), s.now)
			case 8:
				last := s.ticket("nobody") - 1
				if answered[last+1] = true; last > 0 && !answered[last] {
					answered[last] = true
					s.Abandon(last, s.now)
				}
			default:
				s.pass(time.Duration(random.IntN(70))*time.Second, name)
			}
			check()
		}
		s.pass(3 * rebalanceTime)
		if check(); len(answered) != len(s.asked) || !s.Vacant() || s.Bytes() != 0 {
			t.Fatalf("seed %d: %d of %d tickets are answered, and this is left: %+v", seed, len(answered), len(s.asked), s.Snapshot())
		}
	}
}
