package groups

import (
	"time"

	"github.com/eventweir/weir/broker"
)

// The failures of groups.
const (
	CodeGroupNotFound    broker.Code = "group_not_found"
	CodeTopicsMismatch   broker.Code = "topics_mismatch"
	CodeInvalidReceipt   broker.Code = "invalid_receipt"
	CodeLeaseLost        broker.Code = "lease_lost"
	CodeAlreadyCommitted broker.Code = "already_committed"
	// CodePushGroup refuses a poll of a group that pushes, or the reverse.
	CodePushGroup broker.Code = "push_group"
)

// Limits on a poll and its lease.
const (
	MaxWait      = 5 * time.Minute
	MaxEvents    = 10_000
	MaxPollBytes = 64 << 20
	// MaxLease bounds a lease, counted from its poll, extensions included.
	MaxLease = 12 * time.Hour
)

// Poll asks a group for events. Zero values select the defaults, except in Wait.
type Poll struct {
	// Topics is required by the poll that creates the group. Later it may be
	// empty, and must otherwise be the group's.
	Topics []string
	// Start is where a group that this poll creates begins.
	Start Point
	// Ack is a receipt to acknowledge first.
	Ack string
	// Consumer makes the caller a member under this name.
	Consumer string
	Wait     time.Duration
	Max      int // default 100
	MaxBytes int // default 4 MiB
	MinBytes int
	// MaxEach, if set, bounds the events from one partition, under OrderPartition,
	// and their bytes in proportion.
	MaxEach int
	Lease   time.Duration // default: the group's
	// AutoCommit acknowledges the events before they are returned: at most once.
	AutoCommit bool
	Isolation  broker.Isolation
	// ForPush marks the polls of package push, the only ones that a group with a
	// Push setting accepts. They never create a group.
	ForPush bool
	// Memory, if set, shrinks or refuses the batch to fit a budget.
	Memory Memory
	// Vet, if set, sees a batch before it is handed over or auto-committed. An error
	// fails the poll, and frees the events at no cost in attempts. It must not block.
	Vet func(Delivery) error
	// OnAck, if set, is called on the caller's goroutine once Ack is stored.
	OnAck func()
}

// Memory is a budget for delivered events. It is asked only when there may be
// some, so a waiting poll holds none of it. Its methods must not block.
type Memory interface {
	// Room returns how many of wantBytes may be fetched now.
	Room(wantBytes int) int
	// Full reports that there would be no room even if nothing were reserved.
	Full() bool
	// Reserve keeps bytes from other groups or, if negative, gives them back,
	// which may be after the poll has returned.
	Reserve(bytes int)
	// Hold charges for events that are about to be returned.
	Hold(events []Event)
}

// Delivery answers a Poll: events under a receipt, or the reason for none.
type Delivery struct {
	Events []Event
	// Receipt and LeaseExpires are unset after an auto-commit.
	Receipt      string
	LeaseExpires time.Time
	Reason       Reason
	// Gaps are repeated until a batch that came with them has been settled.
	Gaps []Gap
}

// Event is a delivered record.
type Event struct {
	broker.Record
	Topic     string
	Partition int32
	// TopicID is that of the topic it was read from: for a redriven event, the dead letters'.
	TopicID broker.TopicID
	// Attempt counts this event's deliveries to the group, from 1.
	Attempt int
	// Redriven marks a dead letter that was handed back, out of its place in the order.
	Redriven bool
}

// Position returns the name by which an Ack knows the event.
func (e *Event) Position() Position {
	return Position{Topic: e.Topic, Partition: e.Partition, Offset: e.Offset}
}

// Reason says why a poll returned no events.
type Reason string

// The reasons.
const (
	ReasonCaughtUp Reason = "caught_up"
	ReasonLeased   Reason = "leased"
	ReasonBackoff  Reason = "backoff"
	ReasonPaused   Reason = "paused"
	// ReasonOverloaded means that Poll.Memory had no room.
	ReasonOverloaded Reason = "overloaded"
	ReasonNoTopic    Reason = "no_topic"
)

// Gap reports offsets [From, To) that retention or a repair removed before the group had finished them.
type Gap struct {
	Topic     string
	Partition int32
	From, To  int64
}

// Position names an offset in a partition.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Point is a place in every partition: the zero Point is the earliest.
type Point struct {
	Latest bool
	// Time, if set, selects the first event that arrived at or after it.
	Time time.Time
}

// Ack settles the lease behind a receipt. Events that it does not name are
// acknowledged, except that under an order those after a retried one are
// delivered again after it.
type Ack struct {
	Receipt string
	// Retry names events to deliver again, and Reject events to dead-letter.
	Retry, Reject []Position
	// Only, unless nil, names the events to acknowledge. Those that no list names
	// are then released at no cost in attempts.
	Only []Position
	// Reason is why events are retried or rejected, unless Reasons gives their own.
	Reason  string
	Reasons map[Position]string
	// Delay, if set, replaces the group's backoff for the retried events.
	Delay *time.Duration
}

// Seek moves a group: to Offsets if there are any, and otherwise to To.
type Seek struct {
	To      Point
	Offsets []Position
	DryRun  bool
}

// Sought holds a group's committed offsets on both sides of a Seek.
type Sought struct {
	Before, After []Position
}

// Description is a group's settings and present state.
type Description struct {
	Name     string
	Settings Settings
	// Incarnation changes when the group is sought, or deleted and created again.
	Incarnation string
	// Kafka reports that Kafka clients consume the group, or were the last to.
	Kafka   bool
	Members []Member
	Leases  []Lease
	Lag     int64
	// Redriving is at most how many dead letters were handed back and are unfinished.
	Redriving int64
	Offsets   []Offset
	Blocked   []Block
	// Gaps holds the latest gap of each partition that has had one.
	Gaps []Gap
}

// Member is a named consumer and the partitions assigned to it.
type Member struct {
	Name       string
	LastSeen   time.Time
	Partitions []TopicPartition
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Lease describes a batch that a consumer holds. It never reveals the receipt.
type Lease struct {
	Consumer   string // empty for an anonymous worker
	Events     int
	Expires    time.Time
	Partitions []TopicPartition
}

// Offset is a group's progress in one partition.
type Offset struct {
	Topic     string
	TopicID   broker.TopicID
	Partition int32
	// Committed is the first offset that is not acknowledged.
	Committed int64
	End       int64
	Lag       int64
}

// Block says what holds a partition up.
type Block struct {
	Position
	// Cause is "event" (a failing one), "transaction" (an open one), "member" (a
	// silent one), "unreadable" or "look_ahead" (too many unfinished events).
	Cause  string
	Since  time.Time
	Detail string
}
