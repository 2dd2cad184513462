package groups

import "time"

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

// Backoff bounds the delay before a failed event is delivered again.
type Backoff struct {
	Min, Max time.Duration
}
