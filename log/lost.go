package log

import (
	"cmp"
	"slices"
	"sort"
)

// Range is the offsets [From, To).
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Lost returns what a repair gave up of a range, from the partition's start on.
func (p *Partition) Lost(within Range) []Range {
	p.mu.Lock()
	defer p.mu.Unlock()
	return clip(p.lost, Range{max(within.From, p.bounds.Start), within.To})
}

// clip copies the parts of ordered ranges that lie within another.
func clip(ranges []Range, within Range) (clipped []Range) {
	first := sort.Search(len(ranges), func(i int) bool { return ranges[i].To > within.From })
	for _, r := range ranges[first:] {
		if r = (Range{max(r.From, within.From), min(r.To, within.To)}); r.From >= r.To {
			break
		}
		clipped = append(clipped, r)
	}
	return clipped
}

// merge puts ranges in order, and joins those that touch.
func merge(ranges []Range) (merged []Range) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b Range) int { return cmp.Compare(a.From, b.From) }) {
		if n := len(merged); n > 0 && r.From <= merged[n-1].To {
			merged[n-1].To = max(merged[n-1].To, r.To)
		} else if r.From < r.To {
			merged = append(merged, r)
		}
	}
	return merged
}
