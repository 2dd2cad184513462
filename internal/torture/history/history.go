// Package history is what Weir's clients did and saw in a run, and the checker
// that holds it against Weir's promises. It does no I/O and knows nothing of
// how Weir works.
//
// Each event has a value that no other has, so whatever is read can be traced
// to the one write that made it.
package history

import (
	"fmt"
	"time"
)

// History is one run. Every read in it is read_committed.
type History struct {
	// Writes holds each producer's in the order in which it made them.
	Writes []Write
	Reads  []Read
	Polls  []Poll
	Acks   []Ack
	// Groups holds the groups, which have all consumed their topics to the end.
	Groups []Group
	// Logs is what the partitions held at the end, after a last crash.
	Logs []Log
	Bank Bank
	// Retention concerns the Logs that are Trimmed.
	Retention Retention
	// Unfinished says that the run was cut short, so there are no Logs and no Bank.
	Unfinished bool

	// Surprises are replies that no fault excuses, and waits that never ended.
	Surprises []string
	// Counts says how often each thing happened. Those in Required must have.
	Counts   map[string]int
	Required []string
}

// Tick orders the moments of a run: each is later than all smaller ones.
type Tick int64

// Partition names a partition.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

// Position is a place in a partition.
type Position struct {
	Partition
	Offset int64 `json:"offset"`
}

func (p Position) String() string { return fmt.Sprintf("%s/%d@%d", p.Topic, p.Index, p.Offset) }

// Record is an event as it was read.
type Record struct {
	Position
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Gap is the offsets [From, To), which Weir said that retention had removed.
type Gap struct {
	Partition
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Outcome is what a writer came to know of its write.
type Outcome string

// The outcomes.
const (
	Acknowledged Outcome = "acknowledged"
	Refused      Outcome = "refused" // or aborted, timed out or fenced
	Unknown      Outcome = "unknown"
)

// Write is a request with all its retries, or a transaction.
type Write struct {
	Producer     string
	Began, Ended Tick
	Outcome      Outcome
	Events       []Event
	// Group is set if the write also acknowledges the Input of each event.
	Group string `json:",omitempty"`
}

// Event is an event as it was sent.
type Event struct {
	Topic, Key, Value string
	// Told holds the position that each reply gave it.
	Told []Position `json:",omitempty"`
	// Input is the value of the event that this one was made from.
	Input string `json:",omitempty"`
}

// Read is a reply to a read of a partition, which covers the offsets [From, Next).
type Read struct {
	Partition
	From, Next int64
	Records    []Record
	Gaps       []Gap `json:",omitempty"`
}

// Poll is a reply to a poll.
type Poll struct {
	Group        string
	Began, Ended Tick
	Records      []Record
	Gaps         []Gap `json:",omitempty"`
}

// Ack is an acknowledgement that stores nothing else, and that was not refused.
type Ack struct {
	Group, Receipt string
	// Began is before the Began of a poll that carries it.
	Began Tick
	// Confirmed is false if its outcome is unknown.
	Confirmed bool
	Records   []Record
}

// Group is a consumer group. Order is "partition", "key" or "none".
type Group struct {
	Name, Order string
	Topics      []string
}

// Log is the contents of a partition, from Start on.
type Log struct {
	Partition
	Start   int64
	Records []Record
	// Compacted and Trimmed say that compaction or retention may remove records.
	Compacted, Trimmed bool
}

// Retention is a topic's limits, and what came of them.
type Retention struct {
	// A record may go if it is older than Age, or if Bytes remain without it.
	Age   time.Duration
	Bytes int64
	// RecordBytes is the most that an offset takes on disk.
	RecordBytes int64
	// Extents is in order, and has each partition once more after the Logs were read.
	Extents []Extent
	Jumps   []Jump
}

// Extent is Weir's word that a partition holds the offsets [Start, End).
type Extent struct {
	Partition
	Start, End, Bytes int64
	Began, Ended      Tick
	// Elapsed is the real time since the run began.
	Elapsed time.Duration
}

// Jump is a setting of the clock.
type Jump struct {
	Began, Ended Tick
	By           time.Duration
}

// Bank is a database, and what change capture and alerts made of it. A row or
// an alert is text that is the same whichever side it came from.
type Bank struct {
	// Rows and Due are what Postgres says at the end: its rows, and the alerts
	// that its own trigger found to be due.
	Rows, Due []string
	// Logged is every change, as a trigger noted it.
	Logged []Change
	// Changes and Alerts are Weir's.
	Changes []Change
	Alerts  []string
}

// Change is an event of change capture. Op is "r", "c", "u" or "d".
type Change struct{ Op, Key, Row string }
