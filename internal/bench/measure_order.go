package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	orderWorkers   = 32
	workPerEvent   = 10 * time.Millisecond
	orderTopicPath = "/v1/topics/order"
	orderGroupPath = "/v1/groups/order"
)

// measureOrder has slow workers drain a topic of one partition, in key order and
// in partition order. Each backlog is sized for the workers that can be busy.
func measureOrder(ctx context.Context, r *rig) ([]row, error) {
	perWorker := max(int(r.round/workPerEvent), 1)
	// Key order gets several rounds' worth, so that its backlog exceeds the look-ahead.
	rates, err := r.compare(ctx, r.draining("key", 3*perWorker*orderWorkers), r.draining("partition", perWorker))
	if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("order: key, 1 partition, %d workers at %s", orderWorkers, workPerEvent)
	return []row{{what, rates[0], rates[1], eventsPerSecond, "order: partition", atLeast(20)}}, nil
}

// draining is Weir as a contender, with the rate at which a group in the given
// order works through a backlog of events.
func (r *rig) draining(order string, events int) contender {
	return func(ctx context.Context) (rate float64, err error) {
		err = r.withWeir("order-"+order, func(weir server) error {
			b, err := publishBacklog(weir.Addr, events)
			if err != nil {
				return err
			}
			if _, err := call[struct{}](weir.Addr, http.MethodPut, orderGroupPath, `{"topics": ["order"], "order": "`+order+`"}`); err != nil {
				return err
			}
			start := time.Now()
			_, err = drive(ctx, orderWorkers, func() (client, error) {
				c, err := dial(weir.Addr)
				return &worker{conn: c, backlog: b}, err
			}, moving(int64(events)))
			// The clock stops at the last event, not when the idle workers' polls end.
			rate = tally{int64(events), b.lastFinished.Sub(start)}.rate()
			return err
		})
		return rate, err
	}
}

// backlog checks that each event is finished once, and in its key's order.
type backlog struct {
	mu           sync.Mutex
	unfinished   map[string][]int64 // offsets by key
	lastFinished time.Time
}

func publishBacklog(addr string, n int) (*backlog, error) {
	if _, err := call[struct{}](addr, http.MethodPut, orderTopicPath, `{"partitions": 1}`); err != nil {
		return nil, err
	}
	b, events := &backlog{unfinished: make(map[string][]int64)}, make([][]byte, n)
	for offset := range events {
		key := fmt.Sprint("customer-", rand.IntN(keys))
		b.unfinished[key] = append(b.unfinished[key], int64(offset))
		events[offset] = fmt.Appendf(nil, `{"key":%q,"value":%s}`, key, newValue())
	}
	for lines := range slices.Chunk(events, 1000) {
		if _, err := call[struct{}](addr, http.MethodPost, orderTopicPath+"/events", string(bytes.Join(lines, []byte("\n")))); err != nil {
			return nil, err
		}
	}
	return b, nil
}

func (b *backlog) finish(key string, offset int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	due := b.unfinished[key]
	if len(due) == 0 || due[0] != offset {
		return fmt.Errorf("offset %d came twice or out of turn: key %q awaits %v", offset, key, due)
	}
	b.unfinished[key], b.lastFinished = due[1:], time.Now()
	return nil
}

// worker polls with the default limits, and takes its time over each event.
type worker struct {
	*conn
	backlog *backlog
	receipt string
}

func (w *worker) step() (int, error) {
	reply, err := w.roundTrip(newRequest(http.MethodPost, orderGroupPath+"/poll?wait=250ms&ack="+w.receipt, nil))
	if err != nil {
		return 0, err
	}
	var delivery struct {
		Events []struct {
			Key    string
			Offset int64
		}
		Receipt string
	}
	if err := json.Unmarshal(reply, &delivery); err != nil {
		return 0, err
	}
	for _, e := range delivery.Events {
		time.Sleep(workPerEvent)
		if err := w.backlog.finish(e.Key, e.Offset); err != nil {
			return 0, err
		}
	}
	w.receipt = delivery.Receipt
	return len(delivery.Events), nil
}
