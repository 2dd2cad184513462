package enrich

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // for hosts and images that have no zones of their own

	"github.com/eventweir/weir/alerts/enrich/internal/window"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/filter"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/units"
)

const (
	maxWindows = 8

	day                    = 24 * time.Hour
	minWindow, maxWindow   = time.Second, 366 * day
	defaultGrace           = time.Minute
	defaultEntries         = 1_000_000
	minEntries, maxEntries = 2, 50_000_000 // one event can need two
)

// windowPlan is a checked and compiled Window. Expressions that it lacks are nil.
type windowPlan struct {
	Window
	spec               window.Spec
	filter             *filter.Filter
	key, sum, time, id *filter.Value
}

func compileWindows(windows []Window) ([]windowPlan, error) {
	if len(windows) > maxWindows {
		return nil, supervise.Invalid("windows", "there are %d; the limit is %d", len(windows), maxWindows)
	}
	plans := make([]windowPlan, len(windows))
	for i, w := range windows {
		path := fmt.Sprintf("windows[%d]", i)
		if slices.ContainsFunc(windows[:i], func(earlier Window) bool { return earlier.Name == w.Name }) {
			return nil, supervise.Invalid(path+".name", "an earlier window is named %q too", w.Name)
		}
		plans[i].Window = w
		if err := cmp.Or(checkIdentifier(path, w.Name), plans[i].compileSpec(path), plans[i].compileExpressions(path)); err != nil {
			return nil, err
		}
	}
	return plans, nil
}

func (w *windowPlan) compileSpec(path string) error {
	s := &w.spec
	s.Grace, s.MaxEntries = defaultGrace, cmp.Or(w.MaxEntries, defaultEntries)
	if w.Grace != nil {
		s.Grace = time.Duration(*w.Grace)
	}
	var fields []string
	choose := func(field string, kind window.Kind, size units.Duration) {
		if size != 0 {
			fields, s.Kind, s.Size = append(fields, field), kind, time.Duration(size)
		}
	}
	choose("tumbling", window.Tumbling, w.Tumbling)
	choose("sliding", window.Sliding, w.Sliding)
	choose("session", window.Session, w.Session)
	var zoneErr error
	switch s.Zone, zoneErr = time.LoadLocation(w.Zone); {
	case len(fields) != 1:
		return supervise.Invalid(path, "give exactly one of tumbling, sliding and session, as in sliding: 10m")
	case s.Size < minWindow || s.Size > maxWindow:
		return supervise.Invalid(path+"."+fields[0], "it is %s; it must be from 1s to 366d", s.Size)
	case zoneErr != nil || s.Zone == time.Local: // which gateways need not share
		return supervise.Invalid(path+".zone", "it is %.60q; give a name from the IANA database, such as Europe/Berlin", w.Zone)
	case w.Zone != "" && s.Kind == window.Tumbling && s.Size%day != 0:
		return supervise.Invalid(path+".zone", "a tumbling window follows a zone only in whole days; leave it out, or write tumbling: 1d")
	case s.Grace < 0 || s.Grace > maxWindow:
		return supervise.Invalid(path+".grace", "it is %s; it must be from 0s to 366d", s.Grace)
	case s.MaxEntries < minEntries || s.MaxEntries > maxEntries:
		return supervise.Invalid(path+".max_entries", "it is %d; it must be from %d to %d", s.MaxEntries, minEntries, maxEntries)
	case w.Late != "" && w.Late != LateDeadLetter && w.Late != LateMark:
		return supervise.Invalid(path+".late", "it is %.40q; use dead_letter or mark", w.Late)
	}
	return nil
}

func (w *windowPlan) compileExpressions(path string) (first error) {
	if w.Key == "" {
		return supervise.Invalid(path+".key", `it is empty; give an expression such as value.customer, or "'all'" for one total`)
	}
	note := func(field string, err error) {
		if err != nil && first == nil {
			first = supervise.Invalid(path+"."+field, "%w", err)
		}
	}
	value := func(field, source string) *filter.Value {
		if source == "" {
			return nil
		}
		compiled, err := filter.CompileValue(source)
		note(field, err)
		return compiled
	}
	w.key, w.sum, w.time, w.id = value("key", w.Key), value("sum", w.Sum), value("time", w.Time), value("id", w.ID)
	if w.Filter != "" {
		var err error
		w.filter, err = filter.Compile(w.Filter)
		note("filter", err)
	}
	return first
}

// fingerprint covers all that gives a window's stored entries their meaning.
func (w *windowPlan) fingerprint(input broker.TopicID) string {
	meaning := []string{input.String(), w.Name, w.Filter, w.Key, w.Sum, w.Time, w.ID, w.spec.Zone.String()}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %d %d", meaning, w.spec.Kind, w.spec.Size))
	return hex.EncodeToString(digest[:8])
}
