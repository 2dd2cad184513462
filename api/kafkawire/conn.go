package kafkawire

import (
	"bufio"
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/eventweir/weir/internal/access"
)

const (
	readBufferBytes = 16 << 10
	// maxPipelined is how many requests of one connection may await their replies.
	maxPipelined = 64
	// maxGreetings is how many requests may come before the caller is known.
	maxGreetings = 8
	// lingerTime is how long a client has to read the last replies and hang up.
	lingerTime = 250 * time.Millisecond
)

// conn is a client's connection.
type conn struct {
	server *Server
	// socket is the TCP connection, and stream that or the TLS over it.
	socket, stream net.Conn
	stranger       *list.Element
	// waits ends when the client hangs up, its token lapses or the server stops.
	waits     context.Context
	endWaits  context.CancelFunc
	unreplied chan *request
	// alone holds a token while a request that is not pipelined is under way.
	alone chan struct{}
	// deadline orders the setting of read deadlines against their expiry by endWaits.
	deadline sync.Mutex

	// The rest belongs to the goroutine that reads.
	in          *bufio.Reader
	caller      *access.Principal
	sasl        saslState
	greetings   int
	recognized  bool
	handshakeBy time.Time
	unbind      func()
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{server: s, socket: socket, stream: socket, caller: access.Anybody, unbind: func() {}}
	if s.opts.TLS != nil {
		c.stream = tls.Server(socket, s.opts.TLS)
	}
	if s.opts.Access.Enabled() {
		c.caller = access.Nobody
	}
	c.waits, c.endWaits = context.WithCancel(s.stopping)
	return c
}

// close may be called from any goroutine, and does not block.
func (c *conn) close() {
	c.endWaits()
	_ = c.socket.Close()
}

// violation is a reason to hang up on a client.
type violation struct{ error }

func violationf(format string, args ...any) error { return violation{fmt.Errorf(format, args...)} }

// report says why a connection ends, if that is the client's fault. Strangers cannot fill the log.
func (c *conn) report(caller *access.Principal, err error) {
	if _, ok := errors.AsType[violation](err); !ok {
		return
	}
	log := c.server.opts.Logger.Debug
	if n := c.server.connections.dropped.Add(1); n <= 100 || n&(n-1) == 0 {
		log = c.server.opts.Logger.Warn
	}
	log("closed a Kafka client's connection", "remote", c.socket.RemoteAddr().String(), "caller", caller.Name, "reason", err)
}

func (c *conn) serve() {
	defer func() { c.unbind() }()
	c.handshakeBy = time.Now().Add(c.server.opts.HandshakeTimeout)
	_ = c.socket.SetDeadline(c.handshakeBy)
	interrupted := make(chan struct{})
	context.AfterFunc(c.waits, func() {
		defer close(interrupted)
		c.deadline.Lock()
		defer c.deadline.Unlock()
		_ = c.socket.SetReadDeadline(time.Unix(0, 0))
	})
	if encrypted, ok := c.stream.(*tls.Conn); ok {
		if err := encrypted.Handshake(); err != nil {
			if !errors.Is(err, io.EOF) {
				c.report(c.caller, violationf("this listener needs TLS: %w", err))
			}
			return
		}
	}
	c.in = bufio.NewReaderSize(c.stream, readBufferBytes)
	c.unreplied, c.alone = make(chan *request, maxPipelined), make(chan struct{}, 1)

	var replying sync.WaitGroup
	replying.Go(c.writeReplies)
	err := c.readRequests()
	c.report(c.caller, err)
	c.endWaits()
	close(c.unreplied)
	replying.Wait()
	<-interrupted
	c.linger()
}

// linger ends the stream in good order. To close with requests unread would reset
// it, and the client could lose replies that have been sent.
func (c *conn) linger() {
	_ = c.socket.SetDeadline(time.Now().Add(lingerTime))
	if half, ok := c.stream.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, c.socket, 1<<20)
	}
}

func (c *conn) readRequests() (err error) {
	defer c.survive(func() { err = errors.New("panic") })
	for {
		if err := c.awaitFrame(); err != nil {
			return err
		}
		r, err := c.readRequest()
		if err != nil {
			return err
		}
		if r.handler.traits&pipelined != 0 {
			<-c.alone
			r.run()
		}
		failure := r.reply.hangUp
		if c.unreplied <- r; failure != nil {
			return failure
		}
	}
}

// awaitFrame returns, holding the token of alone, once a frame has begun to arrive
// and may be read. Since it listens first, a hang-up ends the wait of a fetch.
func (c *conn) awaitFrame() error {
	for c.in.Buffered() == 0 {
		busy := len(c.alone) > 0
		if err := c.readWithin(c.server.opts.IdleTimeout); err != nil {
			return err
		}
		_, err := c.in.Peek(1)
		if err != nil && (!errors.Is(err, os.ErrDeadlineExceeded) || !c.recognized || !busy && len(c.alone) == 0) {
			return err
		}
	}
	select {
	case c.alone <- struct{}{}:
		return c.waits.Err()
	case <-c.waits.Done():
		return c.waits.Err()
	}
}

// readWithin sets the read deadline, unless the connection is ending.
func (c *conn) readWithin(d time.Duration) error {
	c.deadline.Lock()
	defer c.deadline.Unlock()
	if err := c.waits.Err(); err != nil {
		return err
	}
	if c.caller == access.Nobody {
		return c.socket.SetReadDeadline(c.handshakeBy)
	}
	return c.socket.SetReadDeadline(time.Now().Add(d))
}

// survive, deferred, confines a bug to one connection.
func (c *conn) survive(then func()) {
	if cause := recover(); cause != nil {
		c.server.opts.Logger.Error("a Kafka request failed", "error", fmt.Sprintf("panic: %v\n%s", cause, debug.Stack()))
		then()
	}
}
