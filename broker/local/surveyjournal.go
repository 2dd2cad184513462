package local

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

// gap is journal entries that are lost. They are lost whole, and so are their
// requests: events that reached a segment are not taken from there, since
// without the positions and acknowledgements beside them they would be doubled.
type gap struct {
	finding int
	// bytes is of this gap and all before it. A record takes at least one, so
	// no more offsets than that can have been given out.
	bytes int64
	// settled holds the partitions whose end a later entry has shown.
	settled map[broker.Partition]bool
}

func (s *survey) replay(ctx context.Context) error {
	surplus, err := s.measureSurplus(s.saved)
	if err != nil {
		return err
	}
	err = journal.Scan(s.journalOptions(), s.saved.Journal, journal.Visitor{
		Plausible:  plausible,
		Flaw:       func(f journal.Flaw) error { s.noteFlaw(f); return nil },
		Unreadable: func(path string, block int64) bool { return s.unreadable[path][block] },
		Apply: func(payload []byte) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return ops(payload).each(surplus.deducting(s.replayOp))
		},
	})
	if err != nil {
		return err
	}
	if s.gap == nil {
		left := surplus.left(&s.catalog)
		for _, u := range left {
			s.find(Note, s.topicDir(u.Topic), 0, fmt.Errorf("topic %q, partition %d, has %d bytes from offset %d on that the journal lacks, "+
				"and a start drops them; %s", u.name, u.Index, u.bytes, s.salvage(u.Partition).End(), surplusMeaning))
		}
		if len(left) > 0 {
			_, err = s.examineUnsaved()
		}
		return err
	}
	written, err := s.examineUnsaved()
	for _, t := range s.catalog.topics() {
		for i := range int32(len(t.partitions)) {
			s.closeGap(broker.Partition{Topic: t.ID, Index: i}, written)
		}
	}
	for _, t := range s.catalog.openTxns() {
		s.noteState("transaction %s is aborted, though a lost entry may have committed it", t.ID)
	}
	return err
}

func (s *survey) noteFlaw(f journal.Flaw) {
	s.aside = append(s.aside, f.Extents...)
	switch f.Kind {
	case journal.Torn:
		s.find(Note, f.Path, f.Position, fmt.Errorf("%w, as after a crash in the middle of a write; a start drops it", f.Err))
	case journal.Harmless, journal.Flipped:
		s.find(Repairable, f.Path, f.Position, f.Err)
	case journal.Lost:
		next := &gap{finding: s.find(Loss, f.Path, f.Position, f.Err), bytes: f.LostBytes, settled: map[broker.Partition]bool{}}
		if s.gap != nil {
			next.bytes += s.gap.bytes
		}
		s.gap = next
		s.noteState("any acknowledgements, settings, tokens and source positions in the unreadable entries")
		_ = ops(f.Remains).each(func(kind opKind, body []byte) error { // as far as it can be read
			if change := s.describeOp(kind, body); change != "" {
				s.noteState("among them, it seems, %s", change)
			}
			return nil
		})
	}
}

// noteState adds to what the latest gap has cost.
func (s *survey) noteState(format string, args ...any) {
	f, text := &s.report.Findings[s.gap.finding], fmt.Sprintf(format, args...)
	if !slices.Contains(f.State, text) {
		f.State = append(f.State, text)
	}
}

// describeOp names the state that an unchecked operation changes, but never a value.
func (s *survey) describeOp(kind opKind, body []byte) string {
	if !wellFormed(kind, body) {
		return ""
	}
	switch kind {
	case opSetOffset:
		p, rest := cutPartition(body)
		if t := s.catalog.byID[p.Topic]; t != nil {
			return fmt.Sprintf("the offset of group %.250q in topic %q, partition %d", rest[8:], t.Name, p.Index)
		}
	case opSetState:
		return fmt.Sprintf("a change to the state %.250q", body[4:4+be.Uint32(body)])
	case opDeleteState:
		return fmt.Sprintf("the removal of the state %.250q", body)
	case opPutTopic:
		var t storedTopic
		if json.Unmarshal(body, &t) == nil {
			return fmt.Sprintf("the settings of topic %.250q", t.Name)
		}
	case opDeleteTopic:
		if t := s.catalog.byID[broker.TopicID(body)]; t != nil {
			return fmt.Sprintf("the deletion of topic %q", t.Name)
		}
	case opAppend, opTrim, opPutTxn, opSequence, opPutProducer, opEnlist: // what became of records and transactions is worked out
	}
	return ""
}

// replayOp is Engine.apply, but makes up for what the entries in a gap would have done.
func (s *survey) replayOp(kind opKind, body []byte) error {
	switch kind {
	case opAppend, opTrim:
		p, rest := cutPartition(body)
		if err := s.ensure(p); err != nil {
			return err
		}
		salvage := s.salvage(p)
		if kind == opTrim {
			salvage.Trim(int64(be.Uint64(rest)))
			return nil
		}
		if s.gap != nil {
			s.skipTo(p, batch.Frame(rest).BaseOffset(), false)
			s.gap.settled[p] = true
		}
		return salvage.Append(rest)
	case opDeleteTopic:
		if s.gap != nil && s.catalog.byID[broker.TopicID(body)] == nil {
			return nil
		}
	case opPutTopic:
		var stored storedTopic
		if s.gap != nil && json.Unmarshal(body, &stored) == nil {
			if old := s.catalog.byName[stored.Name]; old != nil && old.ID != stored.ID { // its deletion is in the gap
				if err := s.deleteTopic(old.ID); err != nil {
					return err
				}
			}
			delete(s.catalog.byName, recoveredName(stored.ID))
		}
	case opSetOffset, opSetState, opDeleteState, opPutTxn, opSequence, opPutProducer, opEnlist:
	}
	return s.apply(kind, body)
}

func recoveredName(id broker.TopicID) string { return "recovered-" + id.String() }

// ensure makes a partition that only an entry in a gap can have made.
func (s *survey) ensure(p broker.Partition) error {
	if _, _, err := s.catalog.partition(p); err == nil || s.gap == nil {
		return err
	}
	t := broker.Topic{ID: p.Topic, Name: recoveredName(p.Topic), Config: broker.DefaultTopicConfig()}
	if known := s.catalog.byID[p.Topic]; known != nil {
		t = known.Topic
	} else {
		t.Config.Retention = broker.Forever
		s.noteState("the name and settings of the topic that is now %q, unless a later entry gives them", t.Name)
	}
	t.Config.Partitions = p.Index + 1
	s.putTopic(t, nil)
	return nil
}

func (s *survey) skipTo(p broker.Partition, offset int64, unused bool) {
	salvage := s.salvage(p)
	if offset > salvage.End() {
		s.losses = append(s.losses, loss{finding: s.gap.finding, partition: p, first: salvage.End(), next: offset, skipped: unused})
		salvage.SkipTo(offset)
	}
}

// closeGap moves a partition past every offset that a lost entry can have given
// out, and aborts the transactions of which only records are left.
func (s *survey) closeGap(p broker.Partition, written map[broker.Partition]int64) {
	salvage := s.salvage(p)
	if !s.gap.settled[p] {
		s.skipTo(p, written[p], false)
		s.skipTo(p, salvage.End()+s.gap.bytes, true)
	}
	for _, txn := range salvage.OpenTxns() {
		if id := broker.TxnID(txn); s.catalog.txns.open[id] == nil {
			salvage.Abort(txn)
			s.noteState("transaction %s is aborted, though a lost entry may have committed it", id)
		}
	}
}

// examineUnsaved looks at what the segments hold beyond the checkpoint, which
// may be the last copy of events that the journal lacks. It has that set aside,
// and returns how far each partition is seen to have come.
func (s *survey) examineUnsaved() (map[broker.Partition]int64, error) {
	saved, written := map[string]int64{}, map[broker.Partition]int64{}
	for name, segment := range s.saved.segments() {
		saved[s.path(name)] = segment.Bytes
	}
	return written, s.eachTopicDir(func(id broker.TopicID, files []disk.Entry) error {
		for _, file := range files {
			path := filepath.Join(s.topicDir(id), file.Name)
			if !log.IsSegment(path) || file.Size <= saved[path] {
				continue
			}
			index, end, err := log.WrittenEnd(s.opts.FS, path, saved[path])
			if err != nil {
				return err
			}
			p := broker.Partition{Topic: id, Index: index}
			written[p] = max(written[p], end)
			s.aside = append(s.aside, disk.Extent{Path: path, From: saved[path], To: file.Size})
			if s.gap == nil {
				continue
			}
			if t := s.catalog.byID[id]; t == nil && s.partitions[p] == nil {
				s.noteState("a topic with the id %s, whose files are set aside", id)
			} else if t != nil && end > 0 { // a lost entry may have added the partition
				if err := s.ensure(p); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
