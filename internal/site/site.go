// Package site is one end of a mirror: the interfaces that a place which holds
// topics implements, the messages of those, and the implementation for this
// Weir, which package api also serves to other Weirs' mirrors.
//
// A mirror's position in a partition is a Checkpoint. It is kept at the
// destination, and written in one atomic step with the records that it covers.
package site

import (
	"context"
	"time"

	"github.com/eventweir/weir/broker"
)

const (
	// Lanes is how many parts a mirror's work has. It is in the keys of checkpoints
	// and the names of fences, so it can never change.
	Lanes = 16
	// AllLanes selects every lane.
	AllLanes = -1
	// MaxCopies bounds the partitions of one write.
	MaxCopies = 256
	// MaxReadBytes is about the most that one read returns.
	MaxReadBytes = 4 << 20
	// MaxReadRecords is the most records that one read returns.
	MaxReadRecords = 10_000
)

// Site is this Weir, another one, or a Kafka cluster. It is safe for concurrent use.
type Site interface {
	Topics(ctx context.Context, q Query) (Catalog, error)
	Groups(ctx context.Context, s Selection) ([]Group, error)
	NewReader() Reader

	// EnsureTopic creates a topic, or gives one that exists as many partitions.
	EnsureTopic(ctx context.Context, name string, like Settings) (Topic, error)
	// NewWriter returns the writer of a lane. Checkpoints that are read afterwards
	// are either the last word, or else its writes fail.
	NewWriter(ctx context.Context, mirror string, lane int, owner broker.Owner) (Writer, error)
	Checkpoints(ctx context.Context, mirror string, lane int) ([]Checkpoint, error)
	Trace(ctx context.Context, p Probe) (Traced, error)
	Adopt(ctx context.Context, group string, a Adoption) (GroupState, error)

	Close()
}

// Reader reads committed records for one goroutine.
type Reader interface {
	// Read returns news of some of the partitions, or none after about wait. It
	// may be cancelled and called again. Earlier wants are served first.
	Read(ctx context.Context, wants []Want, wait time.Duration) ([]Chunk, error)
	Close()
}

// Writer stores copies for one goroutine.
type Writer interface {
	// Write stores all of the copies or none, and returns the offsets that the
	// records of each were given. Unless IsRefusal holds for its error, the
	// outcome is unknown, and the Writer must be replaced.
	Write(ctx context.Context, copies []Copy) ([][]Span, error)
	Close()
}

// CodeForbidden means that the credentials do not reach a topic.
const CodeForbidden broker.Code = "forbidden"

// IsRefusal reports whether a write stored nothing because of one of its
// partitions, so that the others can go on.
func IsRefusal(err error) bool {
	switch broker.CodeOf(err) {
	case broker.CodeTooLarge, broker.CodeInvalidEvent, broker.CodeTopicNotFound, broker.CodePartitionNotFound, CodeForbidden:
		return true
	}
	return false
}

// Span is the offsets [From, To).
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Extend adds an offset to spans that end at or before it.
func Extend(spans []Span, offset int64) []Span {
	if n := len(spans); n > 0 && spans[n-1].To == offset {
		spans[n-1].To++
		return spans
	}
	return append(spans, Span{From: offset, To: offset + 1})
}

// Want asks for a partition's records from an offset on.
type Want struct {
	Topic     broker.TopicID `json:"topic" swaggertype:"string"`
	Name      string         `json:"-"`
	Partition int32          `json:"partition"`
	Position
}

// Position is how far a partition has been read.
type Position struct {
	// The offset to read next, or -1 for wherever the partition starts.
	Next int64 `json:"next"`
	// The source's history, and when the last record arrived there. By these the
	// place is found again after the source has been restored.
	Epoch     string `json:"epoch,omitempty,omitzero"`
	ArrivedMs int64  `json:"arrived_ms,omitempty,omitzero"`
	// In Kafka, one more than the leader epoch of the last record, or 0. By this a
	// log that has been cut is told from a broker that is out of date.
	Leader int32 `json:"leader,omitempty,omitzero" swaggerignore:"true"`
}

// Chunk answers a Want.
type Chunk struct {
	// The index of the want.
	Want int `json:"want"`
	// Where reading began. It is before the wanted offset if the log has gone back.
	From int64 `json:"from"`
	// Where it ended.
	Position
	// How many offsets were passed over because retention or damage took them.
	Missed int64 `json:"missed,omitempty,omitzero"`
	// Why the partition cannot be read. The other fields then mean nothing.
	Problem string `json:"problem,omitempty,omitzero"`
	Payload
}

// Copy is records for one partition, and the checkpoint that covers them.
type Copy struct {
	Checkpoint Checkpoint `json:"checkpoint"`
	// To is the topic as the mirror last saw it.
	To Topic `json:"-"`
	Payload
}
