package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// files is a data directory, by path.
type files map[string][]byte

func readFiles(t *testing.T, d disk.FS, dir string) files {
	t.Helper()
	entries, err := d.List(dir)
	must(t, err)
	found := files{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name)
		if entry.Size == 0 && entry.Name != "sealed" { // a directory
			maps.Copy(found, readFiles(t, d, path))
		} else {
			found[path], err = disk.ReadFile(d, path)
			must(t, err)
		}
	}
	return found
}

func (f files) disk() *simdisk.Disk { return f.diskWithSeed(1) }

func (f files) diskWithSeed(seed uint64) *simdisk.Disk {
	d := simdisk.New(seed)
	for path, data := range f {
		_, _ = d.Mkdir(filepath.Dir(path)), disk.WriteSynced(d, path, data) // it has no faults yet
		for ; path != "/"; path = filepath.Dir(path) {
			_ = d.SyncDir(filepath.Dir(path))
		}
	}
	return d
}

// stock gives an engine some of everything: rolled, trimmed and compacted
// segments, transactions of each fate, offsets and state, and a topic that is
// newer than the checkpoint.
type stock struct {
	t          *testing.T
	engine     *Engine
	random     *rand.Rand
	partitions []broker.Partition
	requests   int
}

func newStock(t *testing.T, e *Engine, random *rand.Rand) *stock {
	s := &stock{t: t, engine: e, random: random}
	s.addTopic("kept", func(c *broker.TopicConfig) { c.Partitions = 2 })
	s.addTopic("trimmed", func(c *broker.TopicConfig) { c.RetentionBytes, c.SegmentBytes = 2<<10, 3<<10 })
	s.addTopic("compacted", func(c *broker.TopicConfig) {
		c.Compact, c.DedupWindow, c.Compression = true, 0, broker.CompressionSnappy
	})
	s.work(12)
	e.applyRetention(time.Now())
	must(t, e.compact(t.Context(), time.Now().Add(time.Minute)))
	s.work(3)
	must(t, e.checkpoint())
	s.addTopic("late", func(*broker.TopicConfig) {})
	s.work(6)
	return s
}

func (s *stock) addTopic(name string, change func(*broker.TopicConfig)) {
	config := broker.DefaultTopicConfig()
	config.Partitions, config.SegmentBytes = 1, 10<<10
	change(&config)
	topic, err := s.engine.CreateTopic(s.t.Context(), name, config)
	must(s.t, err)
	for i := range config.Partitions {
		s.partitions = append(s.partitions, broker.Partition{Topic: topic.ID, Index: i})
	}
}

func (s *stock) work(steps int) {
	for step := range steps {
		if step%3 != 1 {
			s.send(broker.Commit{})
			continue
		}
		txn, err := s.engine.Begin(s.t.Context(), broker.TxnSpec{Timeout: time.Minute})
		must(s.t, err)
		s.send(broker.Commit{Txn: txn.ID})
		if step%2 == 0 {
			s.send(broker.Commit{Txn: txn.ID, End: true})
		} else {
			must(s.t, s.engine.Abort(s.t.Context(), txn.ID))
		}
	}
}

func (s *stock) send(c broker.Commit) {
	s.requests++
	name := fmt.Sprint("r", s.requests)
	if c.Txn == 0 || c.End {
		c.Offsets = []broker.GroupOffset{{Group: name, Partition: s.partitions[0], Offset: 1}}
		c.State = []broker.State{{Key: name, Value: []byte(name)}}
	}
	for i := range 5 {
		id := fmt.Sprint(name, ".", i)
		c.Appends = append(c.Appends, broker.Append{
			Partition: s.partitions[s.random.IntN(len(s.partitions))],
			Event:     broker.Event{ID: id, Key: []byte{'a' + byte(s.random.IntN(3))}, Time: time.UnixMilli(1), Value: []byte(strings.Repeat(id, 50+s.random.IntN(100)))},
		})
	}
	_, err := s.engine.Commit(s.t.Context(), c)
	must(s.t, err)
}

// stockDirectory returns the files that a stocked engine leaves, and what they hold.
func stockDirectory(t *testing.T, random *rand.Rand, stop string) (files, *contents) {
	d := simdisk.New(random.Uint64())
	e := openSmall(t, on(d))
	s := newStock(t, e, random)
	beforeLast, err := readContents(e)
	must(t, err)
	s.send(broker.Commit{})
	want, err := readContents(e)
	must(t, err)
	want.beforeLast = beforeLast
	must(t, e.journal.Prepare())
	if stop == "clean stop" {
		must(t, e.Close())
	}
	if stop == "power cut" {
		return readFiles(t, d.Reboot(), "/var/weir"), want
	}
	return readFiles(t, d.Restart(), "/var/weir"), want
}

// contents is what readers of committed events can see of an engine.
type contents struct {
	epoch      string
	records    map[place]broker.Record
	ends       map[broker.Partition]int64
	names      map[broker.TopicID]string
	state      map[string]string // offsets too
	lost       []OffsetRange
	beforeLast *contents
}

type place struct {
	broker.Partition
	offset int64
}

// readContents returns what it could read, even with an error.
func readContents(e *Engine) (_ *contents, err error) {
	c := &contents{
		epoch: e.Epoch(), records: map[place]broker.Record{}, ends: map[broker.Partition]int64{},
		names: map[broker.TopicID]string{}, state: map[string]string{},
	}
	for _, t := range e.catalog.topics() {
		c.names[t.ID] = t.Name
		for i := range t.Config.Partitions {
			p := broker.Partition{Topic: t.ID, Index: i}
			records, bounds, failure := readAll(e, broker.Fetch{Partition: p, Isolation: broker.ReadCommitted})
			if c.ends[p], err = bounds.End, errors.Join(err, failure); bounds.Stable != bounds.End {
				err = errors.Join(err, fmt.Errorf("a transaction holds up %s: %+v", t.Name, bounds))
			}
			for _, r := range records {
				c.records[place{p, r.Offset}] = r
			}
			lost, _ := e.Lost(context.Background(), p, broker.Range{To: bounds.End}) // the partition exists
			for _, r := range lost {
				c.lost = append(c.lost, OffsetRange{Topic: t.Name, Partition: i, First: r.From, Last: r.To - 1})
			}
		}
	}
	state, _ := e.State(context.Background(), "")
	for _, s := range state {
		offsets, _ := e.Offsets(context.Background(), s.Key)
		c.state[s.Key] = fmt.Sprint(string(s.Value), offsets)
	}
	return c, err
}

// within checks that nothing is there that should not be.
func (c *contents) within(want *contents) error {
	for at, r := range c.records {
		if w := want.records[at]; r.ID != w.ID || string(r.Value) != string(w.Value) || string(r.Key) != string(w.Key) {
			return fmt.Errorf("offset %d of %s holds event %s, want %q", at.offset, c.names[at.Topic], r.ID, w.ID)
		}
	}
	for key, value := range c.state {
		if value != want.state[key] {
			return fmt.Errorf("state %s is %q, want %q", key, value, want.state[key])
		}
	}
	return nil
}

// compare checks that all is there but what a report owns up to, and no more.
func (c *contents) compare(want *contents, report *Report) error {
	var ranges []OffsetRange
	var stateLost string
	for _, f := range report.Findings {
		ranges, stateLost = slices.Concat(ranges, f.Lost, f.Skipped), stateLost+strings.Join(f.State, "\n")
	}
	for at, r := range want.records {
		_, there := c.records[at]
		reported := slices.ContainsFunc(ranges, func(o OffsetRange) bool {
			return o.Topic == c.names[at.Topic] && o.Partition == at.Index && o.First <= at.offset && at.offset <= o.Last
		})
		excused := r.Txn != 0 && strings.Contains(stateLost, r.Txn.String()) || c.names[at.Topic] == "" && stateLost != ""
		if there == reported && !excused {
			return fmt.Errorf("offset %d of %s/%d: there: %v, reported lost: %v", at.offset, want.names[at.Topic], at.Index, there, reported)
		}
	}
	for p, end := range want.ends {
		if c.ends[p] < end && (c.names[p.Topic] != "" || stateLost == "") {
			return fmt.Errorf("%s/%d ends at %d, and so would reuse offsets up to %d", want.names[p.Topic], p.Index, c.ends[p], end)
		}
	}
	if len(c.state) != len(want.state) && stateLost == "" {
		return fmt.Errorf("%d keys of state are left of %d", len(c.state), len(want.state))
	}
	return c.within(want)
}
