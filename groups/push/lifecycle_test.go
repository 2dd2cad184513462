package push

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

func TestConcurrencyIsReachedAndNeverExceeded(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	target := f.target()
	f.publish(numbered(10, 10)...)
	f.put(func(s *groups.Settings) {
		s.Order, s.Push = groups.OrderKey, groups.Push{URL: target.url, Concurrency: 3}
	})
	first, second, third := target.next(), target.next(), target.next()
	target.expectNone()
	first.answer(http.StatusOK)
	fourth := target.next()
	target.expectNone()

	f.put(func(s *groups.Settings) { s.Push.Concurrency = 1 })
	second.answer(http.StatusOK)
	third.answer(http.StatusOK)
	target.expectNone()
	fourth.answer(http.StatusOK)
	if attempt := target.next().header.Get("Weir-Attempt"); attempt != "1" {
		t.Errorf("waiting for room made it attempt %s", attempt)
	}
	target.expectNone()
}

func TestASlowTargetOutlastsTheGroupsLease(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	target := f.target()
	f.put(func(s *groups.Settings) { s.Push.URL, s.Lease = target.url, time.Millisecond })
	f.publish(numbered(2, 1)...)
	slow := target.expect("0", 1)
	target.expectNone()
	slow.answer(http.StatusOK)
	target.expect("1", 1)
}

func TestAnEventPublishedAfterAChangeOfURLGoesToTheNewOne(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	targets := []*target{f.target(), f.target()}
	for i := range 50 {
		id, target := strconv.Itoa(i), targets[i%2]
		f.pushTo(target.url)
		f.publish(broker.Event{ID: id})
		target.expect(id, 1).answer(http.StatusOK)
	}
}

func TestPushingFollowsPauseRemovalAndDeletion(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	target := f.target()
	f.put(func(s *groups.Settings) { s.Push.URL, s.Paused = target.url, true })
	f.publish(broker.Event{ID: "while paused"})
	target.expectNone()
	f.put(func(s *groups.Settings) { s.Paused = false })
	target.expect("while paused", 1).answer(http.StatusOK)
	f.awaitCaughtUp()

	f.pushTo("")
	f.publish(broker.Event{ID: "for a poll"})
	d, err := f.groups.Poll(t.Context(), group, groups.Poll{Wait: patience})
	if f.check(err); len(d.Events) != 1 || d.Events[0].Attempt != 1 {
		t.Fatalf("polled %+v", d)
	}
	f.check(f.groups.Ack(t.Context(), group, groups.Ack{Receipt: d.Receipt}))

	f.pushTo(target.url)
	f.check(f.groups.Delete(t.Context(), group))
	f.publish(broker.Event{ID: "after deletion"})
	target.expectNone()
	if names, err := f.groups.Names(t.Context()); err != nil || len(names) > 0 {
		t.Fatalf("the groups are %v, %v", names, err)
	}
}

func TestASeekOverridesTheRequestInFlight(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	target := f.target()
	f.pushTo(target.url)
	f.publish(numbered(3, 1)...)
	inFlight := target.expect("0", 1)
	_, err := f.groups.Seek(t.Context(), group, groups.Seek{To: groups.Point{Latest: true}})
	f.check(err)
	inFlight.answer(http.StatusInternalServerError)
	target.expectNone()
}

func TestCloseLetsQuickRequestsFinishAndReleasesTheRestAtNoCost(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback, Grace: time.Second})
	target := f.target()
	f.put(func(s *groups.Settings) { s.Order, s.Push.URL = groups.OrderNone, target.url })
	f.publish(numbered(2, 1)...)
	quick, slow := target.next(), target.next()
	time.AfterFunc(quiet, func() { quick.answer(http.StatusOK) })
	f.service.Close()

	f.start(Options{Allow: loopback})
	target.expect(slow.header.Get("Ce-Id"), 1).answer(http.StatusOK)
	f.awaitCaughtUp()
	target.expectNone()
}

func TestAPusherRestsOnceItsPollsNoLongerWait(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	f.pushTo(f.target().url)
	f.groups.Drain()
	if newPusher(f.service, group).dispatch(t.Context(), t.Context()) {
		t.Fatal("it would poll again at once")
	}
}
