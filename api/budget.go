package api

import (
	"sync/atomic"

	"github.com/eventweir/weir/broker"
)

// budget bounds the memory that requests hold together. At the bound, a request
// that needs more is refused at once: one that waited would go on holding what
// the others are waiting for.
type budget struct {
	maxBytes  int64
	usedBytes atomic.Int64
	// reservedBytes is the part of that which groups keep only while they read.
	reservedBytes atomic.Int64
	// holders names, for a refusal, what the budget is for.
	holders string
	// runQueue, if it is set, also bounds the shares of replies.
	runQueue *runQueue
}

// claim is one request's share of a budget. With no budget, it is never refused.
type claim struct {
	budget *budget
	bytes  int64
}

// grow adds to the claim. A request that is alone may exceed the budget, since
// no retry could help it; its own limits still bound it.
func (c *claim) grow(bytes int64) error {
	if c.budget == nil {
		return nil
	}
	c.bytes += bytes
	if used := c.budget.usedBytes.Add(bytes); used > c.budget.maxBytes && used > c.bytes {
		c.release()
		return broker.Errorf(broker.CodeOverloaded, "%s hold all the memory set aside for them; nothing was stored, so retry shortly", c.budget.holders)
	}
	return nil
}

// add changes the claim by memory that is in use whether or not it fits.
func (c *claim) add(bytes int64) {
	if bytes != 0 {
		c.bytes += bytes
		c.budget.usedBytes.Add(bytes)
	}
}

func (c *claim) release() { c.add(-c.bytes) }
