package machine

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

var seeds = flag.Uint64("seeds", 300, "seeds for each order in the model test")

var orderNames = map[Order]string{ByPartition: "partition", ByKey: "key", Unordered: "none"}

// Random consumers work against the machine, while a plain model checks that no
// two leases overlap, that order holds through retries, that the stored progress
// says exactly what was acknowledged, and that in the end nothing has starved.
func TestMachineAgreesWithItsModel(t *testing.T) {
	for order, name := range orderNames {
		t.Run(name, func(t *testing.T) {
			happened := map[string]int{}
			for seed := range *seeds {
				m := newModel(t, order, seed, happened)
				for range 250 {
					m.step()
				}
				m.drain()
			}
			for _, thing := range []string{"redelivery", "dead letter", "expiry", "restart", "failed write", "gap", "concurrent leases"} {
				if happened[thing] == 0 {
					t.Errorf("no seed had a %s", thing)
				}
			}
		})
	}
}

const modelPartitions, modelMaxAttempts = 3, 3

// event is all that the model knows of one event.
type event struct {
	partition int
	offset    int64
	key       uint64
	filtered  bool

	finished          bool
	lease             *Lease
	failures, strikes int
	notBefore         time.Time
}

// held is a lease as its consumer sees it.
type held struct {
	lease      *Lease
	events     []*event
	settlement *Settlement
	outcomes   []Outcome
	settledAt  time.Time
}

type model struct {
	*testing.T
	seed     uint64
	random   *rand.Rand
	happened map[string]int
	config   Config
	now      time.Time

	group   *Group
	cursors []*Cursor
	log     [modelPartitions][]*event // nil where an offset holds no event
	start   [modelPartitions]int64
	stored  [modelPartitions]Progress
	held    []*held
}

func newModel(t *testing.T, order Order, seed uint64, happened map[string]int) *model {
	m := &model{T: t, seed: seed, random: rand.New(rand.NewPCG(seed, 2)), happened: happened, now: time.UnixMilli(1e12)}
	m.config = Config{Order: order, BackoffMin: time.Second, BackoffMax: time.Minute, LookAhead: 4 + m.random.IntN(30)}
	m.config.MaxAttempts = modelMaxAttempts * m.random.IntN(2)
	m.restart()
	return m
}

func (m *model) failf(format string, args ...any) {
	m.Helper()
	m.Fatalf("seed %d: %s", m.seed, fmt.Sprintf(format, args...))
}

func (m *model) restart() {
	m.group, m.cursors, m.held = New(m.config, m.random), nil, nil
	for p, stored := range m.stored {
		progress, err := DecodeProgress(stored.Committed, stored.Encode(), m.now)
		if err != nil {
			m.failf("%v", err)
		}
		m.cursors = append(m.cursors, m.group.Add(Source{ID: broker.Partition{Index: int32(p)}}, progress))
		for _, e := range m.log[p] {
			if e != nil {
				e.lease = nil
			}
		}
	}
}

func (m *model) step() {
	switch n := m.random.IntN(100); {
	case n < 15:
		m.publish()
	case n < 45:
		m.poll([]string{"", "", "a", "b"}[m.random.IntN(4)], 1+m.random.IntN(8))
	case n < 65:
		if h := m.pick(false); h != nil {
			m.settle(h, m.randomOutcomes(h))
		}
	case n < 87:
		if h := m.pick(true); h != nil {
			m.store(h, m.random.IntN(8) > 0)
		}
	case n < 97:
		m.now = m.now.Add(time.Duration(m.random.IntN(8000)) * time.Millisecond)
	case n < 98:
		p := m.random.IntN(modelPartitions)
		m.start[p] = min(m.start[p]+int64(m.random.IntN(6)), int64(len(m.log[p])))
	default:
		m.happened["restart"]++
		m.restart()
	}
}

func (m *model) publish() {
	for range 1 + m.random.IntN(8) {
		key := uint64(m.random.IntN(9))
		e := &event{partition: int(key) % modelPartitions, key: key, filtered: m.random.IntN(10) == 0}
		if m.random.IntN(8) == 0 { // a marker, or a record that was compacted away
			m.log[e.partition] = append(m.log[e.partition], nil)
		}
		e.offset = int64(len(m.log[e.partition]))
		m.log[e.partition] = append(m.log[e.partition], e)
	}
}

func (m *model) pick(pinned bool) *held {
	candidates := slices.DeleteFunc(slices.Clone(m.held), func(h *held) bool { return h.lease.Pinned() != pinned })
	if len(candidates) == 0 {
		return nil
	}
	return candidates[m.random.IntN(len(candidates))]
}

// poll does what the shell does for one poll that does not wait.
func (m *model) poll(consumer string, limit int) *held {
	g := m.group
	for p, c := range m.cursors {
		end := int64(len(m.log[p]))
		g.SetBounds(c, broker.Bounds{Start: m.start[p], Stable: end, End: end})
	}
	for _, l := range g.Expired(m.now) {
		m.happened["expiry"]++
		h := m.held[slices.IndexFunc(m.held, func(h *held) bool { return h.lease == l })]
		m.settle(h, slices.Repeat([]Outcome{Fail}, len(h.events)))
		m.store(h, true)
	}
	g.Arrive(consumer, 10*time.Second, m.now)
	defer g.Depart(consumer, m.now)
	g.Advance(m.now)

	want := Want{Consumer: consumer, Max: limit, MaxBytes: 1000, Rivals: m.random.IntN(3)}
	selection := g.Select(want)
	for reads := g.Reads(want, selection, 0, true); len(reads) > 0; reads = g.Reads(want, selection, 0, false) {
		for _, read := range reads {
			m.read(read)
		}
		g.Advance(m.now)
		selection = g.Select(want)
	}
	if selection.Len() == 0 {
		return nil
	}
	if selection.Len() > limit {
		m.failf("got %d events for a max of %d", selection.Len(), limit)
	}
	h := &held{lease: g.Grant(consumer, selection, 10*time.Second, m.now)}
	for item := range h.lease.Delivered() {
		h.events = append(h.events, m.checkDelivery(h.lease, item))
	}
	if m.held = append(m.held, h); len(m.held) > 1 {
		m.happened["concurrent leases"]++
	}
	return h
}

func (m *model) read(read Read) {
	var arrivals []Arrival
	log, next := m.log[read.Cursor.ID.Index], read.From
	for n := 0; n < read.Max && next < int64(len(log)); next++ {
		if e := log[next]; e != nil {
			if n++; !e.filtered {
				arrivals = append(arrivals, Arrival{Offset: next, Size: 1, Key: e.key})
			}
		}
	}
	m.group.Admit(read, arrivals, next)
	if n := len(read.Cursor.slots); n > m.config.LookAhead {
		m.failf("%d events are in memory, beyond the look-ahead of %d", n, m.config.LookAhead)
	}
}

func (m *model) sameLane(a, b *event) bool {
	return a == b || m.config.Order == ByPartition || m.config.Order == ByKey && a.key == b.key && a.key != 0
}

// pending reports whether an event is still owed to the group.
func (m *model) pending(e *event) bool {
	return e != nil && !e.filtered && !e.finished && (e.offset >= m.start[e.partition] || e.lease != nil)
}

func (m *model) checkDelivery(l *Lease, item Item) *event {
	log := m.log[item.Cursor.ID.Index]
	e := log[item.Offset]
	switch {
	case !m.pending(e):
		m.failf("delivered %+v, which is not owed", e)
	case item.Attempt != e.failures+1:
		m.failf("delivered %+v as attempt %d", e, item.Attempt)
	case m.now.Before(e.notBefore):
		m.failf("delivered %+v during its backoff", e)
	}
	for _, other := range log {
		switch {
		case !m.pending(other) || !m.sameLane(e, other) || other.lease == l:
		case other.lease != nil:
			m.failf("two leases hold one lane: %+v and %+v", e, other)
		case other.offset < e.offset:
			m.failf("%+v overtook %+v", e, other)
		}
	}
	if e.lease = l; item.Attempt > 1 {
		m.happened["redelivery"]++
	}
	return e
}

func (m *model) randomOutcomes(h *held) []Outcome {
	all := []Outcome{Done, Done, Done, Fail, Release}[m.random.IntN(5)]
	outcomes := slices.Repeat([]Outcome{all}, len(h.events))
	for i := range outcomes {
		if all != Fail && m.random.IntN(6) == 0 {
			outcomes[i] = []Outcome{Retry, Retry, Reject}[m.random.IntN(3)]
		}
	}
	return outcomes
}

func (m *model) settle(h *held, outcomes []Outcome) {
	verdict := Verdict{All: Done, Except: map[Place]Exception{}}
	for i, e := range h.events {
		if outcomes[i] == Retry || outcomes[i] == Reject {
			verdict.Except[Place{m.cursors[e.partition], e.offset}] = Exception{Outcome: outcomes[i]}
		} else {
			verdict.All = outcomes[i]
		}
	}
	for i, e := range h.events { // what follows a retried event is not acknowledged
		for j, earlier := range h.events[:i] {
			if outcomes[i] == Done && outcomes[j] == Retry && e.partition == earlier.partition && m.sameLane(e, earlier) {
				outcomes[i] = Release
			}
		}
	}
	h.settlement, h.outcomes, h.settledAt = m.group.Settle(h.lease, verdict, m.now), outcomes, m.now
}

// store ends a settlement's write, well or badly.
func (m *model) store(h *held, succeeds bool) {
	if !succeeds {
		m.happened["failed write"]++
		h.settlement.Unpin()
		return
	}
	var dead []int64
	for i, e := range h.events {
		outcome := h.outcomes[i]
		blamed := outcome == Retry || outcome == Fail && len(h.events) == 1
		if outcome == Retry || outcome == Fail {
			e.failures, e.notBefore = e.failures+1, h.settledAt.Add(m.config.BackoffMin)
		}
		if blamed {
			e.strikes++
		}
		if outcome == Reject || blamed && e.strikes == m.config.MaxAttempts {
			m.happened["dead letter"]++
			e.finished, dead = true, append(dead, e.offset)
		}
		e.finished = e.finished || outcome == Done
	}
	if !slices.EqualFunc(dead, h.settlement.Dead, func(offset int64, d DeadLetter) bool { return offset == d.Offset }) {
		m.failf("dead letters are %+v, want offsets %v", h.settlement.Dead, dead)
	}
	for _, c := range h.settlement.Cursors {
		m.stored[c.ID.Index] = c.Progress(h.settlement)
		m.checkStored(int(c.ID.Index))
	}
	m.group.Apply(h.settlement, true)
	for _, e := range h.events {
		e.lease = nil
	}
	m.held = slices.DeleteFunc(m.held, func(other *held) bool { return other == h })
}

// checkStored makes sure that a restart would neither skip nor repeat an event.
func (m *model) checkStored(p int) {
	progress := m.stored[p]
	for _, e := range m.log[p] {
		if e == nil || e.filtered {
			continue
		}
		passed := e.offset < progress.Committed || slices.ContainsFunc(progress.Runs, func(r Run) bool {
			return r.History == nil && r.From <= e.offset && e.offset < r.To
		})
		lost := passed && !e.finished && e.offset < m.start[p] && e.offset < progress.Gap.To
		if lost {
			m.happened["gap"]++
		} else if passed != e.finished {
			m.failf("progress %+v has passed %+v: %v", progress, e, passed)
		}
	}
}

// drain has one good consumer finish everything, in a bounded number of polls.
func (m *model) drain() {
	for h := m.pick(true); h != nil; h = m.pick(true) {
		m.store(h, true)
	}
	for idle := 0; idle < 3; idle++ {
		m.now = m.now.Add(2 * time.Minute)
		for h := m.poll("", 5); h != nil; h = m.poll("", 5) {
			m.settle(h, make([]Outcome, len(h.events)))
			m.store(h, true)
		}
	}
	for p, c := range m.cursors {
		if i := slices.IndexFunc(m.log[p], m.pending); i >= 0 {
			m.failf("%+v starved", m.log[p][i])
		}
		if s := m.group.Status(c); s.Lag != 0 || s.Committed != int64(len(m.log[p])) {
			m.failf("partition %d ends at %d, but its status is %+v", p, len(m.log[p]), s)
		}
	}
	if g := m.group; g.slots+g.lanes+len(g.keyed)+g.ready.Len()+len(g.delayed)+g.leases.Len() != 0 {
		m.failf("the machine still holds something: %+v", g)
	}
}

// A consumer that always fails on one event must still be offered all the
// others that the order allows, while it keeps failing at every turn.
func TestAFailingEventStarvesNoOtherLane(t *testing.T) {
	for order, name := range orderNames {
		for seed := range *seeds / 10 {
			m := newModel(t, order, seed, map[string]int{})
			m.config.MaxAttempts, m.config.LookAhead = 0, 1000
			m.restart()
			for range 20 {
				m.publish()
			}
			poison := m.log[0][slices.IndexFunc(m.log[0], m.pending)]
			for range 600 {
				m.now = m.now.Add(2 * time.Minute) // so the poison is always due
				h := m.poll("", 8)
				outcome := Done
				if slices.Contains(h.events, poison) {
					outcome = Fail
				}
				m.settle(h, slices.Repeat([]Outcome{outcome}, len(h.events)))
				m.store(h, true)
			}
			for _, e := range slices.Concat(m.log[:]...) {
				if m.pending(e) && (e.partition != 0 || !m.sameLane(e, poison)) || e != nil && e != poison && e.strikes > 0 {
					m.failf("order %s: %+v starved or was blamed", name, e)
				}
			}
		}
	}
}
