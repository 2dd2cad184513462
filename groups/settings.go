package groups

import (
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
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
}

// Order says what a lease excludes other consumers from.
type Order string

// OrderPartition leases whole partitions: Kafka's guarantee.
const OrderPartition Order = "partition"

var orders = map[Order]machine.Order{OrderPartition: machine.ByPartition}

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
	return machine.Config{Order: orders[s.Order], BackoffMin: s.Backoff.Min, BackoffMax: s.Backoff.Max, LookAhead: MaxEvents}
}

func (s Settings) clone() Settings {
	s.Topics = slices.Clone(s.Topics)
	return s
}

// topicSet returns names sorted and without repeats.
func topicSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (s *Settings) validate() error {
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
		return invalid("order is %q; use partition", s.Order)
	case s.Lease <= 0 || s.Lease > MaxLease:
		return invalid("lease is %s; it must be more than 0s and at most %s", s.Lease, MaxLease)
	case s.Backoff.Min < 0 || s.Backoff.Max < s.Backoff.Min || s.Backoff.Max > maxDelay:
		return invalid("backoff is from %s to %s; min must not exceed max, nor max 7d", s.Backoff.Min, s.Backoff.Max)
	}
	return nil
}
