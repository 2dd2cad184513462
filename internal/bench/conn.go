package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"strconv"
	"strings"
	"time"
)

const replyTimeout = 30 * time.Second

// conn is a keep-alive HTTP/1.1 connection that sends prebuilt requests. The
// load generator shares its cores with the server, and net/http's client would
// take as much of them as the server does.
type conn struct {
	net.Conn
	replies *bufio.Reader
	body    bytes.Buffer
}

func dial(addr string) (*conn, error) {
	c, err := net.DialTimeout("tcp", addr, replyTimeout)
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c, replies: bufio.NewReaderSize(c, 64<<10)}, nil
}

func newRequest(method, path string, body []byte) []byte {
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		method, path, len(body), body)
}

// authorized returns a copy of a request that carries the token, if there is one.
func authorized(request []byte, token string) []byte {
	if token == "" {
		return request
	}
	return bytes.Replace(request, []byte("\r\n"), []byte("\r\nAuthorization: Bearer "+token+"\r\n"), 1)
}

// refusal is a reply whose status is not 2xx.
type refusal struct{ status, body string }

func (r refusal) Error() string { return fmt.Sprintf("the server answered %q: %s", r.status, r.body) }

func refusedWith(err error, status int) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && strings.HasPrefix(r.status, strconv.Itoa(status))
}

func (c *conn) roundTrip(request []byte) ([]byte, error) {
	if err := c.send(request); err != nil {
		return nil, err
	}
	return c.receive()
}

func (c *conn) send(request []byte) error {
	if err := c.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
		return err
	}
	_, err := c.Write(request)
	return err
}

// receive returns the body of a 2xx reply, which is valid until the next one.
func (c *conn) receive() ([]byte, error) {
	line, err := c.replies.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	var refused string
	if !bytes.HasPrefix(line, []byte("HTTP/1.1 2")) {
		refused = strings.TrimSpace(strings.TrimPrefix(string(line), "HTTP/1.1"))
	}
	length, chunked, err := c.readHeader()
	if err != nil {
		return nil, err
	}
	c.body.Reset()
	if !chunked {
		_, err = io.CopyN(&c.body, c.replies, length)
	} else if _, err = c.body.ReadFrom(httputil.NewChunkedReader(c.replies)); err == nil {
		_, _, err = c.readHeader() // the trailer
	}
	if err == nil && refused != "" {
		err = refusal{refused, c.body.String()}
	}
	return c.body.Bytes(), err
}

// readHeader relies on net/http's spelling of field names.
func (c *conn) readHeader() (length int64, chunked bool, _ error) {
	for {
		line, err := c.replies.ReadSlice('\n')
		if line = bytes.TrimSpace(line); err != nil || len(line) == 0 {
			return length, chunked, err
		}
		if digits, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			if length, err = strconv.ParseInt(string(digits), 10, 64); err != nil {
				return 0, false, err
			}
		}
		chunked = chunked || string(line) == "Transfer-Encoding: chunked"
	}
}

// call makes one request that is not being timed, and decodes its reply.
func call[Reply any](addr, method, path, body string) (Reply, error) {
	return callAs[Reply]("", addr, method, path, body)
}

func callAs[Reply any](token, addr, method, path, body string) (reply Reply, _ error) {
	c, err := dial(addr)
	if err != nil {
		return reply, err
	}
	defer c.Close()
	answer, err := c.roundTrip(authorized(newRequest(method, path, []byte(body)), token))
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal(answer, &reply)
	return reply, err
}
