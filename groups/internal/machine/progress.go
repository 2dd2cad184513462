package machine

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/eventweir/weir/broker"
)

// Progress is the durable state of a group in one partition.
type Progress struct {
	// Committed is the first offset that is not finished.
	Committed int64
	// Runs describes later offsets, in order. Those it omits are yet to be tried.
	Runs []Run
	// Gap is the last range that retention or a repair took from the group. It is open until
	// a consumer that was told of it has been heard from.
	Gap     broker.Range
	GapOpen bool
}

// Run is a range of events that have the same history or, with none, are finished.
type Run struct {
	broker.Range
	History *History
}

// History is what an event has been through. It is immutable, and shared by
// events that failed together.
type History struct {
	// Failures counts its deliveries that failed. Strikes counts those that were
	// its own fault: it was alone in the batch, or the consumer named it.
	Failures, Strikes int
	// Limit is the largest batch that it may be part of; 0 is any.
	Limit int
	// SinceMs is when it first failed, and DueMs when it may be tried again.
	SinceMs, DueMs int64
	// Reason is why it last failed. It is not stored.
	Reason string
	// due is DueMs by the monotonic clock, which nobody can set back.
	due time.Time
}

// schedule sets due. A clock that has been set back since DueMs was stored would
// prolong the wait by as much, so it is held to the longest that it can have been.
func (h *History) schedule(now time.Time) {
	due := time.UnixMilli(h.DueMs)
	h.due = now.Add(min(due.Sub(now), due.Sub(time.UnixMilli(h.SinceMs))))
}

func appendRun(runs []Run, r Run) []Run {
	if r.From >= r.To {
		return runs
	}
	if n := len(runs); n > 0 && runs[n-1].To == r.From && runs[n-1].History == r.History {
		runs[n-1].To = r.To
		return runs
	}
	return append(runs, r)
}

const progressVersion, flagGapOpen = 1, 1

// Encode returns all but Committed, which is stored as an ordinary group offset.
// It returns nil if there is nothing else to say.
func (p Progress) Encode() []byte {
	if len(p.Runs) == 0 && p.Gap == (broker.Range{}) {
		return nil
	}
	var flags int64
	if p.GapOpen {
		flags = flagGapOpen
	}
	data := appendNumbers([]byte{progressVersion}, flags, p.Gap.From, p.Gap.To)
	var at int64
	for _, r := range p.Runs {
		if h := r.History; h == nil {
			data = appendNumbers(data, r.From-at, r.To-r.From, 0)
		} else {
			data = appendNumbers(data, r.From-at, r.To-r.From, int64(h.Failures), int64(h.Strikes), int64(h.Limit), h.SinceMs, h.DueMs)
		}
		at = r.To
	}
	return data
}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.AppendUvarint(data, uint64(n))
	}
	return data
}

// DecodeProgress reverses Encode.
func DecodeProgress(committed int64, data []byte, now time.Time) (Progress, error) {
	p := Progress{Committed: committed}
	if len(data) == 0 {
		return p, nil
	}
	if data[0] != progressVersion {
		return p, errors.New("progress has an unknown version")
	}
	data = data[1:]
	var err error
	next := func() int64 {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			data, err = nil, errors.New("progress is cut short")
			return 0
		}
		data = data[size:]
		return int64(n)
	}
	p.GapOpen = next()&flagGapOpen != 0
	p.Gap = broker.Range{From: next(), To: next()}
	for at := int64(0); len(data) > 0; {
		var r Run
		r.From = at + next()
		r.To = r.From + next()
		if failures := next(); failures > 0 {
			r.History = &History{Failures: int(failures), Strikes: int(next()), Limit: int(next()), SinceMs: next(), DueMs: next()}
			r.History.schedule(now)
		}
		p.Runs, at = append(p.Runs, r), r.To
	}
	return p, err
}
