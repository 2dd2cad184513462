package api

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// spareGrace is how long a spare connection without a request, or any whose
	// request has been refused, keeps its place against a newer one. A spare one
	// with an acknowledgement has settlingGrace.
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

	mu             sync.Mutex
	regular, spare map[*connection]struct{}
	sweptAt        int64
}

func newConnections(limit int, headers *budget, encrypted bool) *connections {
	all := &connections{
		limit: limit, headers: headers, freeHeaderBytes: freeBytes, began: time.Now(),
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
// The caller must close the connections that lost theirs.
func (all *connections) place(c *connection) (placed bool, losers []*connection) {
	all.mu.Lock()
	defer all.mu.Unlock()
	spares, now := max(all.limit/8, 4), all.after(0)
	if len(all.regular) >= all.limit && now-all.sweptAt >= int64(sweepEvery) {
		if losers = evict(all.regular, spares, now); len(losers) < spares {
			all.sweptAt = now
		}
	}
	if len(all.regular) < all.limit {
		all.regular[c] = struct{}{}
		return true, losers
	}
	if len(all.spare) >= spares {
		if losers = evict(all.spare, 1, now); losers == nil {
			return false, nil
		}
	}
	c.spare = true
	all.spare[c] = struct{}{}
	return true, losers
}

// evict removes up to most of the connections whose grace is over. One that has
// input to read only seems slow: it is waiting for a processor.
func evict(from map[*connection]struct{}, most int, now int64) (losers []*connection) {
	for c := range from {
		switch at := c.yieldsAt.Load(); {
		case at > now:
		case c.hasInput():
			c.yieldsAt.CompareAndSwap(at, now+int64(spareGrace))
		case c.yieldsAt.CompareAndSwap(at, evicted):
			delete(from, c)
			if losers = append(losers, c); len(losers) == most {
				return losers
			}
		}
	}
	return losers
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
		if c.spare {
			c.yieldsAt.Store(all.after(idleGrace))
		} else {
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
	for {
		placed, losers := l.all.place(c)
		for _, loser := range losers {
			_ = loser.Close() // this waits for its reader, so no lock may be held
		}
		if placed {
			return c, nil
		}
		if l.stopping.Err() != nil {
			_ = conn.Close()
			return nil, net.ErrClosed
		}
		time.Sleep(time.Millisecond)
	}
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
	if c.headerBytes += n; c.headerBytes > c.all.freeHeaderBytes {
		if c.header.grow(int64(n)*parsedGrowth) != nil {
			_ = c.Close()
			return 0, net.ErrClosed
		}
		runtime.Gosched() // it is slow to parse, so ordinary requests go first
	}
	return n, err
}

// hasInput reports whether bytes have arrived that nothing has read yet.
func (c *connection) hasInput() (has bool) {
	if socket, ok := c.Conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { // a closed connection has none
				n, _, _ := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
				has = n > 0
			})
		}
	}
	return has
}

// CloseWrite lets net/http end a reply cleanly although the client is still sending.
func (c *connection) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}
