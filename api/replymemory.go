package api

import (
	"context"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// The replies that carry events share one budget. A reply is admitted while any
// of it is free, because one event must always get through, however large.

const (
	// recordOverheadBytes and headerOverheadBytes are about what a record and a
	// header occupy beyond their text.
	recordOverheadBytes = 224
	headerOverheadBytes = 40
)

var errNoReplyMemory = broker.Errorf(broker.CodeOverloaded,
	"the replies being sent hold all the memory set aside for them (--max-reply-memory), or their share of busy processors; retry shortly")

// share returns how much of wantBytes a reply may fetch, or 0 if nothing is
// free. It is at most half of what is, so that large replies leave room for small.
func (b *budget) share(wantBytes int) int {
	free := max(b.maxBytes-b.usedBytes.Load(), 0)
	return int(min(int64(wantBytes), free-free/2, b.runQueue.replyRoom()))
}

// admit adds to the claim, unless the budget was used up already.
func (c *claim) admit(bytes int64) bool {
	if c.budget.usedBytes.Add(bytes)-bytes >= c.budget.maxBytes {
		c.budget.usedBytes.Add(-bytes)
		return false
	}
	c.bytes += bytes
	return true
}

// fetch reads as much of f as the budget has room for, and adds the records to
// the claim. It fails with errNoReplyMemory if there is none.
func (c *claim) fetch(ctx context.Context, engine broker.Engine, f broker.Fetch) (broker.Fetched, error) {
	f.MaxBytes = c.budget.share(f.MaxBytes)
	reserved := int64(f.MaxBytes)
	if reserved == 0 || !c.admit(reserved) {
		return broker.Fetched{}, errNoReplyMemory
	}
	fetched, err := engine.Fetch(ctx, f)
	var held int64
	for i := range fetched.Records {
		held += footprint(&fetched.Records[i])
	}
	c.add(held - reserved)
	c.budget.runQueue.replied(held)
	return fetched, err
}

// Room implements groups.Memory.
func (c *claim) Room(wantBytes int) int { return c.budget.share(wantBytes) }

// Full implements groups.Memory. Two counters that move one after the other can
// make it wrong by a reservation or two, which matters only when it is nearly true.
func (c *claim) Full() bool {
	b := c.budget
	return b.usedBytes.Load()-b.reservedBytes.Load() >= b.maxBytes || b.runQueue.replyRoom() == 0
}

// Reserve implements groups.Memory. It leaves the claim itself alone.
func (c *claim) Reserve(bytes int) {
	c.budget.reservedBytes.Add(int64(bytes))
	c.budget.usedBytes.Add(int64(bytes))
}

// Hold implements groups.Memory.
func (c *claim) Hold(events []groups.Event) {
	var held int64
	for i := range events {
		held += footprint(&events[i].Record)
	}
	c.add(held)
	c.budget.runQueue.replied(held)
}

func footprint(r *broker.Record) int64 {
	return int64(r.Size() + recordOverheadBytes + len(r.Headers)*headerOverheadBytes)
}
