package torture

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/eventweir/weir/internal/torture/history"
)

// What a run counts, besides its faults.
const (
	requests        = "HTTP requests"
	unanswered      = "requests with no reply"
	ackedWrites     = "writes acknowledged"
	wideWrites      = "writes to more than 16 partitions"
	duplicates      = "events recognised as duplicates"
	committedTxns   = "transactions committed"
	abortedTxns     = "transactions aborted"
	fencedTxns      = "transactions fenced"
	timedOutTxns    = "transactions timed out"
	batches         = "batches processed"
	plainAcks       = "batches acknowledged by /ack"
	pollAcks        = "batches acknowledged by a poll"
	nacks           = "batches handed back"
	expiredLeases   = "leases left to expire"
	polls           = "polls with events or gaps"
	reads           = "partition reads"
	gaps            = "gaps reported"
	trimmedOffsets  = "offsets removed by retention"
	compactedEvents = "events removed by compaction, at least"
	sqlWrites       = "SQL transactions"
	changes         = "changes captured"
	updates         = "updates among the changes"
	alertsRaised    = "alerts raised"
	lostRequests    = "connections cut within a request"
	lostReplies     = "connections cut before the reply"
)

func replies(code string) string { return "replies " + code }

// recorder gathers a history from many goroutines.
type recorder struct {
	ticks atomic.Int64

	mu      sync.Mutex
	history history.History
}

func (r *recorder) tick() history.Tick { return history.Tick(r.ticks.Add(1)) }

func (r *recorder) record(change func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.history)
}

func (r *recorder) add(what string, n int) {
	r.record(func(h *history.History) { h.Counts[what] += n })
}

func (r *recorder) count(what string) (n int) {
	r.record(func(h *history.History) { n = h.Counts[what] })
	return n
}

// grown returns a condition that holds once there are n more of something than now.
func (r *recorder) grown(what string, n int) func() bool {
	enough := r.count(what) + n
	return func() bool { return r.count(what) >= enough }
}

func (r *recorder) surprise(format string, args ...any) {
	r.record(func(h *history.History) { h.Surprises = append(h.Surprises, fmt.Sprintf(format, args...)) })
}

func (r *recorder) endWrite(w *history.Write, outcome history.Outcome) {
	w.Ended, w.Outcome = r.tick(), outcome
	r.record(func(h *history.History) {
		h.Writes = append(h.Writes, *w)
		h.Counts["writes "+string(outcome)]++
		h.Counts["events "+string(outcome)] += len(w.Events)
	})
}

func (r *recorder) endAck(ack history.Ack, outcome history.Outcome, counter string) {
	if outcome == history.Refused {
		return
	}
	ack.Confirmed = outcome == history.Acknowledged
	r.record(func(h *history.History) {
		if h.Acks = append(h.Acks, ack); ack.Confirmed {
			h.Counts[counter]++
			h.Counts[batches]++
		}
	})
}
