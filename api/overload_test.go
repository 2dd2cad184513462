package api

import (
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

// occupy fills n connections with publishes whose bodies never come.
func (w *weir) occupy(n int) (conns []net.Conn) {
	w.client.CloseIdleConnections()
	eventually(w.t, "the connections to close", func() bool { return w.openConnections() == 0 })
	for range n {
		conns = append(conns, w.dial("POST /v1/topics/orders/events", "Content-Length: 99"))
	}
	eventually(w.t, "the publishes to begin", func() bool { return w.server.publishMemory.usedBytes.Load() == int64(100*n) })
	return conns
}

func (w *weir) openConnections() int {
	all := w.server.connections
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(all.regular) + len(all.spare)
}

func TestAFullServerRefusesPublishesAndStillTakesAcknowledgements(t *testing.T) {
	w := start(t, alone, func(s *setup) { s.api.MaxConnections = 8 })
	w.publish("orders", numbered(0, 2))
	w.do("PUT /v1/groups/billing", `{"topics": ["orders"], "order": "none", "lease": "1h"}`).is(201)
	first, second := w.poll("billing", "max=1"), w.poll("billing", "max=1")
	held := w.occupy(8)

	w.do("POST /v1/topics/orders/events", `{"value": 1}`).fails(429, broker.CodeOverloaded, "--max-connections")
	w.do("GET /readyz", "").is(200)
	w.settle("ack", first.Receipt).is(204)
	w.do("POST /v1/groups/billing/poll?ack="+second.Receipt, "").fails(429, broker.CodeOverloaded, "the acknowledgement is stored")

	held[0].Close()
	eventually(t, "a place to come free", func() bool { return w.do("GET /v1/topics", "").status == 200 })
	equal(t, w.group("billing").Lag, 0)
	equal(t, w.stored("orders"), 2)
}

func TestSilentConnectionsGiveWayToNewOnes(t *testing.T) {
	w := start(t, alone, func(s *setup) { s.api.MaxConnections = 8 })
	for range 40 {
		conn := must(net.Dial("tcp", w.address))
		defer conn.Close()
	}
	eventually(t, "a publish to get through", func() bool {
		if open := w.openConnections(); open > 8+4 {
			t.Fatalf("%d connections are open", open)
		}
		return w.do("POST /v1/topics/orders/events", `{"value": 1}`).status == 200
	})
}

func TestWaitingCannotTakeEveryConnection(t *testing.T) {
	w := start(t, alone, func(s *setup) { s.api.MaxConnections = 8 })
	for range 7 {
		w.dial("POST /v1/groups/billing/poll?topics=quiet&wait=5m")
	}
	eventually(t, "the polls to wait", func() bool { return w.server.waiting.Load() == 7 })
	w.do("GET /v1/topics/orders/stream", "").fails(429, broker.CodeOverloaded, "seven eighths")
	w.publish("orders", `{"value": 1}`)
}

func TestOnlyLargeHeadersAndAcknowledgementsNeedMemory(t *testing.T) {
	w := start(t, alone, func(s *setup) { s.api.MaxControlBytes = 10_000 })
	w.publish("orders", `{"value": 1}`)
	receipt := w.poll("billing", "topics=orders").Receipt
	padded := fmt.Sprintf(`{"receipt": %q}`, receipt) + strings.Repeat(" ", 20_000)
	slow := w.dial("POST /v1/groups/billing/ack", "Content-Length: 1000000")
	must(io.WriteString(slow, padded))
	eventually(t, "all that was sent to be paid for", func() bool { return w.server.controlMemory.usedBytes.Load() > 20_000 })

	w.do("POST /v1/groups/billing/ack", padded).fails(429, broker.CodeOverloaded, "bodies without events")
	if r := w.do("GET /v1/topics", "", "Padding: "+strings.Repeat("x", 20_000)); r.status == 200 {
		t.Error("a large header was read although no memory was free")
	}
	w.settle("ack", receipt).is(204)

	slow.Close()
	eventually(t, "the budget to be free", func() bool { return w.server.controlMemory.usedBytes.Load() == 0 })
	w.do("POST /v1/groups/billing/ack", padded).is(204)
	w.do("GET /v1/topics", "", "Padding: "+strings.Repeat("x", 20_000)).is(200)
}

func TestPublishesAndLargeRepliesAreShedOnlyWhileManyGoroutinesWaitToRun(t *testing.T) {
	var q runQueue
	q.probe.Store(&probe{queued: time.Now().Add(-time.Hour)})
	for range 3 * maxQueued {
		equal(t, q.admit(), nil)
	}

	var busy sync.WaitGroup
	done := make(chan struct{})
	defer busy.Wait()
	defer close(done)
	for range 3*maxQueued + runtime.GOMAXPROCS(0) {
		busy.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					runtime.Gosched()
				}
			}
		})
	}
	for range maxQueued {
		_ = q.admit()
	}
	equal(t, broker.CodeOf(q.admit()), broker.CodeOverloaded)
	replies := budget{maxBytes: 1 << 40, runQueue: &q}
	allowance := runtime.GOMAXPROCS(0) * strainedReplyBytes
	equal(t, replies.share(2*allowance), allowance)
	q.replied(int64(allowance))
	equal(t, replies.share(1), 0)

	q.probe.Store(nil)
	equal(t, replies.share(2*allowance), 2*allowance)
	equal(t, q.admit(), nil)
}

func TestRefusedSendersGiveWayToNewConnections(t *testing.T) {
	w := start(t, alone)
	all := w.server.connections
	eventually(t, "a refused connection to offer its place", func() bool {
		w.replyOn(w.dial("POST /v1/topics/orders/events", "Content-Length: 99999999999")).is(413) // anew, since it lingers only so long
		all.mu.Lock()
		defer all.mu.Unlock()
		return len(evict(all.regular, 1, all.after(spareGrace))) == 1
	})
}

func TestAConnectionWithUnreadInputKeepsItsPlace(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	client := must(net.Dial("tcp", listener.Addr().String()))
	defer client.Close()
	c := &connection{Conn: must(listener.Accept())}
	defer c.Close()
	must(io.WriteString(client, "P"))
	eventually(t, "the byte to arrive", c.hasInput)

	places := map[*connection]struct{}{c: {}}
	equal(t, len(evict(places, 1, int64(time.Minute))), 0)
	must(c.Conn.Read(make([]byte, 1)))
	equal(t, len(evict(places, 1, int64(time.Hour))), 1)
}

func TestOneTokenCannotTakeEveryPlaceForAStream(t *testing.T) {
	w := startGuarded(t, alone, func(s *setup) { s.api.MaxWaitingReads = 8 })
	w.createTopic("orders")
	const stream = "GET /v1/topics/orders/stream"
	greedy, other := w.issue(`"consume": ["orders"]`), w.issue(`"consume": ["orders"]`)
	var streams []net.Conn
	for n := range 7 {
		streams = append(streams, w.dial(stream, greedy.bearer()))
		eventually(t, "the stream to begin", func() bool { return len(w.server.waitingReads) == n+1 })
	}
	greedy.do(stream, "").fails(429, broker.CodeOverloaded, "other tokens")
	streams = append(streams, w.dial(stream, other.bearer()))
	eventually(t, "the other's stream to begin", func() bool { return len(w.server.waitingReads) == 8 })

	for _, conn := range streams {
		conn.Close()
	}
	id := greedy.id()
	eventually(t, "the share to be given back", func() bool { return w.server.waitingByToken.add(id, 0) == 0 })
}
