package groups

import (
	"cmp"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
	"github.com/eventweir/weir/internal/filter"
)

// Settings is what a user can configure on a group.
type Settings struct {
	Topics []string
	// Start is where the group began. Changing it later moves nothing.
	Start   Point
	Order   Order
	Lease   time.Duration
	Paused  bool
	Backoff Backoff
	// MaxAttempts is how often an event may fail on its own account (alone in its
	// batch, or named in Ack.Retry) before it is dead-lettered. 0 is no limit,
	// except that a group that pushes then gets DefaultPushAttempts.
	MaxAttempts int
	// DeadLetter is the topic for dead letters. Empty selects "{group}.dead".
	DeadLetter string
	// Filter is a CEL expression over an event; the group skips those for which
	// it is not true.
	Filter string
	// SkipDuplicates is how long an acknowledged id is not delivered again.
	SkipDuplicates time.Duration
	// Push, if it has a URL, makes Weir deliver the group's events there.
	Push Push
}

// Push is where a group delivers to.
type Push struct {
	URL    string
	Secret string
	// Concurrency bounds the requests in flight; 0 selects package push's default.
	Concurrency int
}

// DefaultPushAttempts is the MaxAttempts of a group that pushes and names none.
const DefaultPushAttempts = 20

// Order says what a lease excludes other consumers from.
type Order string

// The orders.
const (
	OrderPartition Order = "partition" // its partitions: Kafka's guarantee
	OrderKey       Order = "key"       // its keys
	OrderNone      Order = "none"      // only its events: a work queue
)

var orders = map[Order]machine.Order{OrderPartition: machine.ByPartition, OrderKey: machine.ByKey, OrderNone: machine.Unordered}

// Backoff bounds the delay before a failed event is delivered again.
type Backoff struct {
	Min, Max time.Duration
}

const (
	maxTopics = 1_000
	maxDelay  = 7 * 24 * time.Hour
)

func defaultSettings() Settings {
	return Settings{
		Order:   OrderPartition,
		Lease:   30 * time.Second,
		Backoff: Backoff{Min: 100 * time.Millisecond, Max: time.Minute},
	}
}

func (s *Settings) machineConfig() machine.Config {
	return machine.Config{
		Order: orders[s.Order], BackoffMin: s.Backoff.Min, BackoffMax: s.Backoff.Max,
		MaxAttempts: s.maxAttempts(), LookAhead: MaxEvents,
	}
}

func (s *Settings) maxAttempts() int {
	if s.Push.URL != "" {
		return cmp.Or(s.MaxAttempts, DefaultPushAttempts)
	}
	return s.MaxAttempts
}

// resolved returns a copy with the defaults that depend on the rest filled in.
func (s Settings) resolved(group string) Settings {
	s.Topics, s.MaxAttempts, s.DeadLetter = slices.Clone(s.Topics), s.maxAttempts(), s.deadLetter(group)
	return s
}

func (s *Settings) deadLetter(group string) string {
	return cmp.Or(s.DeadLetter, broker.DeadLetterTopic(group))
}

// rereads reports whether going from s to next changes what the machine has
// made of the events it has read.
func (s *Settings) rereads(next *Settings) bool {
	return !slices.Equal(s.Topics, next.Topics) || s.Order != next.Order || s.Filter != next.Filter || s.SkipDuplicates != next.SkipDuplicates
}

func (s *Settings) compileFilter() (f *filter.Filter, err error) {
	if s.Filter != "" {
		if f, err = filter.Compile(s.Filter); err != nil {
			return nil, broker.Errorf(broker.CodeInvalidConfig, "filter: %w", err)
		}
	}
	return f, nil
}

// topicSet returns names sorted and without repeats.
func topicSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (s *Settings) validate(group string) error {
	invalid := func(format string, args ...any) error {
		return broker.Errorf(broker.CodeInvalidConfig, format, args...)
	}
	for _, name := range s.Topics {
		if err := broker.CheckName("topic", name); err != nil {
			return err
		}
	}
	_, knownOrder := orders[s.Order]
	switch {
	case len(s.Topics) == 0:
		return invalid("topics is empty; a group needs at least one topic to read")
	case len(s.Topics) > maxTopics:
		return invalid("topics names %d topics; a group can read up to %d", len(s.Topics), maxTopics)
	case !knownOrder:
		return invalid("order is %q; use partition, key or none", s.Order)
	case s.Lease <= 0 || s.Lease > MaxLease:
		return invalid("lease is %s; it must be more than 0s and at most %s", s.Lease, MaxLease)
	case s.Backoff.Min < 0 || s.Backoff.Max < s.Backoff.Min || s.Backoff.Max > maxDelay:
		return invalid("backoff is from %s to %s; min must not exceed max, nor max 7d", s.Backoff.Min, s.Backoff.Max)
	case s.MaxAttempts < 0:
		return invalid("max_attempts is %d; give a positive number, or null for no limit", s.MaxAttempts)
	case s.SkipDuplicates < 0:
		return invalid("skip_duplicates is %s; give a positive duration, or null to turn it off", s.SkipDuplicates)
	case slices.Contains(s.Topics, s.deadLetter(group)):
		return invalid("dead_letter is %q, which the group reads, so a dead letter would come straight back; set it to another topic", s.deadLetter(group))
	case s.DeadLetter != "":
		return broker.CheckName("dead-letter topic", s.DeadLetter)
	}
	return nil
}
