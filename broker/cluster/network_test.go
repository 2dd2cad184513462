package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// network is a gateway's connections to Kafka, which a test can hold still or cut.
type network struct {
	mu     sync.Mutex
	paused chan struct{} // closed on resuming
	down   bool
	conns  []net.Conn
	trap   *trap
}

// trap takes the place of one write of a request.
type trap struct {
	key   kmsg.Key
	skip  int
	write func(conn net.Conn, request []byte) error
}

var errCut = errors.New("the network is cut")

func (n *network) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns = append(n.conns, conn)
	return &connection{Conn: conn, network: n}, nil
}

func (n *network) pause() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.paused == nil {
		n.paused = make(chan struct{})
	}
}

func (n *network) resume() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.paused != nil {
		close(n.paused)
		n.paused = nil
	}
}

func (n *network) cut() {
	n.mu.Lock()
	n.down = true
	for _, conn := range n.conns {
		_ = conn.Close()
	}
	n.mu.Unlock()
	n.resume()
}

func (n *network) pass() error {
	n.mu.Lock()
	paused := n.paused
	n.mu.Unlock()
	if paused != nil {
		<-paused
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down {
		return errCut
	}
	return nil
}

// intercept lets skip requests of a kind go by, and gives the next to write.
func (n *network) intercept(key kmsg.Key, skip int, write func(conn net.Conn, request []byte) error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.trap = &trap{key, skip, write}
}

// pauseAt pauses the network just before a request is sent, and then closes the channel.
func (n *network) pauseAt(key kmsg.Key, skip int) <-chan struct{} {
	reached := make(chan struct{})
	n.intercept(key, skip, func(conn net.Conn, request []byte) error {
		n.pause()
		close(reached)
		if err := n.pass(); err != nil {
			return err
		}
		_, err := conn.Write(request)
		return err
	})
	return reached
}

// exchange sends a request and reads the start of its response.
func exchange(conn net.Conn, request []byte) error {
	if _, err := conn.Write(request); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

type connection struct {
	net.Conn
	network *network
}

func (c *connection) Write(request []byte) (int, error) {
	if err := c.network.pass(); err != nil {
		return 0, err
	}
	c.network.mu.Lock()
	t := c.network.trap
	if t == nil || len(request) < 6 || kmsg.Key(binary.BigEndian.Uint16(request[4:])) != t.key {
		t = nil
	} else if t.skip--; t.skip >= 0 {
		t = nil
	} else {
		c.network.trap = nil
	}
	c.network.mu.Unlock()
	if t != nil {
		return len(request), t.write(c.Conn, bytes.Clone(request))
	}
	return c.Conn.Write(request)
}

func (c *connection) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, cmp.Or(c.network.pass(), err)
}

// delay fails a request's connection for its sender, but keeps the request. The
// function that it sends on the channel delivers that to Kafka at last.
func (n *network) delay(key kmsg.Key, skip int) <-chan func() error {
	held := make(chan func() error, 1)
	n.intercept(key, skip, func(conn net.Conn, request []byte) error {
		address := conn.RemoteAddr().String()
		held <- func() error {
			late, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			defer late.Close()
			return exchange(late, request)
		}
		return errCut
	})
	return held
}
