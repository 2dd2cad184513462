package kafkawire

import (
	"container/list"
	"net"
	"sync"
	"sync/atomic"
)

// connections bounds the open connections. At the limit a newcomer takes the place
// of the oldest stranger, so that strangers cannot keep clients out, or is closed.
type connections struct {
	limit int
	// refused counts those closed for want of a place, and dropped those closed for what they sent.
	refused, dropped atomic.Int64

	mu   sync.Mutex
	open map[*conn]struct{}
	// strangers holds, oldest first, the *conn that have made no request as a known caller.
	strangers list.List
	closed    bool
}

func (s *Server) accept(socket net.Conn) {
	all := &s.connections
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.open) >= all.limit {
		all.refused.Add(1)
		if oldest := all.strangers.Front(); oldest != nil {
			all.remove(oldest.Value.(*conn))
		}
	}
	if all.closed || len(all.open) >= all.limit {
		_ = socket.Close()
		return
	}
	c := newConn(s, socket)
	all.open[c], c.stranger = struct{}{}, all.strangers.PushBack(c)
	s.running.Go(func() {
		c.serve()
		all.mu.Lock()
		defer all.mu.Unlock()
		all.remove(c)
	})
}

// remove may be repeated. Its caller holds mu.
func (all *connections) remove(c *conn) {
	c.close()
	delete(all.open, c)
	all.strangers.Remove(c.stranger)
}

// recognize makes a connection's place its own.
func (all *connections) recognize(c *conn) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.strangers.Remove(c.stranger)
}

func (all *connections) refuseMore() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.closed = true
}

func (all *connections) closeAll() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for c := range all.open {
		c.close()
	}
}

// Stats describes a Server in numbers.
type Stats struct {
	Connections int64
	// Members is over all groups.
	Members int64
	// Refused counts the connections closed at the limit, and Dropped those closed
	// for a malformed, oversized or unauthenticated request.
	Refused, Dropped int64
}

// Stats returns the numbers of this moment.
func (s *Server) Stats() Stats {
	var members int64
	for _, g := range s.coordinator.inUse() {
		members += int64(len(g.Members))
	}
	all := &s.connections
	all.mu.Lock()
	defer all.mu.Unlock()
	return Stats{Connections: int64(len(all.open)), Members: members, Refused: all.refused.Load(), Dropped: all.dropped.Load()}
}
