package torture

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/eventweir/weir/internal/torture/history"
)

const (
	orders    = "orders"
	ledger    = "ledger"
	trimmed   = "trimmed"
	compacted = "compacted"
	wide      = "wide"
	outputs   = "outputs" // of every group
)

type topicSettings struct {
	Partitions     int32  `json:"partitions"`
	SegmentBytes   string `json:"segment_bytes"`
	Retention      string `json:"retention"`
	RetentionBytes string `json:"retention_bytes,omitempty"`
	DedupWindow    string `json:"dedup_window,omitempty"`
	Compression    string `json:"compression,omitempty"`
	Compact        bool   `json:"compact,omitempty"`
}

// retention is that of trimmed. Its largest record is an event in a frame of its own.
var retention = history.Retention{Age: time.Hour, Bytes: 4 << 10, RecordBytes: 200}

// Segments are small, so that they roll often. The clock jumps by less than the
// dedup windows, and by more than the retention of trimmed.
var topics = map[string]topicSettings{
	orders:    {Partitions: 3, SegmentBytes: "32KiB", Retention: "forever", DedupWindow: "365d"},
	ledger:    {Partitions: 2, SegmentBytes: "32KiB", Retention: "forever", DedupWindow: "365d", Compression: "snappy"},
	trimmed:   {Partitions: 1, SegmentBytes: "2KiB", Retention: retention.Age.String(), RetentionBytes: fmt.Sprint(retention.Bytes>>10, "KiB")},
	compacted: {Partitions: 2, SegmentBytes: "2KiB", Retention: "forever", Compact: true},
	wide:      {Partitions: 40, SegmentBytes: "16KiB", Retention: "forever"},
	outputs:   {Partitions: 2, SegmentBytes: "256KiB", Retention: "forever"},
}

var (
	// Ids are promised nothing once their events are trimmed, and hold compaction back.
	topicsForIDs = []string{orders, ledger}
	inputTopics  = []string{orders, ledger, trimmed, compacted}

	consumerGroups = []history.Group{
		{Name: "by-partition", Order: "partition", Topics: []string{orders, trimmed}},
		{Name: "by-key", Order: "key", Topics: []string{orders, trimmed}},
		{Name: "unordered", Order: "none", Topics: []string{orders, trimmed}},
	}
)

func (r *run) setUp() error {
	for name, settings := range topics {
		if r.clustered {
			settings.SegmentBytes, settings.Retention, settings.RetentionBytes = "128MiB", "forever", ""
		}
		if err := r.call(http.MethodPut, "/v1/topics/"+name, settings, nil); err != nil {
			return err
		}
	}
	r.history.Groups, r.history.Retention = consumerGroups, retention
	for _, g := range consumerGroups {
		settings := fmt.Sprintf(`{"topics": [%q, %q], "order": %q, "backoff": {"min": "10ms", "max": "100ms"}}`, g.Topics[0], g.Topics[1], g.Order)
		if err := r.call(http.MethodPut, "/v1/groups/"+g.Name, settings, nil); err != nil {
			return err
		}
	}
	if r.bank != nil {
		return r.setUpBank()
	}
	return nil
}

// page is the reply to a read of a partition.
type page[E any] struct {
	Events []E
	Gaps   []history.Gap
	Next   int64
}

func readPage[E any](r *run, p history.Partition, offset int64, limit int) (reply page[E], err error) {
	path := fmt.Sprintf("/v1/topics/%s/partitions/%d/events?offset=%d&max=%d", p.Topic, p.Index, offset, limit)
	err = r.call(http.MethodGet, path, nil, &reply)
	return reply, err
}

// readPartition returns the events from an offset to the end, and the offset at
// which they start, which is later if retention has removed some.
func readPartition[E any](r *run, p history.Partition, offset int64) (events []E, start int64, err error) {
	for start = offset; ; {
		reply, err := readPage[E](r, p, offset, 10_000)
		if err != nil || reply.Next <= offset {
			return events, start, err
		}
		if len(reply.Gaps) > 0 {
			events, start = nil, reply.Gaps[0].To
		}
		events, offset = append(events, reply.Events...), reply.Next
	}
}

func (r *run) readTopic(name string) (logs []history.Log, err error) {
	for i := range topics[name].Partitions {
		log := history.Log{Partition: history.Partition{Topic: name, Index: i}, Compacted: name == compacted, Trimmed: name == trimmed}
		if log.Records, log.Start, err = readPartition[history.Record](r, log.Partition, 0); err != nil {
			return nil, err
		}
		logs = append(logs, log)
	}
	return logs, nil
}

// readEverything ends the history. No client runs any more.
func (r *run) readEverything() error {
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		logs, err := r.readTopic(name)
		if err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
		r.history.Logs = append(r.history.Logs, logs...)
		for _, log := range logs {
			r.add(trimmedOffsets, int(log.Start))
		}
		if name == compacted {
			r.noteCompacted(r.acknowledgedIn(name), logs)
		}
	}
	if err := r.noteExtent(); err != nil || r.bank == nil {
		return err
	}
	return r.readBank()
}

// noteExtent asks what retention has left of trimmed. That has one partition, since
// Weir gives the bytes only of a whole topic.
func (r *run) noteExtent() error {
	var reply struct {
		Bytes   int64
		Offsets [1]history.Extent
	}
	began := r.tick()
	if err := r.call(http.MethodGet, "/v1/topics/"+trimmed, nil, &reply); err != nil {
		return err
	}
	e := reply.Offsets[0]
	e.Topic, e.Bytes, e.Began, e.Ended, e.Elapsed = trimmed, reply.Bytes, began, r.tick(), time.Since(r.began)
	r.record(func(h *history.History) { h.Retention.Extents = append(h.Retention.Extents, e) })
	return nil
}

func (r *run) acknowledgedIn(topic string) (n int) {
	r.record(func(h *history.History) {
		for _, w := range h.Writes {
			for _, e := range w.Events {
				if e.Topic == topic && w.Outcome == history.Acknowledged {
					n++
				}
			}
		}
	})
	return n
}

// noteCompacted returns how many of the events written are gone from the logs, at least.
func (r *run) noteCompacted(written int, logs []history.Log) (gone int) {
	gone = written
	for _, log := range logs {
		gone -= len(log.Records)
	}
	r.record(func(h *history.History) { h.Counts[compactedEvents] = max(h.Counts[compactedEvents], gone) })
	return gone
}
