// Package broker defines Weir's model (events, topics, partitions, offsets)
// and the Engine that stores it, and turns what a producer sends into a Commit.
//
// Everything durable goes through Engine.Commit. Code above an Engine may not
// assume one process, gapless offsets, or that a commit becomes visible on all
// of its partitions at the same instant.
package broker

import (
	"context"
	"time"
)

// Engine stores topics, group offsets and keyed state. Its methods are safe
// for concurrent use. Failures that a caller can act on are of type *Error.
type Engine interface {
	Transactor
	Locator

	// CreateTopic fails with CodeTopicExists if the name is taken.
	CreateTopic(ctx context.Context, name string, config TopicConfig) (Topic, error)
	// UpdateTopic applies change to the topic's current configuration, atomically.
	UpdateTopic(ctx context.Context, id TopicID, change func(*TopicConfig)) (Topic, error)
	// DeleteTopic removes a topic, its records and every group's offsets in it.
	DeleteTopic(ctx context.Context, id TopicID) error
	// Truncate removes the records that arrived before a time and frees their space.
	Truncate(ctx context.Context, id TopicID, before time.Time) error
	// Topic finds a topic by name.
	Topic(ctx context.Context, name string) (Topic, error)
	// TopicByID finds a topic by id.
	TopicByID(ctx context.Context, id TopicID) (Topic, error)
	// Topics lists every topic, internal ones included, sorted by name.
	Topics(ctx context.Context) ([]Topic, error)
	// TopicDefaults is DefaultTopicConfig with the replication that is safe here.
	TopicDefaults() TopicConfig
	// Replicas describes each partition of a topic, in partition order. It is
	// empty on an engine that does not replicate.
	Replicas(ctx context.Context, id TopicID) ([]Replicas, error)

	// Commit applies c whole or not at all. Placement i describes c.Appends[i].
	//
	// Once the commit is under way, ctx no longer interrupts it: an error means
	// that nothing was stored, unless its code is CodeOutcomeUnknown. The engine
	// keeps no reference to c's memory after it returns.
	Commit(ctx context.Context, c Commit) ([]Placement, error)

	// Fetch reads durable records from one partition. It does not wait for any.
	Fetch(ctx context.Context, f Fetch) (Fetched, error)
	// Bounds describes each partition of a topic, in partition order.
	Bounds(ctx context.Context, id TopicID) ([]Bounds, error)
	// OffsetAt returns the first offset that arrived at or after t, or else the
	// partition's end.
	OffsetAt(ctx context.Context, p Partition, t time.Time) (int64, error)
	// Lost returns, in order, the parts of a range whose records were given up
	// to damage. Fetch passes over them as it does over compacted offsets, so a
	// reader that must account for every event asks here. None is added while
	// the engine is open, and none lies before the partition's start.
	Lost(ctx context.Context, p Partition, within Range) ([]Range, error)
	// Watch sends on wake, without blocking, after the named topic is created,
	// changed or deleted or its bounds move. Give wake a buffer of one, and
	// start watching before the first read.
	Watch(topic string, wake chan<- struct{}) (stop func())

	// Offsets returns a group's committed offsets.
	Offsets(ctx context.Context, group string) (map[Partition]int64, error)
	// State returns the keyed state whose keys begin with prefix, sorted by key.
	// The caller must not modify the values.
	State(ctx context.Context, prefix string) ([]State, error)
	// WatchState is Watch for the keyed state whose keys begin with prefix,
	// whichever gateway changes it.
	WatchState(prefix string, wake chan<- struct{}) (stop func())
	// Own takes exclusive ownership of a name. When it returns, every commit of
	// an earlier owner is either visible or will fail with CodeFenced. It fails
	// with CodeNotOwner if the name is another gateway's to own.
	Own(ctx context.Context, name string) (Owner, error)

	// Epoch names this history of the store. It changes when the log may have
	// gone backwards, so that caches of the log keyed by it start afresh.
	Epoch() string
	// Health is nil while the engine can make commits durable.
	Health() error
	// Close finishes the commits under way and releases the engine's resources.
	Close() error
}

// Owner is exclusive ownership of a name. See Engine.Own.
type Owner interface {
	// Lost is closed once ownership has been released or taken by another.
	Lost() <-chan struct{}
	// Release gives ownership up. It may be called more than once.
	Release()
}

// Commit is one atomic write.
type Commit struct {
	// Appends to the same partition are stored in the order given.
	Appends []Append
	Offsets []GroupOffset
	State   []State
	// Owner, if set, makes the commit fail with CodeFenced once it is lost.
	Owner Owner
	Acks  Acks

	// Txn, if set, makes Appends part of an open transaction. End commits that
	// transaction in the same step, and only then may there be Offsets or State.
	// Ending a transaction twice fails with CodeTransactionCommitted.
	Txn TxnID
	End bool
}

// Acks says how far a commit has come when Engine.Commit returns. An engine
// may wait longer than asked. Readers see only what is durable, whatever it is.
type Acks uint8

// The levels of acknowledgement.
const (
	AcksAll     Acks = iota // durable: survives power loss
	AcksWritten             // handed to the operating system: survives a crash of the process
	AcksQueued              // accepted; placements have the offset -1
)

// Append is an event bound for a partition.
type Append struct {
	Partition Partition
	Event     Event
	Dedup     Dedup
}

// Dedup says how an event's id takes part in deduplication. An Engine only
// remembers whether it does (Record.Indexed); package dedup acts on it.
type Dedup uint8

// The kinds of deduplication.
const (
	DedupOff       Dedup = iota // the id is Weir's own and is not indexed
	DedupStrict                 // a repeated id with another key or value is CodeIDConflict
	DedupByID                   // a repeated id is a duplicate whatever it carries
	DedupIndexOnly              // the event is stored in any case, and makes later ones duplicates
)

// Placement says where an appended event is stored.
type Placement struct {
	Partition int32
	Offset    int64
	// Duplicate reports that the event was already there, at this place.
	Duplicate bool
}

// GroupOffset sets the next offset that a group will read from a partition.
// A negative Offset forgets it. An offset in a deleted topic is ignored.
type GroupOffset struct {
	Group     string
	Partition Partition
	Offset    int64
}

// State is one entry of small keyed state. In a Commit, a nil Value deletes it.
type State struct {
	Key   string
	Value []byte
}

// Isolation selects which records of transactions a read sees.
type Isolation uint8

// The isolation levels.
const (
	ReadCommitted   Isolation = iota // stops at the first open transaction and skips aborted ones
	ReadUncommitted                  // sees every durable record
)

// Fetch asks for the records of a partition from Offset on. An Offset outside
// the partition's bounds is not an error: reading begins at the start, or
// returns nothing.
type Fetch struct {
	Partition Partition
	Offset    int64
	// MaxRecords and MaxBytes (by Event.Size) bound the result, but the first
	// record is returned however large it is.
	MaxRecords int
	MaxBytes   int
	Isolation  Isolation
	// OnlyIndexed skips the records whose ids take no part in deduplication.
	OnlyIndexed bool
}

// Fetched is the result of a Fetch. The caller owns its memory.
type Fetched struct {
	Records []Record
	// Next is the offset to fetch next. It can advance with no records returned,
	// so a reader has caught up only when Next reaches Bounds.Limit.
	Next   int64
	Bounds Bounds
}

// Range is the offsets [From, To).
type Range struct{ From, To int64 }

// Bounds describes the durable part of a partition: offsets [Start, End).
type Bounds struct {
	Start int64
	// Stable is the first offset of the oldest open transaction, or else End.
	Stable int64
	End    int64
	// Bytes is the space that the partition's records take on disk.
	Bytes int64
}

// Limit is the offset at which a reader with the given isolation must stop.
func (b Bounds) Limit(isolation Isolation) int64 {
	if isolation == ReadUncommitted {
		return b.End
	}
	return b.Stable
}
