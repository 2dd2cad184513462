package broker

import "time"

// TopicStats describes a topic. Bytes are counted as they are stored.
type TopicStats struct {
	ID         TopicID
	Name       string
	Partitions int
	// Events and Bytes count what this gateway has appended since it started, if
	// only in a transaction that was then aborted.
	Events, Bytes int64
	StoredBytes   int64
}

// DiskStats describes an engine that has a disk of its own.
type DiskStats struct {
	// Topics is sorted by name, and includes internal ones.
	Topics []TopicStats
	// BacklogBytes is the journal that a recovery would now replay.
	BacklogBytes int64
	// With less than ReservedBytes free, appends are refused.
	FreeBytes, ReservedBytes int64
}

// DiskObserver is told how long such an engine's work takes. Its methods must not block.
type DiskObserver interface {
	// Synced follows each round: its commits, its journal entry's size, and its sync.
	Synced(commits, bytes int, took time.Duration)
	// Checkpointed follows each checkpoint that was saved.
	Checkpointed(took time.Duration)
}
