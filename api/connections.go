package api

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// spareGrace is how long a spare connection keeps its place against a newer
	// one, or settlingGrace once it has shown an acknowledgement.
	spareGrace, settlingGrace = 100 * time.Millisecond, 2 * time.Second
	// idleGrace is how long a connection may be without a request while others
	// want its place, and sweepEvery how often that is looked for.
	idleGrace, sweepEvery = time.Second, 100 * time.Millisecond

	// never and evicted are values of connection.yieldsAt.
	never, evicted = math.MaxInt64, -1
)

// connections bounds the open connections, and so the requests in flight and
// the memory that each holds outside every budget.
//
// Beyond the limit are a few spare places. A connection there gets one request,
// which is refused unless it finishes work. So a full server still says why, and
// still takes the acknowledgements that would drain it.
type connections struct {
	limit int
	// headers pays for the part of a header block beyond freeHeaderBytes.
	headers         *budget
	freeHeaderBytes int
	began           time.Time
	runQueue        *runQueue

	mu             sync.Mutex
	regular, spare map[*connection]struct{}
	sweptAt        int64
}

func newConnections(limit int, headers *budget, runQueue *runQueue, encrypted bool) *connections {
	all := &connections{
		limit: limit, headers: headers, runQueue: runQueue, freeHeaderBytes: freeBytes, began: time.Now(),
		regular: map[*connection]struct{}{}, spare: map[*connection]struct{}{},
	}
	if encrypted {
		all.freeHeaderBytes += 32 << 10 // TLS reads whole records, and ahead
	}
	return all
}

// after returns a time on the clock that connection.yieldsAt uses.
func (all *connections) after(d time.Duration) int64 { return int64(time.Since(all.began) + d) }

// place finds c a place, or reports that every spare one is still within its grace.
func (all *connections) place(c *connection) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	spares := max(all.limit/8, 4)
	// Under strain, a connection that seems slow may be waiting for a processor.
	strained := all.runQueue.strained()
	if now := all.after(0); len(all.regular) >= all.limit && !strained && now-all.sweptAt >= int64(sweepEvery) {
		all.sweptAt = now
		evict(all.regular, spares, now)
	}
	if len(all.regular) < all.limit {
		all.regular[c] = struct{}{}
		return true
	}
	if len(all.spare) >= spares && (strained || evict(all.spare, 1, all.after(0)) == 0) {
		return false
	}
	c.spare = true
	all.spare[c] = struct{}{}
	return true
}

// evict closes up to most of the connections whose grace is over.
func evict(from map[*connection]struct{}, most int, now int64) (closed int) {
	for c := range from {
		if at := c.yieldsAt.Load(); at <= now && c.yieldsAt.CompareAndSwap(at, evicted) {
			_ = c.Close()
			delete(from, c)
			if closed++; closed == most {
				break
			}
		}
	}
	return closed
}

// promote gives a spare connection a regular place, if one has come free.
func (all *connections) promote(c *connection) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if _, open := all.spare[c]; open && len(all.regular) < all.limit {
		delete(all.spare, c)
		all.regular[c], c.spare = struct{}{}, false
		c.yieldsAt.Store(never)
	}
}

// track is the server's ConnState hook.
func (all *connections) track(conn net.Conn, state http.ConnState) {
	c := connectionOf(conn)
	switch state {
	case http.StateActive:
		c.serving = true
		c.header.release()
		if !c.spare {
			c.yieldsAt.Store(never)
		}
	case http.StateIdle:
		c.serving, c.headerBytes = false, 0
		c.unwatched.Store(false)
		c.yieldsAt.Store(all.after(idleGrace))
	case http.StateClosed:
		c.header.release()
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.regular, c)
		delete(all.spare, c)
	}
}

// limitedListener hands out connections that have a place.
type limitedListener struct {
	net.Listener
	all      *connections
	stopping context.Context
}

// Accept waits, while the kernel queues those behind, until a spare place is given up.
func (l limitedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, all: l.all, header: claim{budget: l.all.headers}}
	c.yieldsAt.Store(never)
	for !l.all.place(c) {
		if l.stopping.Err() != nil {
			_ = conn.Close()
			return nil, net.ErrClosed
		}
		time.Sleep(time.Millisecond)
	}
	return c, nil
}

// connection is a client's. Only its atomic fields are shared: net/http orders every other
// use, since it stops its background read before a connection changes state.
type connection struct {
	net.Conn
	all *connections
	// yieldsAt is when a newer connection may take this one's place.
	yieldsAt atomic.Int64
	// unwatched is set by ignoreHangUp, for one request.
	unwatched atomic.Bool

	spare, heard, serving bool
	// headerBytes were read before the present request reached its handler.
	headerBytes int
	header      claim
}

type connectionKey struct{}

func connectionOf(conn net.Conn) *connection {
	if encrypted, ok := conn.(*tls.Conn); ok {
		conn = encrypted.NetConn()
	}
	return conn.(*connection)
}

// ignoreHangUp is for a request that will finish whether or not its client stays.
// Once a body has been read, net/http reads one more byte to notice a hang-up, and
// interrupts that read after the reply. An empty result ends it at once, which
// saves a system call and two goroutine switches.
func (x *exchange) ignoreHangUp() {
	if c, ok := x.ctx.Value(connectionKey{}).(*connection); ok {
		c.unwatched.Store(true)
	}
}

// Read pays for a large header block as it arrives, which no handler could.
func (c *connection) Read(p []byte) (int, error) {
	if c.serving {
		if len(p) == 1 && c.unwatched.Swap(false) {
			return 0, nil
		}
		return c.Conn.Read(p)
	}
	if !c.heard { // its grace begins now, so that a wait for a processor is not held against it
		grace := idleGrace
		if c.heard = true; c.spare {
			grace = spareGrace
		}
		c.yieldsAt.Store(c.all.after(grace))
	}
	n, err := c.Conn.Read(p)
	// A request's first bytes renew the grace. If that comes too late, the request
	// must not run, since nobody could be told of its outcome.
	if n > 0 && c.headerBytes == 0 && !c.spare && c.yieldsAt.Swap(c.all.after(idleGrace)) == evicted {
		return 0, net.ErrClosed
	}
	if c.headerBytes += n; c.headerBytes > c.all.freeHeaderBytes && c.header.grow(int64(n)*parsedGrowth) != nil {
		_ = c.Close()
		return 0, net.ErrClosed
	}
	return n, err
}

// CloseWrite lets net/http end a reply cleanly although the client is still sending.
func (c *connection) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}
