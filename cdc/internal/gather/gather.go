// Package gather lets a backlog collect in a socket between reads.
//
// Postgres sends each message of a replication stream by itself, and a reader
// that waits for each makes it pay for a wake-up every time. The price of sparing
// it that is up to a pause of delay after any burst of backlogBytes, backlog or not.
package gather

import (
	"bufio"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	pause = time.Millisecond
	// backlogBytes in the time of a pause are taken for a backlog.
	backlogBytes = 2 << 10
	// wakeBytes is more than arrives in a pause, and fits a receive buffer of the default size.
	wakeBytes   = 32 << 10
	bufferBytes = 256 << 10
)

// Conn returns a socket whose reads gather. It belongs beneath TLS, which gives
// one message a read however many are waiting.
func Conn(socket net.Conn) net.Conn {
	return &conn{Conn: socket, gathered: bufio.NewReaderSize(&gatherer{socket: socket}, bufferBytes)}
}

type conn struct {
	net.Conn
	// reading makes readers take turns, as on any socket. The driver drains a
	// connection that has failed while its background reader may still be at work.
	reading  sync.Mutex
	gathered *bufio.Reader
}

func (c *conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	return c.gathered.Read(p)
}

type gatherer struct {
	socket net.Conn
	since  time.Time
	bytes  int // read since then
}

func (g *gatherer) Read(p []byte) (int, error) {
	if backlog := g.bytes >= backlogBytes; backlog || time.Since(g.since) > pause {
		// With more than half a buffer in one read, more is waiting already.
		if backlog && g.bytes < bufferBytes/2 {
			g.wakeAt(wakeBytes)
			time.Sleep(pause)
			g.wakeAt(1)
		}
		g.since, g.bytes = time.Now(), 0
	}
	n, err := g.socket.Read(p)
	g.bytes += n
	return n, err
}

// wakeAt sets how much must have arrived for the socket to count as readable. Go's
// poller watches it even while nobody reads, and would be woken by every packet.
func (g *gatherer) wakeAt(bytes int) {
	socket, ok := g.socket.(syscall.Conn)
	if !ok {
		return
	}
	// A socket that refuses is only slower, and one that is closed fails the next read.
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
	}
}
