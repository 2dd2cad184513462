package local

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// put parses "key=value", or "key" for a tombstone.
func put(p broker.Partition, assignment string) broker.Append {
	key, value, hasValue := strings.Cut(assignment, "=")
	a := broker.Append{Partition: p, Event: broker.Event{ID: assignment, Time: time.UnixMilli(1), Key: []byte(key)}}
	if hasValue {
		a.Event.Value = []byte(value)
	}
	return a
}

type compacted struct {
	*testing.T
	engine *Engine
	p      broker.Partition
}

// withCompacted plays a test in simulated time, in which only compacted.after ages a record.
func withCompacted(t *testing.T, play func(compacted)) {
	synctest.Test(t, func(t *testing.T) {
		e := openSmall(t, on(simdisk.New(1)))
		play(compacted{t, e, createTopic(t, e, func(c *broker.TopicConfig) { c.Compact, c.Retention = true, broker.Forever })})
	})
}

func (c compacted) write(commit broker.Commit, dedup broker.Dedup, assignments ...string) {
	c.Helper()
	for _, assignment := range assignments {
		commit.Appends = append(commit.Appends, put(c.p, assignment))
		commit.Appends[len(commit.Appends)-1].Dedup = dedup
	}
	if _, err := c.engine.Commit(c.Context(), commit); err != nil {
		c.Fatal(err)
	}
}

// after compacts as if some time had passed, and compares all that is left.
func (c compacted) after(d time.Duration, want ...string) {
	c.Helper()
	for range 5 { // a pass maps only three keys
		if err := c.engine.compact(c.Context(), time.Now().Add(d)); err != nil {
			c.Fatal(err)
		}
	}
	records, _, err := readAll(c.engine, broker.Fetch{Partition: c.p, Isolation: broker.ReadUncommitted})
	var got []string
	for _, r := range records {
		got = append(got, fmt.Sprintf("%d:%s", r.Offset, r.ID))
	}
	if err != nil || !slices.Equal(got, want) {
		c.Fatalf("after %s: %v, %v; want %v", d, got, err, want)
	}
}

func TestCompactionKeepsTheLatestOfEachKeyAtItsOffset(t *testing.T) {
	withCompacted(t, func(c compacted) {
		c.write(broker.Commit{}, broker.DedupOff, "a=1", "b=1", "c=1", "d=1", "e=1", "a=2", "b", "e=2")
		c.after(0, "0:a=1", "1:b=1", "2:c=1", "3:d=1", "4:e=1", "5:a=2", "6:b", "7:e=2")
		c.after(time.Minute, "2:c=1", "3:d=1", "5:a=2", "6:b", "7:e=2")
		c.after(25*time.Hour, "2:c=1", "3:d=1", "5:a=2", "7:e=2")
		c.write(broker.Commit{}, broker.DedupOff, "a", "c", "d", "e")
		c.after(25 * time.Hour)
		c.write(broker.Commit{}, broker.DedupOff, "z=1")
		c.after(0, "12:z=1")
	})
}

func TestCompactionSparesTheDedupWindow(t *testing.T) {
	withCompacted(t, func(c compacted) {
		c.write(broker.Commit{}, broker.DedupOff, "a=1")
		c.write(broker.Commit{}, broker.DedupStrict, "a=2")
		txn, _ := c.engine.Begin(c.Context(), broker.TxnSpec{})
		c.write(broker.Commit{Txn: txn.ID}, broker.DedupStrict, "a=aborted")
		if err := c.engine.Abort(c.Context(), txn.ID); err != nil {
			c.Fatal(err)
		}
		c.write(broker.Commit{}, broker.DedupOff, "a=3")

		wantAborted := func() {
			c.Helper()
			if fate, err := c.engine.Fate(c.Context(), txn.ID, c.p, 2); err != nil || fate != broker.TxnAborted {
				c.Fatalf("the aborted record is %q, %v", fate, err)
			}
		}
		c.after(time.Minute, "1:a=2", "2:a=aborted", "4:a=3")
		wantAborted()
		c.after(61*time.Minute, "4:a=3")
		wantAborted()
	})
}

func TestOnlyCommittedRecordsSupersede(t *testing.T) {
	withCompacted(t, func(c compacted) {
		c.write(broker.Commit{}, broker.DedupOff, "a=0", "a=1", "b=1")
		c.after(time.Minute, "1:a=1", "2:b=1")
		doomed, _ := c.engine.Begin(c.Context(), broker.TxnSpec{})
		kept, _ := c.engine.Begin(c.Context(), broker.TxnSpec{})
		c.write(broker.Commit{Txn: doomed.ID}, broker.DedupOff, "a=2")
		c.write(broker.Commit{Txn: kept.ID, End: true}, broker.DedupOff, "b=2")
		c.after(25*time.Hour, "1:a=1", "2:b=1", "3:a=2", "4:b=2")
		if err := c.engine.Abort(c.Context(), doomed.ID); err != nil {
			c.Fatal(err)
		}
		c.after(time.Minute, "1:a=1", "4:b=2")
	})
}

func TestMemoryDoesNotGrowWithATransaction(t *testing.T) {
	e, err := Open(Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	p := createTopic(t, e, nil)
	txn, _ := e.Begin(t.Context(), broker.TxnSpec{Timeout: broker.MaxTxnTimeout})
	commit := broker.Commit{Txn: txn.ID, Appends: slices.Repeat([]broker.Append{put(p, "k=v")}, 2000)}
	heapAfter := func(commits int) int64 {
		for range commits {
			if _, err := e.Commit(t.Context(), commit); err != nil {
				t.Fatal(err)
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	small, large := heapAfter(10), heapAfter(150)
	// Preparing a journal file in the background can account for up to 2 bytes a record.
	if perRecord := float64(large-small) / (150 * 2000); perRecord >= 4 {
		t.Fatalf("the heap grew from %d to %d bytes: %.1f a record", small, large, perRecord)
	}
}

func TestPowerLossDuringCompactionAndTransactions(t *testing.T) {
	survive(t, func(r *rig) story { return &table{rig: r} }, "commit", "transaction", "compaction", "checkpoint", "recovery")
}

// table writes a few keys over and over, in and out of transactions. Replaying
// the compacted topic must give what was committed, and show nothing else.
type table struct {
	*rig
	partitions []broker.Partition
	writes     []tableWrite
	units      []*unit
	open       []*unit
	leaked     error
}

// unit is a commit or a transaction. Its end stores its name as a state key.
type unit struct {
	name              string
	txn               broker.TxnID
	promised, refused bool
}

type tableWrite struct {
	broker.Append
	unit   *unit
	offset int64 // or -1 if the sender never heard
}

func (s *table) setUp() error {
	config := broker.DefaultTopicConfig()
	config.Partitions, config.SegmentBytes, config.Compact = 2, 2<<10, true
	topic, err := s.engine.CreateTopic(context.Background(), "table", config)
	s.partitions = []broker.Partition{{Topic: topic.ID}, {Topic: topic.ID, Index: 1}}
	return err
}

func (s *table) step() {
	ctx := context.Background()
	switch n := s.random.IntN(12); {
	case n < 2:
		s.enter("compaction")
		_ = s.engine.compact(ctx, time.Now().Add([]time.Duration{0, time.Minute, 25 * time.Hour}[s.random.IntN(3)]))
		if _, err := s.visible(func(u *unit) bool { return !u.refused && (u.txn == 0 || u.promised) }); err != nil && !s.disk.Off() {
			s.leaked = err
		}
	case n < 3:
		s.enter("checkpoint")
		_ = s.engine.checkpoint()
	case n < 4:
		s.enter("transaction")
		if t, err := s.engine.Begin(ctx, broker.TxnSpec{}); err == nil {
			s.open = append(s.open, s.newUnit(t.ID))
		}
	case n < 9 && len(s.open) > 0:
		s.enter("transaction")
		s.advance(s.random.IntN(len(s.open)))
	default:
		s.enter("commit")
		s.send(s.newUnit(0), true)
	}
}

func (s *table) newUnit(txn broker.TxnID) *unit {
	s.units = append(s.units, &unit{name: fmt.Sprint("u", len(s.units), "/"), txn: txn})
	return s.units[len(s.units)-1]
}

func (s *table) advance(i int) {
	u := s.open[i]
	switch s.random.IntN(4) {
	case 0:
		_, u.refused = s.engine.Abort(context.Background(), u.txn), true
	case 1:
		s.send(u, true)
	default:
		if s.send(u, false) {
			return
		}
		u.refused = true // its producer gives up
	}
	s.open = slices.Delete(s.open, i, i+1)
}

func (s *table) send(u *unit, last bool) bool {
	commit := broker.Commit{Txn: u.txn, End: last && u.txn != 0}
	if last {
		commit.State = []broker.State{{Key: u.name, Value: []byte{}}}
	}
	for i := range 1 + s.random.IntN(3) {
		key := s.random.IntN(8)
		a := put(s.partitions[key%2], fmt.Sprint(key, "=", strings.Repeat("v", s.random.IntN(300))))
		if a.Event.ID, a.Dedup = fmt.Sprint(len(s.writes)+i), broker.Dedup(s.random.IntN(8)/7); s.random.IntN(5) == 0 {
			a.Event.Value = nil
		}
		commit.Appends = append(commit.Appends, a)
	}
	placements, err := s.engine.Commit(context.Background(), commit)
	for i, a := range commit.Appends {
		if s.writes = append(s.writes, tableWrite{a, u, -1}); err == nil {
			s.writes[len(s.writes)-1].offset = placements[i].Offset
		}
	}
	u.promised, u.refused = last && err == nil, err != nil && broker.CodeOf(err) != broker.CodeOutcomeUnknown
	return err == nil
}

// visible replays the topic into each key's last write, and fails on a record
// that is not allowed or is not where it was put.
func (s *table) visible(allowed func(*unit) bool) (map[string]string, error) {
	last := map[string]string{}
	for _, p := range s.partitions {
		records, _, err := readAll(s.engine, broker.Fetch{Partition: p})
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			var i int
			_, _ = fmt.Sscan(r.ID, &i)
			if w := s.writes[i]; !allowed(w.unit) || w.offset >= 0 && w.offset != r.Offset || string(w.Event.Value) != string(r.Value) {
				return nil, fmt.Errorf("offset %d shows write %d of %+v, which was put at %d", r.Offset, i, *w.unit, w.offset)
			}
			if last[string(r.Key)] = r.ID; r.Value == nil {
				delete(last, string(r.Key))
			}
		}
	}
	return last, nil
}

func (s *table) check() error {
	s.open = nil
	for _, u := range s.units {
		state, _ := s.engine.State(context.Background(), u.name)
		if stored := len(state) == 1; u.promised && !stored || u.refused && stored {
			return fmt.Errorf("%+v, but stored: %v", *u, stored)
		}
		u.promised, u.refused = len(state) == 1, len(state) == 0
	}
	want := map[string]string{}
	for _, w := range s.writes {
		if w.unit.promised {
			if want[string(w.Event.Key)] = w.Event.ID; w.Event.Value == nil {
				delete(want, string(w.Event.Key))
			}
		}
	}
	got, err := s.visible(func(u *unit) bool { return u.promised })
	if err == nil && fmt.Sprint(got) != fmt.Sprint(want) {
		err = fmt.Errorf("the table is %v, want %v", got, want)
	}
	if s.leaked != nil {
		return s.leaked
	}
	return err
}
