package sink

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

const maxReasonBytes = 1024

// Destination is where a sink's events go.
type Destination interface {
	// Write makes a batch durable, apart from the events that it rejects. An error
	// ends the run, and the events come again in the next, perhaps batched otherwise.
	Write(context.Context, *Batch) error
}

// Keeper is a Destination that stores each Batch.Checkpoint atomically with the
// batch. It is never given an event twice, unless its group is sought.
type Keeper interface {
	// Checkpoint returns the last one stored, or nil. It is called before any Write.
	Checkpoint(context.Context) ([]byte, error)
}

// Settler is a Destination with work to do between batches.
type Settler interface {
	// Settled is given the stored Batch.Memo before the first batch, after each
	// acknowledgement, and after each wait that brought no events.
	Settled(ctx context.Context, memo json.RawMessage) error
}

// Batch is events to write. Those of one partition are in order, except redriven ones.
type Batch struct {
	// Events have JSON values if their topic is bound to a schema. A Keeper may be given none.
	Events []groups.Event
	// Ahead holds, under Loop.Order, the record that each partition has next.
	Ahead   []broker.Record
	History History
	// Incarnation changes when offsets may repeat: after a seek, or a restore of Weir.
	Incarnation string
	// Memo is small state of the destination's. What Write leaves here is stored
	// atomically with the acknowledgement, and comes with the next batch.
	Memo json.RawMessage

	mu         sync.Mutex // for Reject
	reasons    map[int]string
	checkpoint *checkpoint
}

// Reject dead-letters Events[i]. Several goroutines may call it.
func (b *Batch) Reject(i int, reason error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reasons == nil {
		b.reasons = map[int]string{}
	}
	text := reason.Error() // which may quote a whole value
	b.reasons[i] = strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxReasonBytes)], ""))
}

// Checkpoint returns the JSON that a Keeper stores. Call it after the last Reject.
func (b *Batch) Checkpoint() []byte {
	text, _ := json.Marshal(b.checkpoint.after(b)) // it has only strings and numbers
	return text
}
