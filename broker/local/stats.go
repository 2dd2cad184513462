package local

import (
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
)

// Observe sets the engine's observer. It may be called at any time.
func (e *Engine) Observe(o broker.DiskObserver) { e.observer.Store(&o) }

// appended is shared by the versions of one topic.
type appended struct{ events, bytes atomic.Int64 }

// Stats never waits for the committer. An error concerns only FreeBytes.
func (e *Engine) Stats() (broker.DiskStats, error) {
	topics := e.catalog.topics()
	s := broker.DiskStats{
		Topics:       make([]broker.TopicStats, len(topics)),
		BacklogBytes: e.checkpointer.backlog.Load(), ReservedBytes: e.opts.MinFreeBytes,
	}
	for i, t := range topics {
		s.Topics[i] = broker.TopicStats{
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
