package site

import (
	"encoding/binary"
	"fmt"

	"github.com/eventweir/weir/broker"
)

// Checkpoint is all that a mirror knows of one partition's copy.
type Checkpoint struct {
	Key
	SourceName string `json:"source_name"`
	// One more than that of the checkpoint which it replaces.
	Version int64 `json:"version"`
	Position

	Copied int64 `json:"copied,omitempty,omitzero"`
	// Records that were left out because they were copies themselves.
	Skipped int64 `json:"skipped,omitempty,omitzero"`
	Missed  int64 `json:"missed,omitempty,omitzero"`
	// The latest break in the source's history.
	Notice string `json:"notice,omitempty,omitzero"`
	// What holds the partition up.
	Problem string `json:"problem,omitempty,omitzero"`

	Ledger
}

// Key names a checkpoint within a mirror. It holds ids, so a topic that is
// created again, at either end, starts clean.
type Key struct {
	Source    broker.TopicID `json:"source" swaggertype:"string"`
	Topic     broker.TopicID `json:"topic" swaggertype:"string"`
	Partition int32          `json:"partition"`
}

// Lane returns the lane that writes the checkpoint. Neighbouring partitions get different ones.
func (k Key) Lane() int {
	return int((binary.BigEndian.Uint32(k.Topic[12:]) + uint32(k.Partition)) % Lanes)
}

// In returns the key under which a mirror's checkpoint is stored.
func (k Key) In(mirror string) string {
	return fmt.Sprintf("%s%s/%d/%s", Prefix(mirror, k.Lane()), k.Topic, k.Partition, k.Source)
}

const checkpointPrefix = "mirror/"

// Prefix begins the stored keys of a lane's checkpoints, or of AllLanes'.
func Prefix(mirror string, lane int) string {
	if lane == AllLanes {
		return checkpointPrefix + mirror + "/"
	}
	return fmt.Sprintf("%s%s/%d/", checkpointPrefix, mirror, lane)
}
