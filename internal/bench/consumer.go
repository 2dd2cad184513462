package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
)

// consumer polls in a loop, acknowledging each batch with the next poll.
type consumer struct {
	*conn
	poll    string // the path and query, up to the receipt
	receipt string
}

func (c *consumer) step() (int, error) {
	reply, err := c.next()
	return countEvents(reply), err
}

func (c *consumer) next() ([]byte, error) {
	reply, err := c.roundTrip(newRequest(http.MethodPost, c.poll+c.receipt, nil))
	c.receipt = receiptIn(reply)
	return reply, err
}

// receiptIn searches from the end, where the receipt is.
func receiptIn(reply []byte) string {
	const field = `"receipt":"`
	i := bytes.LastIndex(reply, []byte(field))
	if i < 0 {
		return ""
	}
	receipt, _, _ := bytes.Cut(reply[i+len(field):], []byte(`"`))
	return string(receipt)
}

// drain has a new group, with a worker for each partition, poll and acknowledge
// the whole topic. Limits is added to each poll's query.
func drain(ctx context.Context, addr, group, limits string) (tally, error) {
	backlog, err := storedEvents(addr)
	if err != nil {
		return tally{}, err
	}
	return drainGroup(ctx, addr, group, "&topics=bench"+limits, backlog)
}

// drainGroup is drain for a group of any topics, which hold backlog events.
func drainGroup(ctx context.Context, addr, group, query string, backlog int64) (tally, error) {
	groupPath := "/v1/groups/" + group
	var consumers []*consumer
	t, err := drive(ctx, partitions, func() (client, error) {
		c, err := dial(addr)
		consumers = append(consumers, &consumer{conn: c, poll: groupPath + "/poll?wait=10ms" + query + "&ack="})
		return consumers[len(consumers)-1], err
	}, moving(backlog))
	if err != nil {
		return t, err
	}

	for _, c := range consumers {
		if err := acknowledge(addr, groupPath, c.receipt); err != nil {
			return t, err
		}
	}
	description, err := call[struct{ Offsets []struct{ Committed int64 } }](addr, http.MethodGet, groupPath, "")
	var committed int64
	for _, p := range description.Offsets {
		committed += p.Committed
	}
	if err == nil && (t.events != backlog || committed != backlog) {
		err = fmt.Errorf("of %d events, %d were delivered and %d committed", backlog, t.events, committed)
	}
	return t, err
}

// acknowledge is for a worker's last batch, which no poll follows.
func acknowledge(addr, groupPath, receipt string) error {
	_, err := call[struct{}](addr, http.MethodPost, groupPath+"/poll?wait=0s&ack="+receipt, "")
	return err
}
