package api

import (
	"sync"

	"github.com/eventweir/weir/broker"
)

// heldPerFree is how many places for waiting a token may hold for each that is
// free. Alone it can have three quarters, and the next three quarters of the rest.
const heldPerFree = 3

var errOverShare = broker.Errorf(broker.CodeOverloaded,
	"this token's polls, reads and streams hold its share of the places for them, and the rest are kept for other tokens; end some, or retry shortly")

// handleFairly runs a route's handler, unless it may wait and the caller's token
// has its share of waiting requests already. Administrators have no such bound.
func (x *exchange) handleFairly(r *route) error {
	if r.traits&waits == 0 || x.caller.Admin {
		return x.handle(r)
	}
	s, token := x.server, x.caller.ID
	free := int(s.maxWaiting() - s.waiting.Load())
	if r.path != pollPath {
		free = min(free, cap(s.waitingReads)-len(s.waitingReads))
	}
	others := s.waitingByToken.add(token, 1) - 1
	defer s.waitingByToken.add(token, -1)
	if others > heldPerFree*max(free, 0) {
		if r.path != pollPath || !x.query.has("ack") {
			return errOverShare
		}
		x.afterAck = errOverShare
	}
	return x.handle(r)
}

// tokenCounts holds a number for each token, and no entry for a zero.
type tokenCounts struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tokenCounts) add(token string, n int) (total int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	if total = t.counts[token] + n; total == 0 {
		delete(t.counts, token)
	} else {
		t.counts[token] = total
	}
	return total
}
