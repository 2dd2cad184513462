package search

import (
	"encoding/json"
	"strconv"

	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
)

// versions gives events their external versions. It is the sink's memo.
type versions struct {
	Incarnation string `json:"incarnation"`
	// Last is the last version of each partition, in this incarnation.
	Last map[string]int64 `json:"last"`
}

func versionsOf(b *sink.Batch) *versions {
	v := &versions{}
	if json.Unmarshal(b.Memo, v) != nil || v.Incarnation != b.Incarnation {
		v.Incarnation, v.Last = b.Incarnation, map[string]int64{}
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

// ofPlainTombstone stands in for the LSN that a tombstone lacks unless it was captured.
// No later change of its partition falls short of the last one's.
func (v *versions) ofPlainTombstone(e *groups.Event) int64 {
	if e.Redriven {
		return 0
	}
	return v.Last[partitionOf(e)]
}
