package groups

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/broker"
)

func TestWaitingPollSleepsUntilSomethingHappens(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.poll(Poll{}, "no_topic")
		first := f.pollLater(Poll{Wait: MaxWait})
		reads := f.spy.reads.Load()
		time.Sleep(time.Minute)
		if n := f.spy.reads.Load() - reads; n != 0 {
			f.Fatalf("an idle poll made %d reads", n)
		}
		f.takes(0, func() { f.publish(0, "a"); first("a") })

		var d Delivery
		f.takes(30*time.Second, func() { d = f.poll(Poll{Wait: MaxWait}, "a#2") }) // the lease expires
		next := f.pollLater(Poll{Wait: MaxWait})
		f.publish(0, "b")
		f.takes(0, func() { f.ack(d, Ack{}); d = next("b") }) // the lease is released
		f.must(f.Nack(f.Context(), "g", d.Receipt, new(7*time.Second)))
		f.poll(Poll{}, "backoff")
		f.takes(7*time.Second, func() { d = f.poll(Poll{Wait: MaxWait}, "b#2") })
		f.takes(time.Second, func() { f.poll(Poll{Ack: d.Receipt, Wait: time.Second}, "caught_up") })

		last := f.pollLater(Poll{Wait: MaxWait})
		f.takes(0, func() { f.Drain(); last("caught_up") })
	})
}

func TestWaitingPollsShareThePartitionsInTurn(t *testing.T) {
	scenario(t, 4, func(f *fixture) {
		f.configure(func(s *Settings) { s.Paused = true })
		for p, id := range []string{"a", "b", "c", "d"} {
			f.publish(int32(p), id)
		}
		f.poll(Poll{}, "paused")
		first, second, third := f.pollLater(Poll{Wait: time.Minute}), f.pollLater(Poll{Wait: time.Minute}), f.pollLater(Poll{Wait: time.Second})
		f.configure(func(s *Settings) { s.Paused = false })
		first("a b")
		second("c d")
		third("leased")
	})
}

func TestLargeEventsStarveNoPartition(t *testing.T) {
	scenario(t, 3, func(f *fixture) {
		for p, ids := range []string{"a1 a2 a3", "b1", "c1"} {
			appends := f.route("t", int32(p), ids)
			for i := range appends {
				appends[i].Event.Value = make([]byte, 300<<10)
			}
			_, err := f.engine.Commit(f.Context(), broker.Commit{Appends: appends})
			f.must(err)
		}
		var d Delivery
		for _, want := range []string{"a1", "b1", "c1", "a2"} {
			d = f.poll(Poll{Ack: d.Receipt, MaxBytes: 1}, want)
		}
	})
}

func TestMinBytesHoldsTheReplyWithinItsWait(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a")
		held := f.pollLater(Poll{Wait: time.Minute, MinBytes: 6})
		var d Delivery
		f.takes(0, func() { f.publish(0, "b c"); d = held("a b c") })
		f.publish(0, "d")
		f.takes(time.Second, func() { f.poll(Poll{Ack: d.Receipt, Wait: time.Second, MinBytes: 6}, "d") })
	})
}

func TestMembersKeepTheirPartitionsUntilTheyFallSilent(t *testing.T) {
	scenario(t, 2, func(f *fixture) {
		f.publish(0, "a1")
		f.publish(1, "b1")
		d := f.poll(Poll{Consumer: "x"}, "a1 b1")
		f.publish(1, "b2")
		joiner := f.pollLater(Poll{Consumer: "y", Wait: time.Minute})
		f.poll(Poll{Consumer: "x", Ack: d.Receipt}, "leased") // partition 1 moves once it is acknowledged
		d = joiner("b2")

		f.publish(0, "a2")
		time.Sleep(2 * time.Second)
		if blocked := f.describe().Blocked; len(blocked) != 1 || blocked[0].Cause != "member" {
			f.Fatalf("blocked: %+v", blocked)
		}
		f.takes(13*time.Second, func() { d = f.poll(Poll{Consumer: "y", Ack: d.Receipt, Wait: time.Minute}, "a2") })

		f.poll(Poll{Consumer: "y"}, "a2#2") // it has crashed and come back
		f.wantCode(f.Ack(f.Context(), "g", Ack{Receipt: d.Receipt}), CodeLeaseLost)
	})
}

func TestAutoCommitDeliversAtMostOnce(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a b")
		f.configure(func(*Settings) {})
		f.spy.onCommit.Store(new(func(broker.Commit) error { return broker.Errorf(broker.CodeUnavailable, "no") }))
		f.poll(Poll{AutoCommit: true, Max: 1}, "unavailable")
		f.spy.onCommit.Store(nil)
		f.poll(Poll{AutoCommit: true, Max: 1}, "a")
		f.powerCut()
		f.poll(Poll{}, "b")
	})
}

func TestAbandonedPollTakesNothing(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		go func() { _, _ = f.Poll(ctx, "g", Poll{Topics: []string{"t"}, Wait: time.Minute, AutoCommit: true}) }()
		synctest.Wait()
		cancel()
		f.publish(0, "a")
		f.poll(Poll{}, "a")
	})
}

func TestGapIsToldUntilAConsumerHasHeardIt(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a b c")
		f.ack(f.poll(Poll{Max: 1}, "a"), Ack{})
		time.Sleep(time.Second)
		f.publish(0, "d e")
		f.must(f.engine.Truncate(f.Context(), f.topicID("t"), time.Now()))
		want := []Gap{{Topic: "t", From: 1, To: 3}}
		if got := f.describe().Gaps; !reflect.DeepEqual(got, want) {
			f.Fatalf("described %+v", got)
		}
		var d Delivery
		for range 2 {
			f.powerCut()
			if d = f.poll(Poll{Max: 1}, "d"); !reflect.DeepEqual(d.Gaps, want) {
				f.Fatalf("polled %+v", d.Gaps)
			}
		}
		if d = f.poll(Poll{Ack: d.Receipt}, "e"); d.Gaps != nil {
			f.Fatalf("still told of %+v", d.Gaps)
		}
	})
}

func TestUnreadablePartitionHoldsUpNoOther(t *testing.T) {
	scenario(t, 2, func(f *fixture) {
		f.publish(0, "a")
		f.publish(1, "b")
		f.spy.onFetch.Store(new(func(fetch broker.Fetch) error {
			if fetch.Partition.Index == 0 {
				return broker.Errorf(broker.CodeDataDamaged, "a bad sector")
			}
			return nil
		}))
		d := f.poll(Poll{}, "b")
		f.poll(Poll{Ack: d.Receipt, Wait: 5 * time.Second}, "data_damaged")
		if blocked := f.describe().Blocked; len(blocked) != 1 || !strings.Contains(blocked[0].Detail, "a bad sector") {
			f.Fatalf("blocked: %+v", blocked)
		}
		f.spy.onFetch.Store(nil)
		f.poll(Poll{Wait: 5 * time.Second}, "a")
	})
}

func TestIsolationIsEachPollsOwn(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		txn, err := f.engine.Begin(f.Context(), broker.TxnSpec{Producer: "p"})
		f.must(err)
		_, err = f.engine.Commit(f.Context(), broker.Commit{Txn: txn.ID, Appends: f.route("t", 0, "doomed")})
		f.must(err)
		f.publish(0, "a")

		f.must(f.Release(f.Context(), "g", f.poll(Poll{Isolation: broker.ReadUncommitted}, "doomed a").Receipt))
		f.poll(Poll{}, "caught_up")
		if blocked := f.describe().Blocked; len(blocked) != 1 || !strings.Contains(blocked[0].Detail, txn.ID.String()) {
			f.Fatalf("blocked: %+v", blocked)
		}
		var d Delivery
		f.takes(broker.DefaultTxnTimeout, func() { d = f.poll(Poll{Wait: MaxWait}, "a") })
		if f.ack(d, Ack{}); f.describe().Lag != 0 {
			f.Fatalf("lag is %d", f.describe().Lag)
		}
	})
}

func TestLeasedEventThatIsCompactedAwayIsPassedOver(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a1 b1 a2")
		f.poll(Poll{}, "a1 b1 a2")
		_, err := f.engine.UpdateTopic(f.Context(), f.topicID("t"), func(c *broker.TopicConfig) { c.Compact = true })
		f.must(err)
		f.poll(Poll{Wait: time.Minute}, "b1#2 a2#2")
	})
}

func TestRecreatedTopicLeavesNoProgressBehind(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a b")
		f.ack(f.poll(Poll{}, "a b"), Ack{Only: at(1)})
		f.must(f.engine.DeleteTopic(f.Context(), f.topicID("t")))
		f.publish(0, "c d")
		f.poll(Poll{}, "c d")
		if left, err := f.engine.State(f.Context(), progressPrefix); err != nil || len(left) != 0 {
			f.Fatalf("left behind: %q, %v", left, err)
		}
	})
}

func TestAWaitingPollKeepsNothingThatWasReadAheadForIt(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a1 a2")
		first := f.poll(Poll{Max: 1}, "a1")
		rival := f.pollLater(Poll{Max: 1, Wait: time.Minute})
		outrun := f.pollLater(Poll{Max: 1, Wait: time.Second, Ack: first.Receipt})
		rival("a2")
		f.must(f.with(f.Context(), "g", func(g *group) error {
			if g.waiters.Front().Value.(*waiter).ahead != nil {
				f.Error("it holds events for which no memory is reserved")
			}
			return nil
		}))
		outrun("leased")
	})
}

func TestACallerThatGivesUpDoesNotWaitForABusyGroup(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a1")
		f.spy.onFetch.Store(new(func(broker.Fetch) error { time.Sleep(time.Minute); return f.Context().Err() }))
		slow := f.pollLater(Poll{})
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		f.takes(time.Second, func() { _, _ = f.Describe(ctx, "g") })
		slow("a1")
	})
}
