package local

import (
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
)

// Observer is told how long the engine's work takes. Its methods must not block.
type Observer interface {
	// Synced follows each round: its commits, its journal entry's size, and its sync.
	Synced(commits, bytes int, took time.Duration)
	// Checkpointed follows each checkpoint that was saved.
	Checkpointed(took time.Duration)
}

// Observe sets the engine's observer. It may be called at any time.
func (e *Engine) Observe(o Observer) { e.observer.Store(&o) }

// Stats describes the engine. Its counts begin when the engine opens.
type Stats struct {
	// Topics is sorted by name, and includes internal ones.
	Topics []TopicStats
	// BacklogBytes is the journal that a recovery would now replay.
	BacklogBytes int64
	// With less than ReservedBytes free, appends are refused.
	FreeBytes, ReservedBytes int64
}

// TopicStats describes a topic. Bytes are counted as they are stored.
type TopicStats struct {
	ID         broker.TopicID
	Name       string
	Partitions int
	// Events and Bytes count what was appended, if only by a transaction that
	// was then aborted.
	Events, Bytes int64
	StoredBytes   int64
}

// appended is shared by the versions of one topic.
type appended struct{ events, bytes atomic.Int64 }

// Stats never waits for the committer. An error concerns only FreeBytes.
func (e *Engine) Stats() (Stats, error) {
	topics := e.catalog.topics()
	s := Stats{
		Topics:       make([]TopicStats, len(topics)),
		BacklogBytes: e.checkpointer.backlog.Load(), ReservedBytes: e.opts.MinFreeBytes,
	}
	for i, t := range topics {
		s.Topics[i] = TopicStats{
			ID: t.ID, Name: t.Name, Partitions: len(t.partitions),
			Events: t.appended.events.Load(), Bytes: t.appended.bytes.Load(),
		}
		for _, partition := range t.partitions {
			s.Topics[i].StoredBytes += partition.Bounds().Bytes
		}
	}
	var err error
	s.FreeBytes, err = e.opts.FS.Free(e.opts.Dir)
	return s, err
}

// syncRound syncs the round under way, and counts it.
func (e *Engine) syncRound(commits int) error {
	began := time.Now()
	if err := e.journal.Sync(); err != nil {
		return err
	}
	if o := e.observer.Load(); o != nil {
		(*o).Synced(commits, len(e.committer.entry), time.Since(began))
	}
	for i := range e.committer.targets {
		t := &e.committer.targets[i]
		t.topic.appended.events.Add(t.events)
		t.topic.appended.bytes.Add(int64(t.bytes))
	}
	return nil
}

func (e *Engine) noteCheckpoint(began time.Time) {
	if o := e.observer.Load(); o != nil {
		(*o).Checkpointed(time.Since(began))
	}
}
