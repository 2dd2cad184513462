package log

import (
	"sort"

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
	open map[int64]int64 // transaction → its first offset
	// aborted is in order of Next. It is only appended to and cut at the front,
	// so a snapshot can share it.
	aborted []Span
	longest int64 // of the aborted spans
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
	t.aborted, t.longest = append(t.aborted, s), max(t.longest, s.Next-s.First)
}

// abortedAfter returns the aborted spans that end after an offset.
func (t *transactions) abortedAfter(offset int64) []Span {
	return t.aborted[sort.Search(len(t.aborted), func(i int) bool { return t.aborted[i].Next > offset }):]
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
	for _, s := range t.abortedAfter(offset) {
		if s.Next-t.longest > offset {
			break
		}
		if s.Txn == txn && s.First <= offset {
			return Aborted
		}
	}
	return Committed
}

// forget drops the aborted transactions that end at or before an offset.
func (t *transactions) forget(before int64) {
	if t.aborted = t.abortedAfter(before); len(t.aborted) == 0 {
		t.aborted, t.longest = nil, 0
	}
}

func (t *transactions) spans() (open, aborted []Span) {
	for txn, first := range t.open {
		open = append(open, Span{Txn: txn, First: first})
	}
	return open, t.aborted
}
