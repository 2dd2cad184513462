package api

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/testengine"
)

func TestShutdownReleasesWaitersAndFinishesRequests(t *testing.T) {
	w := withOrders(t, 0, alone)
	w.do("HEAD /readyz", "").is(200)
	poll := w.later("POST /v1/groups/billing/poll?topics=orders&wait=5m")
	read := w.later("GET /v1/topics/orders/partitions/0/events?wait=5m")
	upload := w.dial(toOrders, "Content-Length: 12")
	w.awaitGroup("billing")
	eventually(t, "the read waits and the publish is under way", func() bool {
		return len(w.server.waitingReads) == 1 && w.server.publishMemory.usedBytes.Load() > 0
	})

	go w.stop() // the test's cleanup waits for it
	equal(t, len(as[pollReply]((<-poll).is(200)).Events), 0)
	equal(t, len(as[readReply]((<-read).is(200)).Events), 0)
	readiness := httptest.NewRecorder()
	w.server.http.Handler.ServeHTTP(readiness, httptest.NewRequest("GET", "http://localhost/readyz", nil))
	equal(t, readiness.Code, 503)
	must(io.WriteString(upload, goodEvent))
	w.replyOn(upload).is(200)
}

func TestShutdownWaitsForAHandlerWhoseConnectionIsGone(t *testing.T) {
	g := startTrio(t)
	var finished atomic.Bool
	g.owner.onCommit.Store(new(func() {
		g.owner.die()
		<-g.owner.server.stopping.Done()
		time.Sleep(20 * time.Millisecond) // time for a Shutdown that does not wait to return
		finished.Store(true)
	}))
	g.entry.do(toOrders, goodEvent).fails(500, broker.CodeOutcomeUnknown)
	equal(t, g.owner.server.Shutdown(t.Context()), nil)
	equal(t, finished.Load(), true)
}

// stuckListing is an engine that lists no topics until its caller gives up.
type stuckListing struct {
	broker.Engine
	armed, waiting atomic.Bool
}

func (e *stuckListing) Topics(ctx context.Context) ([]broker.Topic, error) {
	if !e.armed.Load() {
		return e.Engine.Topics(ctx)
	}
	e.waiting.Store(true)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestShutdownOutOfTimeEndsARequestWhoseBodyIsUnread(t *testing.T) {
	testengine.LocalOnly(t, "unread bodies") // a gateway reads each first, in case it must forward it
	stuck := &stuckListing{}
	w := start(t, func(s *setup) {
		s.wrap = func(e broker.Engine) broker.Engine { stuck.Engine = e; return stuck }
	})
	stuck.armed.Store(true)
	w.dial("GET /v1/topics", "Content-Length: 1")
	eventually(t, "the listing waits", stuck.waiting.Load)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, w.server.Shutdown(over), context.Canceled)
}

func TestOverloadShedsPublishesButNotAcknowledgements(t *testing.T) {
	w := withOrders(t, 1, alone, func(s *setup) { s.api.MaxInFlightBytes = 1000 })
	receipt := w.poll("billing", "topics=orders").Receipt
	hog := w.dial(toOrders, "Content-Length: 5000")
	eventually(t, "the budget is used up", func() bool { return w.server.publishMemory.usedBytes.Load() > 1000 })

	w.do(toOrders, goodEvent).fails(429, broker.CodeOverloaded)
	w.settle("ack", receipt).is(204)
	equal(t, w.stored("orders"), 1)

	must(io.WriteString(hog, goodEvent+strings.Repeat(" ", 5000-len(goodEvent))))
	w.replyOn(hog).is(200)
	w.publish("orders", goodEvent)
}

func TestWaitersAreBounded(t *testing.T) {
	w := withOrders(t, 0, alone, func(s *setup) { s.api.MaxWaitingReads, s.groups.MaxWaitingPolls = 1, 1 })
	for _, line := range []string{"GET /v1/topics/orders/partitions/0/events?wait=", "POST /v1/groups/billing/poll?topics=orders&wait="} {
		// Whichever comes second is refused, while the other waits.
		first, second := w.dial(line+"5m"), w.dial(line+"5m")
		replies := make(chan reply, 2)
		go func() { replies <- w.replyOn(first) }()
		go func() { replies <- w.replyOn(second) }()
		(<-replies).fails(429, broker.CodeLimitReached)
		w.do(line+"0s", "").is(200)
		first.Close()
		second.Close()
		eventually(t, "hanging up frees the place", func() bool { return w.do(line+"1ms", "").status == 200 })
	}
}

func TestAFullDiskRefusesOnlyPublishes(t *testing.T) {
	disk := simdisk.New(1)
	w := withOrders(t, 1, func(s *setup) { s.local.FS, s.local.MinFreeBytes = disk, 1<<30 })
	receipt := w.poll("billing", "topics=orders").Receipt
	disk.SetFree(1 << 29)
	eventually(t, "publishing is refused", func() bool { return w.do(toOrders, goodEvent).status != 200 })
	w.do(toOrders, goodEvent).fails(507, broker.CodeDiskFull)
	w.settle("ack", receipt).is(204)
}

func TestAFailedSyncFailsReadinessButNotReads(t *testing.T) {
	disk := simdisk.New(1)
	w := withOrders(t, 1, func(s *setup) { s.local.FS = disk })
	disk.FailSyncs()
	w.do(toOrders, goodEvent).fails(500, broker.CodeOutcomeUnknown)
	w.do(toOrders, goodEvent).fails(503, broker.CodeUnavailable)
	w.do("GET /readyz", "").fails(503, broker.CodeUnavailable)
	w.do("GET /healthz", "").is(200)
	hasValues(t, w.read("orders", "").Events, "0")
}

type panickingEngine struct{ broker.Engine }

func (panickingEngine) Truncate(context.Context, broker.TopicID, time.Time) error {
	panic("private detail")
}

func TestAPanicIsLoggedAndAnsweredAsAProblem(t *testing.T) {
	var log bytes.Buffer
	w := withOrders(t, 1, func(s *setup) {
		s.api.Logger = slog.New(slog.NewTextHandler(&log, nil))
		s.wrap = func(e broker.Engine) broker.Engine { return panickingEngine{e} }
	})
	r := w.do("POST /v1/topics/orders/truncate", `{"before": "2026-03-01T09:30:00Z"}`).fails(500, codeInternal)
	equal(t, strings.Contains(r.body, "private detail"), false)
	w.do("GET /nothing", "").is(404)
	w.stop()
	equal(t, strings.Contains(log.String(), "private detail"), true)
	equal(t, strings.Count(log.String(), "\n"), 1) // no other request is logged
}
