package local

import (
	"cmp"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

// surplus is how many bytes each partition's files hold that nothing accounts for.
//
// Segments are written before the journal, so a crash can leave one round's
// worth. But it is also the only trace of last entries that were destroyed with
// their headers. Nothing tells the two apart for sure, so it is reported and
// does not stop a start. Appends that waited in memory (log.Policy.Lazy) leave no trace.
type surplus map[broker.Partition]int64

const surplusMeaning = "a crash in the middle of a write leaves such events, which were never acknowledged as durable, " +
	"but so does the destruction of the journal's end"

// measureSurplus counts all that lies beyond a checkpoint. After a clean stop
// that can only be what refused writes left, and is not counted.
func (e *Engine) measureSurplus(saved *checkpointFile) (surplus, error) {
	s := surplus{}
	if sealed, err := journal.IsSealed(e.journalOptions()); sealed || err != nil {
		return s, err
	}
	logs := saved.logs()
	return s, e.eachTopicDir(func(id broker.TopicID, files []disk.Entry) error {
		for index, bytes := range log.Unsaved(files, logs[id.String()]) {
			s[broker.Partition{Topic: id, Index: index}] = bytes
		}
		return nil
	})
}

// deducting returns an apply that also takes the journal's appends off the surplus.
func (s surplus) deducting(apply func(opKind, []byte) error) func(opKind, []byte) error {
	return func(kind opKind, body []byte) error {
		if kind == opAppend {
			p, frames := cutPartition(body)
			s[p] -= int64(len(frames))
		}
		return apply(kind, body)
	}
}

// unjournaled is the end of a partition that reached its files and not the journal.
type unjournaled struct {
	broker.Partition
	name  string
	bytes int64
}

// left lists, in order, the partitions that still have a surplus after the replay.
func (s surplus) left(c *catalog) (left []unjournaled) {
	for p, bytes := range s {
		if t, _, err := c.partition(p); err == nil && bytes > 0 {
			left = append(left, unjournaled{Partition: p, name: t.Name, bytes: bytes})
		}
	}
	slices.SortFunc(left, func(a, b unjournaled) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.Index, b.Index)) })
	return left
}

func (e *Engine) logSurplus(s surplus) {
	const maxLines = 20
	left := s.left(&e.catalog)
	for _, u := range left[:min(len(left), maxLines)] {
		e.opts.Logger.Warn("dropped events that the journal lacks; "+surplusMeaning, "topic", u.name, "partition", u.Index,
			"offset", e.catalog.byID[u.Topic].partitions[u.Index].Bounds().End, "bytes", u.bytes, "partitions_affected", len(left))
	}
}
