package metrics

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/eventweir/weir/broker"
)

// maxNamed topics, and as many groups, have series under their own names.
const maxNamed = 200

// These labels are no valid names, so they cannot meet one.
const (
	otherLabel    = "(other)"
	internalLabel = "(internal)"
)

// column is one figure of a T. Where several share a label their figures are
// added up or, with worst, the greatest stands for all.
type column[T any] struct {
	family
	of    func(*T) float64
	worst bool
}

// ledger reports things under a bounded set of labels.
//
// A thing keeps its own label until it is deleted, and then one of those that
// share otherLabel takes the place. So a counter is reported not as it is read,
// but as the sum of the increases seen under its label: it never falls or jumps
// when a thing comes, goes or moves, and rates over all labels stay true.
//
// It is not safe for concurrent use.
type ledger[T any] struct {
	columns  []column[T]
	maxNamed int
	// identify returns a thing's name, and what tells it from an earlier one of that name.
	identify func(*T) (name, incarnation string)

	accounts map[string]*account  // by name
	rows     map[string][]float64 // by label, a figure for each column
	named    int
	scrape   uint64
}

type account struct {
	label, incarnation string
	last               []float64 // its counters as last read
	scrape             uint64    // in which it was last seen
}

func newLedger[T any](identify func(*T) (name, incarnation string), columns ...column[T]) *ledger[T] {
	return &ledger[T]{
		columns: columns, maxNamed: maxNamed, identify: identify,
		accounts: map[string]*account{}, rows: map[string][]float64{},
	}
}

// report takes all the things that there are now.
func (l *ledger[T]) report(out sink, things []T) {
	l.update(things)
	for label, row := range l.rows {
		for i, c := range l.columns {
			out.put(c.family, row[i], label)
		}
	}
}

func (l *ledger[T]) update(things []T) {
	l.closeAccounts(things)
	for _, row := range l.rows {
		for i, c := range l.columns {
			if c.kind == prometheus.GaugeValue {
				row[i] = 0
			}
		}
	}
	used := make(map[string]bool, len(l.rows))
	for i := range things {
		a := l.account(&things[i])
		if used[a.label] = true; l.rows[a.label] == nil {
			l.rows[a.label] = make([]float64, len(l.columns))
		}
		l.enter(&things[i], a, l.rows[a.label])
	}
	maps.DeleteFunc(l.rows, func(label string, _ []float64) bool { return !used[label] })
}

// closeAccounts forgets what has been deleted, which frees its label.
func (l *ledger[T]) closeAccounts(things []T) {
	l.scrape++
	for i := range things {
		name, incarnation := l.identify(&things[i])
		if a := l.accounts[name]; a != nil {
			if a.scrape = l.scrape; a.incarnation != incarnation {
				a.incarnation = incarnation
				clear(a.last)
			}
		}
	}
	for name, a := range l.accounts {
		if a.scrape != l.scrape {
			if delete(l.accounts, name); a.label == name {
				l.named--
			}
		}
	}
}

func (l *ledger[T]) account(thing *T) *account {
	name, incarnation := l.identify(thing)
	a := l.accounts[name]
	if a == nil {
		a = &account{label: otherLabel, incarnation: incarnation, last: make([]float64, len(l.columns))}
		l.accounts[name] = a
	}
	switch {
	case broker.IsInternal(name):
		a.label = internalLabel
	case a.label == otherLabel && l.named < l.maxNamed:
		a.label = name
		l.named++
	}
	return a
}

func (l *ledger[T]) enter(thing *T, a *account, row []float64) {
	for i, c := range l.columns {
		switch value := c.of(thing); {
		case c.kind == prometheus.CounterValue:
			row[i] += max(0, value-a.last[i])
			a.last[i] = value
		case c.worst:
			row[i] = max(row[i], value)
		default:
			row[i] += value
		}
	}
}
