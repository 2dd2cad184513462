package mirror

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/site"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/units"
)

const (
	maxPatterns            = 1000
	defaultRefresh         = 2 * time.Second
	minRefresh, maxRefresh = 50 * time.Millisecond, time.Hour
)

// Definition is a mirror's settings. It has one of From and To, and the other end is this Weir.
type Definition struct {
	From *Remote `json:"from,omitempty"`
	To   *Remote `json:"to,omitempty"`
	// Names at the source, in which * stands for any text.
	Topics  []string `json:"topics" example:"orders,payments.*"`
	Exclude []string `json:"exclude,omitempty"`
	// Goes before the name of each copy that rename does not name.
	Prefix string `json:"prefix,omitempty"`
	// From a topic's name to that of its copy.
	Rename map[string]string `json:"rename,omitempty"`
	// The groups whose offsets are translated, as names or patterns. By default, none.
	Groups        []string `json:"groups,omitempty"`
	ExcludeGroups []string `json:"exclude_groups,omitempty"`
	// Leaves out the events that a mirror brought to the source.
	SkipCopies bool `json:"skip_copies,omitempty"`
	// How often topics, groups and lag are looked at. The default is 2s.
	Refresh units.Duration `json:"refresh,omitempty,omitzero"`
}

// remote returns the far end, and the name of its field.
func (d Definition) remote() (*Remote, string) {
	if d.From != nil {
		return d.From, "from"
	}
	return d.To, "to"
}

func (d Definition) topics() site.Selection {
	return site.Selection{Include: d.Topics, Exclude: d.Exclude}
}

func (d Definition) copyOf(topic string) string { return cmp.Or(d.Rename[topic], d.Prefix+topic) }

func (d Definition) refresh() time.Duration { return cmp.Or(time.Duration(d.Refresh), defaultRefresh) }

// Redacted returns a copy that is fit to show.
func (d Definition) Redacted() Definition {
	d.From, d.To = d.From.redacted(), d.To.redacted()
	return d
}

// Validate finds the mistakes that need no I/O.
func (d Definition) Validate() error {
	switch {
	case d.From == nil && d.To == nil:
		return supervise.Invalid("", `give "from" to copy to this Weir, or "to" to copy from it, as in {"from": {"weir": "https://primary:8080"}}`)
	case d.From != nil && d.To != nil:
		return supervise.Invalid("to", `one end of a mirror is this Weir, so give "from" or "to", not both`)
	case len(d.Topics) == 0:
		return supervise.Invalid("topics", `name the topics to copy, as in ["orders", "payments.*"], or ["*"] for all`)
	case d.refresh() < minRefresh || d.refresh() > maxRefresh:
		return supervise.Invalid("refresh", "it must be from 50ms to 1h")
	case len(d.Rename) > maxPatterns:
		return supervise.Invalid("rename", "it has %d names; the limit is %d, and a prefix covers any number", len(d.Rename), maxPatterns)
	}
	if err := broker.CheckName("topic", d.Prefix+"x"); err != nil {
		return supervise.Invalid("prefix", "no topic's name can begin with %.64q; use letters, digits, '.', '_' and '-'", d.Prefix)
	}
	remote, field := d.remote()
	return cmp.Or(
		remote.validate(field),
		checkPatterns("topics", d.Topics), checkPatterns("exclude", d.Exclude),
		checkPatterns("groups", d.Groups), checkPatterns("exclude_groups", d.ExcludeGroups),
		d.checkRenames(),
	)
}

func checkPatterns(field string, patterns []string) error {
	if len(patterns) > maxPatterns {
		return supervise.Invalid(field, `it has %d entries; the limit is %d, and a pattern such as "orders.*" covers many names`, len(patterns), maxPatterns)
	}
	for i, pattern := range patterns {
		path := fmt.Sprintf("%s[%d]", field, i)
		if pattern == ".*" {
			return supervise.Invalid(path, `a pattern is not a regular expression; write "*" for all`)
		}
		if broker.CheckName("topic", strings.ReplaceAll(pattern, "*", "x")) != nil {
			return supervise.Invalid(path, `%.64q matches nothing that can be copied; write one name, such as "orders", in which * may stand for any text`, pattern)
		}
	}
	return nil
}

func (d Definition) checkRenames() error {
	for _, from := range slices.Sorted(maps.Keys(d.Rename)) {
		if err := cmp.Or(broker.CheckName("topic", from), broker.CheckName("topic", d.Rename[from])); err != nil {
			return supervise.Invalid("rename."+from, "%v", err)
		}
	}
	return nil
}
