package connect_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/client"
)

var kills = flag.Int("kills", 4, "how often each mirror is killed")

// flood publishes to a topic until stop is called. Failures are expected, since
// the tests compare a copy with what its source really holds.
func flood(source end, topic string, partitions int32) (stop func()) {
	var stopped atomic.Bool
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for n := 0; !stopped.Load(); n++ {
			var aborted []client.Event
			if n%5 == 0 {
				aborted = events("aborted", n*3, 3, partitions)
			}
			_ = source.publish(topic, events(topic, n*20, 20, partitions), aborted)
			time.Sleep(10 * time.Millisecond)
		}
	})
	return func() { stopped.Store(true); publishing.Wait() }
}

func TestMirrorKilledAtRandomEndsWithAnIdenticalCopy(t *testing.T) {
	inEachDirection(t, func(t *testing.T, l link) {
		l.source.create("orders", 3)
		l.mirror(`"topics": ["orders"], "groups": ["billing"]`)
		stop := flood(l.source, "orders", 3)
		defer stop()
		var copied int64
		for i := range *kills {
			copied = l.host.await("m", func(c client.Connector) bool { return c.Events > copied && len(c.Mirror.Lanes) == 3 }).Events
			time.Sleep(rand.N(100 * time.Millisecond))
			if far, ok := l.far.(*weir); ok && i%2 == 1 {
				far.server.Restart()
			}
			l.host.server.Restart()
		}
		stop()
		// This ends a transaction that a kill has left open.
		check(t, l.source.publish("orders", events("last", 0, 3, 3), events("last-aborted", 0, 3, 3)))
		originals, copies := awaitCopy(t, l.source, "orders", l.destination, "orders")
		total := len(slices.Concat(originals...))
		t.Logf("%d events, %d kills", total, *kills)
		c := l.host.await("m", func(c client.Connector) bool { return c.Lag == 0 && c.Events == int64(total) })
		check(t, differs("missed and notice", fmt.Sprint(c.Mirror.Missed, topicOf(c, "orders").Notice), "0"))

		// Whatever the kills left unaccounted for, a group that has caught up is placed exactly.
		ends, want := map[int32]int64{}, map[int32]int64{}
		for p := range int32(3) {
			ends[p], want[p] = originals[p][len(originals[p])-1].Offset+1, copies[p][len(copies[p])-1].Offset+1
		}
		l.source.seek("billing", "orders", ends)
		awaitOffsets(t, l.destination, "billing", "orders", want)
	})
}

func TestWriteThatIsRepeatedOrUnansweredIsStoredOnce(t *testing.T) {
	t.Parallel()
	source, destination := startLocal(t), startLocal(t)
	var mu sync.Mutex
	var earlier []func() int
	var lost, refused int
	proxy := destination.front.Config.Handler
	isWrite := regexp.MustCompile(`/lanes/[^/]+/\d+$`)
	faulty := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isWrite.MatchString(r.URL.Path) {
			proxy.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		send := func(w http.ResponseWriter) {
			request := r.Clone(context.Background())
			request.Body = io.NopCloser(bytes.NewReader(body))
			proxy.ServeHTTP(w, request)
		}
		sendUnheard := func() int { reply := httptest.NewRecorder(); send(reply); return reply.Code }
		mu.Lock()
		defer mu.Unlock()
		earlier = append(earlier, sendUnheard)
		if earlier[rand.N(len(earlier))]() == http.StatusConflict {
			refused++
		}
		if len(earlier)%4 == 0 {
			lost++
			sendUnheard()
			panic(http.ErrAbortHandler)
		}
		send(w)
	}))
	defer faulty.Close()
	source.create("orders", 2)
	source.mirror("m", "to", &weir{front: faulty}, `"topics": ["orders"]`)
	stop := flood(source, "orders", 2)
	eventually(t, func() error {
		mu.Lock()
		defer mu.Unlock()
		return differs("enough faults", lost >= 4 && refused >= 8, true)
	})
	stop()
	awaitCopy(t, source, "orders", destination, "orders")
	source.pause(true)
}
