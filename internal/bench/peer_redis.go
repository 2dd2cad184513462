package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"strconv"

	"github.com/eventweir/weir/internal/testweir"
)

// withRedis calls use with the address of a new Redis, which saves nothing
// unless the flags say so.
func (r *rig) withRedis(use func(addr string) error, flags ...string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0") // Redis cannot pick a port itself
	if err != nil {
		return err
	}
	free := listener.Addr().(*net.TCPAddr)
	if err := listener.Close(); err != nil {
		return err
	}
	return r.with(func(dir string) (*testweir.Process, error) {
		args := append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(free.Port), "--dir", dir, "--save", ""}, flags...)
		return testweir.LaunchUntil(exec.Command("redis-server", args...), regexp.MustCompile("Ready to accept connections"))
	}, func(server) error { return use(free.String()) })
}

// redisEntrant is a stream for each partition, synced before the reply. Redis is
// spared rewriting its log, which gains nothing for streams that only grow.
func redisEntrant(s shape) *entrant {
	return &entrant{"Redis Streams, synced", func(ctx context.Context, r *rig) (rate float64, err error) {
		err = r.withRedis(func(addr string) (err error) {
			connect := func() (client, error) { return dialRedis(addr, s) }
			stored := func() (int64, error) { return streamLengths(addr) }
			rate, err = r.turn(ctx, sink{s.connections, connect, stored}, 0)
			return err
		}, "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0")
		return rate, err
	}}
}

// redisPublisher sends prebuilt pipelines of XADD, so that its load costs as
// little to generate as Weir's.
type redisPublisher struct {
	*conn
	pipelines [rotation][]byte
	sent      int
	events    int // in a pipeline
}

func dialRedis(addr string, s shape) (*redisPublisher, error) {
	c, err := dial(addr)
	if err != nil {
		return nil, err
	}
	p := &redisPublisher{conn: c, events: s.events}
	for i := range p.pipelines {
		for _, e := range newEvents(s) {
			p.pipelines[i] = appendCommand(p.pipelines[i], "XADD", streamOf(e.partition), "*", "key", e.key, "value", string(e.value))
		}
	}
	return p, nil
}

func (p *redisPublisher) step() (int, error) {
	p.sent++
	if err := p.send(p.pipelines[p.sent%rotation]); err != nil {
		return 0, err
	}
	for range p.events {
		if _, err := readRedis(p.conn, "$"); err != nil {
			return 0, err
		}
		if _, err := p.replies.ReadSlice('\n'); err != nil { // the entry's id
			return 0, err
		}
	}
	return p.events, nil
}

func streamLengths(addr string) (total int64, _ error) {
	c, err := dial(addr)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	for partition := range partitions {
		if err := c.send(appendCommand(nil, "XLEN", streamOf(partition))); err != nil {
			return 0, err
		}
		digits, err := readRedis(c, ":")
		if err != nil {
			return 0, err
		}
		length, err := strconv.ParseInt(string(digits), 10, 64)
		if err != nil {
			return 0, err
		}
		total += length
	}
	return total, nil
}

func streamOf(partition int) string { return fmt.Sprint("bench:", partition) }

func appendCommand(b []byte, words ...string) []byte {
	b = fmt.Appendf(b, "*%d\r\n", len(words))
	for _, word := range words {
		b = fmt.Appendf(b, "$%d\r\n%s\r\n", len(word), word)
	}
	return b
}

// readRedis returns the rest of a line that must begin with the mark of a type.
func readRedis(c *conn, mark string) ([]byte, error) {
	line, err := c.replies.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(line), []byte(mark))
	if !ok {
		return nil, fmt.Errorf("the server answered %q", line)
	}
	return rest, nil
}
