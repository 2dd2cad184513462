package push

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// lanes maps an order to the header that names what it keeps in sequence.
var lanes = map[groups.Order]string{groups.OrderPartition: "Weir-Partition", groups.OrderKey: "Ce-Partitionkey", groups.OrderNone: "Ce-Id"}

func TestOrderIsKeptThroughRetries(t *testing.T) {
	const events = 200
	for order, laneHeader := range lanes {
		t.Run(string(order), func(t *testing.T) {
			f := newFixture(t, Options{Allow: loopback})
			var mu sync.Mutex
			taken := make(map[string][]int)
			url := f.serve(func(w http.ResponseWriter, r *http.Request) {
				id, _ := strconv.Atoi(r.Header.Get("Ce-Id"))
				if attempt, _ := strconv.Atoi(r.Header.Get("Weir-Attempt")); attempt <= id%3 {
					w.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				mu.Lock()
				defer mu.Unlock()
				lane := r.Header.Get(laneHeader)
				if earlier := taken[lane]; len(earlier) > 0 && earlier[len(earlier)-1] >= id {
					t.Errorf("event %d came after %v", id, earlier)
				}
				taken[lane] = append(taken[lane], id)
			})
			f.publish(numbered(events, 10)...)
			f.put(func(s *groups.Settings) { s.Order, s.Push.URL = order, url })
			f.awaitCaughtUp()

			mu.Lock()
			defer mu.Unlock()
			total := 0
			for _, ids := range taken {
				total += len(ids)
			}
			if total != events {
				t.Errorf("the target took %d of %d events", total, events)
			}
		})
	}
}

func TestAStuckEventHoldsUpOnlyWhatItsOrderPutsBehindIt(t *testing.T) {
	const events, keys = 60, 6
	for order, laneHeader := range lanes {
		for _, trouble := range []string{"failing", "slow"} {
			t.Run(string(order)+"/"+trouble, func(t *testing.T) {
				f := newFixture(t, Options{Allow: loopback})
				target := f.target()
				all := numbered(events, keys)
				behind := 0 // the stuck event, and those that must wait for it
				for i, e := range all {
					partitions := broker.DefaultTopicConfig().Partitions
					samePartition := broker.PartitionFor(e.Key, partitions) == broker.PartitionFor(all[0].Key, partitions)
					if i == 0 || order == groups.OrderKey && i%keys == 0 || order == groups.OrderPartition && samePartition {
						behind++
					}
				}
				f.publish(all...)
				f.put(func(s *groups.Settings) {
					s.Order, s.Push.URL, s.Backoff = order, target.url, groups.Backoff{Min: time.Hour, Max: time.Hour}
				})

				stuckLane := ""
				for range events - behind + 1 {
					switch c := target.next(); {
					case c.header.Get(laneHeader) == stuckLane:
						t.Fatalf("event %s overtook the stuck one", c.header.Get("Ce-Id"))
					case c.header.Get("Ce-Id") != "0":
						c.answer(http.StatusOK)
					default:
						if stuckLane = c.header.Get(laneHeader); trouble == "failing" {
							c.answer(http.StatusBadGateway)
						}
					}
				}
				target.expectNone()
			})
		}
	}
}

func TestRetryAfterReplacesTheBackoff(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	target := f.target()
	f.pushTo(target.url)
	f.publish(numbered(1, 1)...)
	c, asked := target.expect("0", 1), time.Now()
	c.reply.Set("Retry-After", "1")
	c.answer(http.StatusTooManyRequests)
	if target.expect("0", 2); time.Since(asked) < time.Second {
		t.Errorf("retried after %s", time.Since(asked))
	}
}

func TestTooManyRequestsPausesTheWholeTarget(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	target := f.target()
	f.put(func(s *groups.Settings) {
		s.Order, s.Push = groups.OrderNone, groups.Push{URL: target.url, Concurrency: 1}
	})
	f.publish(numbered(2, 2)...)
	c, asked := target.next(), time.Now()
	c.reply.Set("Retry-After", "1")
	c.answer(http.StatusTooManyRequests)
	if target.next(); time.Since(asked) < time.Second {
		t.Errorf("sent another event after %s", time.Since(asked))
	}
}

func TestRetryAfterIsSecondsOrADateAndIsCapped(t *testing.T) {
	now := time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "Sun, 01 Mar 2026 09:30:45 GMT": 45 * time.Second,
		"99999999999999999999": maxRetryAfter, "Fri, 31 Dec 9999 00:00:00 GMT": maxRetryAfter,
		"": 0, "0": 0, "-5": 0, "soon": 0, "Sun, 01 Mar 2026 09:00:00 GMT": 0,
	} {
		if got := retryAfter(text, now); (got == nil) != (want == 0) || got != nil && *got != want {
			t.Errorf("%q gives %v; want %s", text, got, want)
		}
	}
}

func TestAnEventThatKeepsFailingBecomesADeadLetterAndCanBeRedriven(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	target := f.target()
	f.put(func(s *groups.Settings) { s.Push.URL, s.MaxAttempts = target.url, 2 })
	f.publish(numbered(2, 1)...)
	first := target.expect("0", 1)
	first.answer(http.StatusBadRequest)
	target.expect("0", 2).answer(http.StatusServiceUnavailable)
	target.expect("1", 1).answer(http.StatusOK)
	if reason := f.deadReason(); reason != "HTTP 503 Service Unavailable" {
		t.Errorf("the reason is %q", reason)
	}

	_, err := f.groups.Redrive(t.Context(), group, 0)
	f.check(err)
	if before, after := first.header.Get("webhook-id"), target.expect("0", 1).header.Get("webhook-id"); before != after {
		t.Errorf("redriving changed the webhook-id from %s to %s", before, after)
	}
}

func TestFailuresAreExplainedWithoutTheURLsSecrets(t *testing.T) {
	redirect := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/elsewhere" {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		}
	}
	for want, c := range map[string]struct {
		opts    Options
		handler http.HandlerFunc
	}{
		"redirects are not followed": {Options{Allow: loopback}, redirect},
		"--push-allow 127.0.0.1/32":  {Options{}, func(http.ResponseWriter, *http.Request) {}},
		"no reply: ":                 {Options{Allow: loopback}, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
		"no reply within 50ms": {
			Options{Allow: loopback, Timeout: 50 * time.Millisecond},
			func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, c.opts)
			url := strings.Replace(f.serve(c.handler), "//", "//user:sesame@", 1) + "/sesame?token=sesame"
			f.put(func(s *groups.Settings) { s.Push.URL, s.MaxAttempts = url, 3 })
			f.publish(broker.Event{})
			reason := f.deadReason()
			f.service.Close()
			if log := f.log.String(); !strings.Contains(reason, want) || strings.Count(log, want) != 1 || strings.Contains(reason+log, "sesame") {
				t.Errorf("the reason is %q, and the log:\n%s", reason, log)
			}
		})
	}
}
