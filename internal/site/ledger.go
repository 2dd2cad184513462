package site

import (
	"slices"
	"sort"
)

// maxRuns bounds a Ledger, which is written with every batch.
const maxRuns = 32

// Ledger says where a partition's records went, so that groups can follow them.
//
// Records get their offsets from the write that also stores the ledger, so a
// stored one is a batch behind. After a crash, a Probe finds that batch.
type Ledger struct {
	// In order. Older ones are thinned out.
	Runs []Run `json:"runs,omitempty"`
	// The offset at the destination up to which records are accounted for.
	End int64 `json:"end,omitempty,omitzero"`
	// How many copies lie beyond End.
	Unplaced int `json:"unplaced,omitempty,omitzero"`
	// Covers all records at the destination that are not from this source.
	Foreign Span `json:"foreign,omitempty,omitzero"`
}

// Run is neighbours at the source that are neighbours at the destination.
type Run struct {
	Source int64 `json:"s"`
	Copy   int64 `json:"c"`
	Count  int64 `json:"n"`
}

// Add accounts for a run that follows all the others.
func (l *Ledger) Add(r Run) {
	l.End = max(l.End, r.Copy+r.Count)
	if n := len(l.Runs); n > 0 {
		if last := &l.Runs[n-1]; last.Source+last.Count == r.Source && last.Copy+last.Count == r.Copy {
			last.Count += r.Count
			return
		}
	}
	if l.Runs = append(l.Runs, r); len(l.Runs) > maxRuns {
		l.thin()
	}
}

// thin drops the run whose loss would set a group back least, in proportion to
// how far behind that group is already.
func (l *Ledger) thin() {
	last := len(l.Runs) - 1
	cheapest, least := 0, 0.0
	for i := 1; i < last; i++ {
		before, after := l.Runs[i-1], l.Runs[i+1]
		setback := float64(after.Copy - before.Copy - before.Count)
		if cost := setback / float64(l.End-after.Copy+1); cheapest == 0 || cost < least {
			cheapest, least = i, cost
		}
	}
	l.Runs = slices.Delete(l.Runs, cheapest, cheapest+1)
}

// AddForeign accounts for offsets that may hold others' records.
func (l *Ledger) AddForeign(s Span) {
	if l.Foreign == (Span{}) {
		l.Foreign.From = s.From
	}
	l.Foreign.To, l.End = max(l.Foreign.To, s.To), max(l.End, s.To)
}

// Rewind forgets the source's offsets from next on, which it will use again.
// Their copies remain, and no group at the source can vouch for them.
func (l *Ledger) Rewind(next int64) {
	kept := l.Translate(next)
	l.Runs = slices.DeleteFunc(l.Runs, func(r Run) bool { return r.Source >= next })
	if n := len(l.Runs); n > 0 {
		l.Runs[n-1].Count = min(l.Runs[n-1].Count, next-l.Runs[n-1].Source)
	}
	if kept < l.End {
		l.AddForeign(Span{From: kept, To: l.End})
		l.Foreign.From = min(l.Foreign.From, kept)
	}
}

// Translate returns an offset at the destination before which every copy is of
// a record before the given offset at the source. Unless runs have been thinned
// out there, no copy after it is.
func (l *Ledger) Translate(offset int64) int64 {
	i := sort.Search(len(l.Runs), func(i int) bool { return l.Runs[i].Source > offset })
	if i == 0 {
		return 0
	}
	r := l.Runs[i-1]
	return r.Copy + min(offset-r.Source, r.Count)
}
