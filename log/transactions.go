package log

import (
	"cmp"
	"maps"
	"slices"

	"github.com/eventweir/weir/internal/batch"
)

// Span is the offsets [First, Next) between which a transaction has records in
// a partition, its marker included. Next is 0 while the transaction is open.
type Span struct {
	Txn   int64 `json:"txn"`
	First int64 `json:"first"`
	Next  int64 `json:"next,omitempty"`
}

// Fate is what became of the transaction that a record belongs to.
type Fate uint8

// The fates. A record outside any transaction is Committed.
const (
	Committed Fate = iota
	Open
	Aborted
)

// transactions is a partition's index of open and aborted transactions. It is
// derived from the frames alone, so replaying them rebuilds it.
type transactions struct {
	open    map[int64]int64 // transaction → its first offset
	aborted map[int64][]Span
}

func restoreTransactions(open, aborted []Span) transactions {
	var t transactions
	for _, s := range open {
		t.begin(s.Txn, s.First)
	}
	for _, s := range aborted {
		t.abort(s)
	}
	return t
}

func (t *transactions) note(f batch.Frame) {
	txn := f.Kind().Txn
	if txn == 0 {
		return
	}
	first, isOpen := t.open[txn]
	switch {
	case f.IsMarker() && isOpen:
		delete(t.open, txn)
		if committed, _ := f.Commits(); !committed { // the writer has just built or checksummed the marker
			t.abort(Span{Txn: txn, First: first, Next: f.NextOffset()})
		}
	case !f.IsMarker() && !isOpen:
		t.begin(txn, f.BaseOffset())
	}
}

func (t *transactions) begin(txn, first int64) {
	if t.open == nil {
		t.open = map[int64]int64{}
	}
	t.open[txn] = first
}

func (t *transactions) abort(s Span) {
	if t.aborted == nil {
		t.aborted = map[int64][]Span{}
	}
	t.aborted[s.Txn] = append(t.aborted[s.Txn], s)
}

func (t *transactions) stable(end int64) int64 {
	for _, first := range t.open {
		end = min(end, first)
	}
	return end
}

func (t *transactions) fate(txn, offset int64) Fate {
	if first, isOpen := t.open[txn]; isOpen && offset >= first {
		return Open
	}
	for _, s := range t.aborted[txn] {
		if s.First <= offset && offset < s.Next {
			return Aborted
		}
	}
	return Committed
}

// forget drops the aborted transactions that end at or before an offset.
func (t *transactions) forget(before int64) {
	for txn, spans := range t.aborted {
		if t.aborted[txn] = slices.DeleteFunc(spans, func(s Span) bool { return s.Next <= before }); len(t.aborted[txn]) == 0 {
			delete(t.aborted, txn)
		}
	}
}

func (t *transactions) spans() (open, aborted []Span) {
	for txn, first := range t.open {
		open = append(open, Span{Txn: txn, First: first})
	}
	aborted = slices.Concat(slices.Collect(maps.Values(t.aborted))...)
	byFirst := func(a, b Span) int { return cmp.Compare(a.First, b.First) }
	slices.SortFunc(open, byFirst)
	slices.SortFunc(aborted, byFirst)
	return open, aborted
}
