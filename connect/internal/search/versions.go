package search

import (
	"context"
	"encoding/json"
	"math"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
)

// versions gives events their external versions. It is the sink's memo.
type versions struct {
	Incarnation string `json:"incarnation"`
	// Last is the last version of each partition, in this incarnation.
	Last map[string]int64 `json:"last"`
	// Highest is the highest LSN of each topic, in any.
	Highest map[string]int64 `json:"highest,omitempty"`
	// Deleted has the hash of the key of each partition's last change in this incarnation, if that was a delete.
	Deleted map[string]uint64 `json:"deleted,omitempty"`

	// following has the change that was last found after a tombstone of each partition.
	following map[string]following
}

// following is a change or, with no LSN, the lack of one.
type following struct{ offset, lsn int64 }

func versionsOf(b *sink.Batch) *versions {
	v := &versions{Highest: map[string]int64{}, Deleted: map[string]uint64{}, following: map[string]following{}}
	if json.Unmarshal(b.Memo, v) != nil || v.Incarnation != b.Incarnation {
		v.Incarnation, v.Last, v.Deleted = b.Incarnation, map[string]int64{}, map[string]uint64{}
	}
	return v
}

func partitionOf(e *groups.Event) string { return e.Topic + "/" + strconv.Itoa(int(e.Partition)) }

// ofValue returns when an event arrived. Unlike an offset, that still grows when a key
// moves to a new partition or a recreated topic. Gateways' clocks differ, so it is
// kept from falling along a partition.
func (v *versions) ofValue(e *groups.Event) int64 {
	if e.Redriven { // it has its dead letter's time of arrival, and must not pass for new
		return max(0, min(e.Time.UnixMilli(), e.Received.UnixMilli()))
	}
	return v.atLeast(partitionOf(e), e.Received.UnixMilli())
}

func (v *versions) atLeast(partition string, version int64) int64 {
	v.Last[partition] = max(v.Last[partition], version)
	return v.Last[partition]
}

func (v *versions) noteChange(e *groups.Event, lsn int64, isDelete bool) {
	if v.Highest[e.Topic] = max(v.Highest[e.Topic], lsn); e.Redriven {
		return
	}
	partition := partitionOf(e)
	v.atLeast(partition, lsn)
	if delete(v.Deleted, partition); isDelete {
		v.Deleted[partition] = xxh3.Hash(e.Key)
	}
}

// ofTombstone stands in for the LSN of the delete before a tombstone, which a seek or
// compaction may have kept from the sink. Any version does that no earlier change of
// the key exceeds and no later one falls short of: so one just below the partition's next.
func (v *versions) ofTombstone(ctx context.Context, history sink.History, e *groups.Event) (int64, error) {
	partition, partitions := partitionOf(e), history.Partitions(e.Topic)
	last := v.Last[partition]
	if e.Redriven {
		last = 0
	} else if key, ok := v.Deleted[partition]; ok && key == xxh3.Hash(e.Key) {
		return last, nil
	}
	// Once a topic has grown, the key's later changes may be in another partition.
	if len(partitions) == 0 || broker.PartitionFor(e.Key, int32(len(partitions))) != e.Partition {
		return last, nil
	}
	next := v.following[partition]
	if e.Redriven || next.offset <= e.Offset {
		next = following{offset: math.MaxInt64}
		if err := history.After(ctx, partitions[e.Partition], e.Offset, func(later *groups.Event) bool {
			if c, err := envelope.Parse(later.Value); err == nil {
				next = following{later.Offset, int64(c.Source.LSN)}
			}
			return next.lsn <= 0
		}); err != nil {
			return 0, err
		}
	}
	if !e.Redriven {
		v.following[partition] = next
	}
	if next.lsn <= 0 {
		return v.Highest[e.Topic], nil
	}
	return max(last, next.lsn-1), nil
}
