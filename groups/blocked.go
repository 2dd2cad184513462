package groups

import (
	"cmp"
	"fmt"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// silentAfter is the pause between two polls that is worth reporting.
const silentAfter = time.Second

// blocks says what is holding a partition up.
func (g *group) blocks(c *machine.Cursor, s machine.Status, now time.Time) (blocks []Block) {
	add := func(cause string, offset int64, since time.Time, detail string) {
		at := Position{Topic: c.Topic, Partition: c.ID.Index, Offset: offset}
		blocks = append(blocks, Block{Position: at, Cause: cause, Since: since, Detail: detail})
	}
	var since time.Time
	if s.Failing != nil {
		h := s.Failing.History
		since = time.UnixMilli(h.SinceMs)
		add("event", s.Failing.From, since, fmt.Sprintf("attempt %d failed: %s", h.Failures, cmp.Or(h.Reason, "no reason is known")))
	}
	if s.Saturated {
		add("look_ahead", s.Committed, cmp.Or(since, now), "too many events are unfinished; later ones wait until some are acknowledged")
	}
	if t := c.Trouble; t != nil {
		add("unreadable", t.Offset, t.Since, t.Err.Error())
	}
	if s.Owner != "" && s.Lag > 0 && !s.OwnerSilentSince.IsZero() && now.Sub(s.OwnerSilentSince) >= silentAfter {
		add("member", s.Committed, s.OwnerSilentSince, fmt.Sprintf("assigned to member %q, which is not polling and will soon lose it", s.Owner))
	}
	if b := c.Bounds(); b.Stable < b.End {
		if t, err := g.transactionAt(c.ID, b.Stable); err == nil && t.State == broker.TxnOpen {
			add("transaction", b.Stable, t.Began, fmt.Sprintf("transaction %s of producer %q is open, until %s at the latest",
				t.ID, t.Producer, t.Deadline.Format(time.RFC3339)))
		}
	}
	return blocks
}

func (g *group) transactionAt(p broker.Partition, offset int64) (broker.Transaction, error) {
	fetched, err := g.engine.Fetch(g.ctx, broker.Fetch{Partition: p, Offset: offset, MaxRecords: 1, Isolation: broker.ReadUncommitted})
	if err != nil || len(fetched.Records) == 0 {
		return broker.Transaction{}, err
	}
	return g.engine.Transaction(g.ctx, fetched.Records[0].Txn)
}
