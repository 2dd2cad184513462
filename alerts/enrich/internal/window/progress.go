package window

import (
	"math"
	"time"
)

const (
	// never precedes every time, and leaves room for arithmetic.
	never = math.MinInt64 / 4

	// minIdle is the least silence after which a partition keeps no window open.
	minIdle = 5 * time.Minute
	// maxPause is the most that a silence of the whole input adds to a partition's,
	// and how far behind the others a partition may be read and still count as level.
	maxPause = time.Minute
)

// progress says how far time has come. Times are Unix milliseconds.
//
// Each partition has a clock, by which its own events are judged, so the order
// in which partitions are read makes no event late. Entries expire by the slowest.
type progress struct {
	// Closed never goes back. An entry that ends by then may be gone.
	Closed int64 `json:"closed"`
	// Newest is the latest arrival, and Busy how long events have been arriving.
	Newest     int64       `json:"newest"`
	Busy       int64       `json:"busy"`
	Partitions []partition `json:"partitions"`

	changed bool
}

type partition struct {
	// Clock is the latest time that two events in a row have reached, so that no
	// single one can move it. Previous is the time of the last event.
	Clock    int64 `json:"clock"`
	Previous int64 `json:"previous"`
	// Heard is what Busy was at that event.
	Heard int64 `json:"heard"`
	// Next follows the last offset read, which arrived at Read.
	Next int64 `json:"next"`
	Read int64 `json:"read"`
}

func (p *progress) partition(index int32) *partition {
	for int(index) >= len(p.Partitions) {
		p.Partitions = append(p.Partitions, partition{Clock: never, Previous: never, Read: never, Heard: p.Busy})
	}
	return &p.Partitions[index]
}

// witness takes events with one time for one event: they may well share a mistake.
func (p *progress) witness(e Event) {
	own, t := p.partition(e.Partition), min(e.Time.UnixMilli(), e.Arrived.UnixMilli())
	if own.Heard, p.changed = p.Busy, true; e.Unordered {
		return
	}
	if t != own.Previous {
		own.Clock = max(own.Clock, min(t, own.Previous))
	}
	own.Previous = t
}

func (p *progress) closedFor(index int32, grace time.Duration) int64 {
	return max(p.Closed, p.partition(index).Clock-grace.Milliseconds())
}

// Pass notes each event of the input, whether or not it is for the window. It
// reports whether the offset is one that it has not passed before.
func (s *State) Pass(partition int32, offset int64, arrived time.Time) bool {
	p, at := &s.progress, arrived.UnixMilli()
	own := p.partition(partition)
	if offset < own.Next {
		return false
	}
	if at > p.Newest {
		p.Busy, p.Newest = p.Busy+min(at-p.Newest, maxPause.Milliseconds()), at
	}
	own.Next, own.Read, p.changed = offset+1, at, true
	return true
}

// Expire closes what every partition has left behind, and removes up to limit of
// the entries that are closed. Unread says for each partition whether events wait there.
func (s *State) Expire(unread []bool, limit int) {
	p, slowest := &s.progress, int64(math.MaxInt64)
	for i, waiting := range unread {
		own := p.partition(int32(i))
		isIdle := p.Busy-own.Heard > max(minIdle, s.spec.Grace).Milliseconds()
		if isBehind := waiting && own.Read < p.Newest-maxPause.Milliseconds(); isBehind || !isIdle {
			slowest = min(slowest, own.Clock)
		}
	}
	if closed := slowest - s.spec.Grace.Milliseconds(); slowest != math.MaxInt64 && closed > p.Closed {
		p.Closed, p.changed = closed, true
	}
	s.store.expire(p.Closed, limit)
}

// Closed returns the time before which windows are closed to every partition, or the zero Time.
func (s *State) Closed() time.Time {
	if s.progress.Closed == never {
		return time.Time{}
	}
	return time.UnixMilli(s.progress.Closed).UTC()
}

// ClosedFor returns the time before which windows are closed to a partition that has had a Late event.
func (s *State) ClosedFor(partition int32) time.Time {
	return time.UnixMilli(s.progress.closedFor(partition, s.spec.Grace)).UTC()
}
