// Package window counts and sums events by key, over spans of their own time.
//
// A State is a plain machine: it does no I/O and reads no clock. What it holds
// leaves as records (Changes), from which an equal State is built (Restore).
//
// An event is counted only if all that shares a window with it is still held.
// So totals are exact, and an event for which they would not be is Late.
package window

import (
	"crypto/sha256"
	"slices"
	"sort"
	"time"

	"github.com/eventweir/weir/alerts/internal/decimal"
)

const (
	// maxAhead is how far an event's time may lie beyond its arrival.
	maxAhead = 24 * time.Hour
	// MaxKeyEntries bounds the entries of one key, and so the work on one event.
	MaxKeyEntries = 100_000
)

// Kind is a way to divide time.
type Kind uint8

// The kinds. Size is the length of the first two, and the gap that ends a session.
const (
	Tumbling Kind = iota
	Sliding
	Session
)

// Spec defines a window. Only Grace and MaxEntries may differ from those of the
// State whose records are restored.
type Spec struct {
	Kind        Kind
	Size, Grace time.Duration
	// Zone is where the midnights are of tumbling windows of whole days.
	Zone       *time.Location
	MaxEntries int
}

// Event is what a window needs of one. Times count to the millisecond.
type Event struct {
	Key string
	// ID, unless it is empty, is counted once for the key.
	ID            string
	Amount        decimal.Decimal
	Time, Arrived time.Time
	Partition     int32
	// Unordered says that its place in the partition tells nothing about the time.
	Unordered bool
}

// Verdict says whether an event can be counted.
type Verdict uint8

// The verdicts.
const (
	Countable Verdict = iota
	Duplicate
	Late
	Ahead   // of its arrival by more than a day
	Full    // it needs an entry beyond MaxEntries
	KeyFull // or beyond MaxKeyEntries
)

// Totals describe an event's window, with the event in it. A sliding window is
// (Start, End], and the others are [Start, End).
type Totals struct {
	Start, End time.Time
	// Since is the same for the events of one tumbling window, of one session, or of
	// a sliding window until it runs empty. An earlier event does not move it.
	Since time.Time
	Count int64
	Sum   decimal.Decimal
}

// State is one window's contents for all keys. It is not safe for concurrent use.
type State struct {
	spec     Spec
	calendar calendar
	progress progress
	store    store
}

// New returns an empty State.
func New(spec Spec) *State {
	return &State{
		spec: spec, calendar: calendar{size: spec.Size.Milliseconds(), zone: spec.Zone},
		progress: progress{Closed: never, Newest: never},
		store:    store{series: map[name]*series{}, changed: map[address]struct{}{}},
	}
}

// Entries is the number of tumbling windows, sessions, sliding windows' instants and ids held.
func (s *State) Entries() int { return s.store.entries }

// Judge lets an event move its partition's clock, and counts nothing.
func (s *State) Judge(e Event) Verdict {
	if e.Time.After(e.Arrived.Add(maxAhead)) {
		return Ahead
	}
	s.progress.witness(e)
	own := s.entryOf(e)
	latest := own.start
	if s.spec.Kind == Tumbling {
		latest = own.end - 1
	}
	if latest < s.progress.closedFor(e.Partition, s.spec.Grace) {
		return Late
	}
	needed := 0
	if e.ID != "" {
		if s.store.series[idName(e)] != nil {
			return Duplicate
		}
		needed++
	}
	held := s.store.of(keyName(e))
	if from, to := s.merging(held, own); from == to {
		if needed++; len(held) >= MaxKeyEntries {
			return KeyFull
		}
	}
	if needed > 0 && s.store.entries+needed > s.spec.MaxEntries {
		return Full
	}
	return Countable
}

// Add counts an event that has just been judged Countable.
func (s *State) Add(e Event) Totals {
	own, key := s.entryOf(e), keyName(e)
	if e.ID != "" {
		s.store.replace(idName(e), 0, 0, entry{start: own.start, end: own.end})
	}
	held := s.store.of(key)
	from, to := s.merging(held, own)
	if from < to {
		own.since = held[from].since
	} else if s.spec.Kind == Sliding {
		own.since = spellOf(held, from, own)
	}
	for _, other := range held[from:to] {
		own.start, own.end, own.tally = min(own.start, other.start), max(own.end, other.end), own.plus(other.tally)
	}
	held = s.store.replace(key, from, to, own)

	if s.spec.Kind == Sliding {
		accumulate(held, from)
		first := sort.Search(from, func(i int) bool { return held[i].end > own.start })
		own.tally = held[from].before.plus(own.tally).minus(held[first].before)
		own.start, own.end = own.start-s.spec.Size.Milliseconds(), own.start
	}
	at := func(ms int64) time.Time { return time.UnixMilli(ms).In(s.spec.Zone) }
	return Totals{Start: at(own.start), End: at(own.end), Since: at(own.since), Count: own.count, Sum: own.sum.TrimmedLike(e.Amount)}
}

// entryOf returns the entry that an event would be alone.
func (s *State) entryOf(e Event) entry {
	start := e.Time.UnixMilli()
	end := start + s.spec.Size.Milliseconds()
	if s.spec.Kind == Tumbling {
		start, end = s.calendar.around(start)
	}
	return entry{start: start, end: end, since: start, tally: tally{count: 1, sum: e.Amount}}
}

// merging returns the entries that become one with a new one, or the empty range where it belongs.
func (s *State) merging(held []entry, own entry) (from, to int) {
	if s.spec.Kind == Session {
		return sort.Search(len(held), func(i int) bool { return held[i].end > own.start }),
			sort.Search(len(held), func(i int) bool { return held[i].start >= own.end })
	}
	from, found := find(held, own.start)
	if found {
		return from, from + 1
	}
	return from, from
}

// spellOf returns the since of a sliding entry that is to go before held[at].
func spellOf(held []entry, at int, own entry) int64 {
	neighbours := held[max(0, at-1):min(len(held), at+1)]
	if i := slices.IndexFunc(neighbours, func(n entry) bool { return n.start < own.end && own.start < n.end }); i >= 0 {
		return neighbours[i].since
	}
	return own.since
}

// accumulate brings each entry's before up to date, beginning at an index.
func accumulate(held []entry, from int) {
	for i := max(from, 1); i < len(held); i++ {
		held[i].before = held[i-1].before.plus(held[i-1].tally)
	}
}

// name stands for a key or an id, so that an entry's size does not depend on theirs.
type name [16]byte

func keyName(e Event) name { return nameOf("key" + e.Key) }

func idName(e Event) name {
	key := keyName(e)
	return nameOf("id" + string(key[:]) + e.ID)
}

func nameOf(text string) name {
	digest := sha256.Sum256([]byte(text))
	return name(digest[:])
}
