package stress

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// wire returns a request as it is sent. Line is "METHOD /path".
func wire(line, body string, headers ...string) []byte {
	return fmt.Appendf(nil, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n%s\r\n%s",
		line, adminToken, len(body), strings.Join(append(headers, ""), "\r\n"), body)
}

// caller is a client with one connection, which costs far less than net/http's.
type caller struct {
	addr    string
	conn    net.Conn
	replies *bufio.Reader
	// unread is how long the last reply had been in the socket when it was read.
	unread time.Duration
}

// noReply is the status of a request whose connection failed.
const noReply = 0

func (c *caller) call(request []byte) (status int) {
	if c.unread = 0; c.conn == nil {
		conn, sent, err := dialAndBegin(c.addr, request)
		if err != nil {
			return noReply
		}
		c.conn, c.replies, request = conn, bufio.NewReader(conn), request[sent:]
	}
	_ = c.conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = c.conn.Write(request) // a refusal may have come all the same
	reply, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		c.close()
		return noReply
	}
	defer reply.Body.Close()
	c.unread = sinceLastData(c.conn)
	if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.Close {
		c.close()
	}
	return reply.StatusCode
}

// dialAndBegin sends the start of a request as soon as it connects, which on loopback is at once.
// A plain Dial first queues behind the crowd's goroutines, and a full server closes what stays silent.
func dialAndBegin(addr string, request []byte) (conn net.Conn, sent int, err error) {
	to := netip.MustParseAddrPort(addr)
	dialer := net.Dialer{Timeout: time.Minute, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = unix.Connect(int(fd), &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}) // Dial sees it through
			if n, err := unix.Write(int(fd), request[:min(len(request), 4<<10)]); err == nil {
				sent = n
			}
		})
	}}
	conn, err = dialer.Dial("tcp", addr)
	return conn, sent, err
}

// sinceLastData asks the kernel, whose clock ticks every few milliseconds.
func sinceLastData(conn net.Conn) (elapsed time.Duration) {
	if raw, err := conn.(*net.TCPConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				elapsed = time.Duration(info.Last_data_recv) * time.Millisecond
			}
		})
	}
	return elapsed
}

func (c *caller) close() {
	if c.conn != nil {
		_ = c.conn.Close()
		c.conn = nil
	}
}

// tally holds how long requests took, by status.
type tally struct {
	mu   sync.Mutex
	took map[int][]time.Duration
	// unread holds the part of each time that the generator itself caused.
	unread []time.Duration
}

func (t *tally) call(c *caller, request []byte) {
	began := time.Now()
	status := c.call(request)
	took := time.Since(began)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.took == nil {
		t.took = map[int][]time.Duration{}
	}
	t.took[status] = append(t.took[status], took)
	t.unread = append(t.unread, c.unread)
}

// callOnce uses a connection of its own.
func (t *tally) callOnce(addr string, request []byte) {
	c := &caller{addr: addr}
	defer c.close()
	t.call(c, request)
}

func (t *tally) count(status int) int { return len(t.took[status]) }

func (t *tally) total() (n int) {
	for _, times := range t.took {
		n += len(times)
	}
	return n
}

// percentile is 0 for a status that never came.
func (t *tally) percentile(status, p int) time.Duration { return percentile(t.took[status], p) }

func percentile(times []time.Duration, p int) time.Duration {
	if len(times) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(times))[len(times)*p/100].Round(time.Millisecond)
}

func (t *tally) String() string {
	var parts []string
	for status := range t.took {
		parts = append(parts, fmt.Sprintf("%03d × %d (median %s, p99 %s)", status, t.count(status), t.percentile(status, 50), t.percentile(status, 99)))
	}
	slices.Sort(parts)
	return fmt.Sprintf("%s; replies lay unread for %s at p99", strings.Join(parts, "; "), percentile(t.unread, 99))
}
