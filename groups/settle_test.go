package groups

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/broker"
)

// holdCommits makes the group's commits wait for a result each.
func (f *fixture) holdCommits() chan<- error {
	results := make(chan error)
	f.spy.onCommit.Store(new(func(c broker.Commit) error {
		if c.Owner == nil {
			return nil
		}
		return <-results
	}))
	return results
}

func later(do func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	synctest.Wait()
	return result
}

func (f *fixture) commitLater(d Delivery, output string) <-chan error {
	with := broker.Commit{Appends: f.route("out", 0, output)}
	return later(func() error { _, err := f.Commit(f.Context(), "g", Ack{Receipt: d.Receipt}, with); return err })
}

// contents returns the ids in a topic's first partition, each with the given headers.
func (f *fixture) contents(topic string, headers ...string) string {
	f.Helper()
	fetched, err := f.engine.Fetch(f.Context(), broker.Fetch{Partition: broker.Partition{Topic: f.topicID(topic)}, MaxRecords: 100, MaxBytes: 1 << 20})
	f.must(err)
	var words []string
	for _, r := range fetched.Records {
		words = append(words, r.ID)
		for _, name := range headers {
			value, _ := r.Header("weir_dead_" + name)
			words = append(words, string(value))
		}
	}
	return strings.Join(words, " ")
}

func (f *fixture) wantText(got, want string) {
	f.Helper()
	if got != want {
		f.Fatalf("got %q, want %q", got, want)
	}
}

func TestAcceptedAcknowledgementPinsItsLease(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a")
		d := f.poll(Poll{Consumer: "x"}, "a")
		results := f.holdCommits()
		first, repeat := f.commitLater(d, "first"), f.commitLater(d, "repeat")
		time.Sleep(time.Hour)
		f.poll(Poll{Consumer: "x"}, "leased") // neither expiry nor takeover gets in

		results <- nil
		f.must(<-first)
		f.wantCode(<-repeat, CodeAlreadyCommitted)
		f.wantText(f.contents("out"), "first")
		f.ack(d, Ack{})
	})
}

func TestRefusedCommitAcknowledgesNothingAndSparesItsNeighbours(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.configure(func(s *Settings) { s.Order = OrderNone })
		f.publish(0, "a b c")
		a, b, c := f.poll(Poll{Max: 1}, "a"), f.poll(Poll{Max: 1}, "b"), f.poll(Poll{Max: 1}, "c")
		results, conflict := f.holdCommits(), broker.Errorf(broker.CodeIDConflict, "no")
		outcomes := []<-chan error{f.commitLater(a, "A"), f.commitLater(b, "B"), f.commitLater(c, "C")}
		for _, result := range []error{nil, conflict, conflict, nil} { // a; b with c; b; c
			results <- result
		}
		f.must(<-outcomes[0])
		f.wantCode(<-outcomes[1], broker.CodeIDConflict)
		f.must(<-outcomes[2])
		f.powerCut()
		f.wantText(f.contents("out"), "A C")
		f.poll(Poll{}, "b")
	})
}

func TestLateAcknowledgementCountsUntilSomeoneElseIsServed(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a b")
		d := f.poll(Poll{Max: 1}, "a")
		time.Sleep(time.Hour)
		d = f.poll(Poll{Ack: d.Receipt}, "b")
		f.must(f.Extend(f.Context(), "g", d.Receipt, time.Minute))
		f.takes(time.Minute, func() { f.poll(Poll{Wait: MaxWait}, "b#2") })
		f.wantCode(f.Ack(f.Context(), "g", Ack{Receipt: d.Receipt}), CodeLeaseLost)
		f.powerCut()
		f.poll(Poll{}, "b#2") // the expiry was stored
	})
}

func TestFailingKeyBlocksOnlyItself(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.configure(func(s *Settings) { s.Order = OrderKey })
		f.publish(0, "a1 b1 a2 b2 a3")
		f.ack(f.poll(Poll{}, "a1 a2 a3 b1 b2"), Ack{Retry: at(2), Reason: "busy", Delay: new(time.Minute)})
		if d := f.describe(); d.Lag != 2 || d.Offsets[0].Committed != 2 || d.Blocked[0].Detail != "attempt 1 failed: busy" {
			f.Fatalf("described as %+v", d)
		}
		f.publish(0, "a4 b3")
		f.powerCut()
		d := f.poll(Poll{}, "b3")
		f.takes(time.Minute, func() { f.poll(Poll{Ack: d.Receipt, Wait: MaxWait}, "a2#2 a3 a4") })
	})
}

func TestOnlyReleasesTheRestAtNoCost(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a b c")
		d := f.poll(Poll{}, "a b c")
		f.wantCode(f.Ack(f.Context(), "g", Ack{Receipt: d.Receipt, Only: at(3)}), broker.CodeInvalidRequest)
		f.wantCode(f.Ack(f.Context(), "g", Ack{Receipt: d.Receipt, Only: at(0), Reject: at(0)}), broker.CodeInvalidRequest)
		f.ack(d, Ack{Only: at(1)})
		f.powerCut()
		f.poll(Poll{}, "a c")
	})
}

func TestPoisonEventCostsItsBatchMatesNothing(t *testing.T) {
	for _, order := range []Order{OrderPartition, OrderKey, OrderNone} {
		for _, crashes := range []bool{false, true} {
			scenario(t, 1, func(f *fixture) {
				f.configure(func(s *Settings) { s.Order, s.MaxAttempts = order, 2 })
				for i := range 60 {
					f.publish(0, fmt.Sprint(i))
				}
				var done []string
				for f.describe().Lag > 0 {
					d, err := f.Poll(f.Context(), "g", Poll{Wait: time.Minute})
					f.must(err)
					switch poisoned := slices.ContainsFunc(d.Events, func(e Event) bool { return e.ID == "37" }); {
					case poisoned && !crashes:
						f.must(f.Nack(f.Context(), "g", d.Receipt, nil))
					case !poisoned && d.Receipt != "":
						done = append(done, strings.Fields(summary(d))...)
						f.ack(d, Ack{})
					}
				}
				if f.wantText(f.contents("g.dead", "group", "topic", "partition", "offset"), "37 g t 0 37"); len(done) != 59 {
					f.Fatalf("order %s: processed %v", order, done)
				}
			})
		}
	}
}

func TestRedriveHandsDeadLettersToTheirOwnGroupAlone(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		shared := func(s *Settings) { s.Topics, s.DeadLetter = []string{"t"}, "dead" }
		f.configure(shared)
		f.publish(0, "a b c")
		_, _, err := f.Put(f.Context(), "other", shared)
		f.must(err)
		theirs, err := f.Poll(f.Context(), "other", Poll{})
		f.must(err)
		f.must(f.Ack(f.Context(), "other", Ack{Receipt: theirs.Receipt, Reject: at(0), Reason: "theirs"}))
		f.ack(f.poll(Poll{}, "a b c"), Ack{Reject: at(1, 2), Reason: "bad", Reasons: map[Position]string{at(2)[0]: "worse"}})
		f.wantText(f.contents("dead", "attempts", "reason"), "a 1 theirs b 1 bad c 1 worse")

		redrive := func(limit, want int) {
			f.Helper()
			if n, err := f.Redrive(f.Context(), "g", limit); err != nil || n != want {
				f.Fatalf("redrove %d, %v; want %d", n, err, want)
			}
		}
		redrive(1, 1)
		f.powerCut()
		d := f.poll(Poll{}, "b")
		if e := d.Events[0]; e.Topic != "t" || e.Offset != 1 || len(e.Headers) != 0 {
			f.Fatalf("came back as %+v", e)
		}
		f.ack(d, Ack{Reject: at(1), Reason: "again"})
		f.poll(Poll{}, "caught_up")
		f.wantText(f.contents("dead", "topic", "offset"), "a t 0 b t 1 c t 2 b t 1")
		waiting := f.pollLater(Poll{Wait: time.Minute})
		redrive(0, 2)
		f.ack(waiting("c b"), Ack{})
		redrive(0, 0)
		if theirs, err = f.Poll(f.Context(), "other", Poll{}); err != nil || len(theirs.Events) != 0 || f.describe().Redriving != 0 {
			f.Fatalf("the other group got %q, %v", summary(theirs), err)
		}
	})
}

func TestFilterSkipsDurablyButNeverOnAnError(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.configure(func(s *Settings) { s.Filter = `int(id) > 10` })
		f.publish(0, strings.Repeat("1 ", 5000)+"11 2 oops 3")
		f.ack(f.poll(Poll{Max: 1}, "11"), Ack{})
		f.poll(Poll{Ack: f.poll(Poll{}, "oops").Receipt}, "caught_up")
		f.publish(0, "4")
		f.poll(Poll{}, "caught_up")
		f.powerCut()
		if lag := f.describe().Lag; lag != 0 {
			f.Fatalf("lag is %d", lag)
		}
	})
}

func TestProcessedIDsAreSkippedUntilASeekOrTheWindowEnds(t *testing.T) {
	scenario(t, 2, func(f *fixture) {
		f.configure(func(s *Settings) { s.SkipDuplicates = time.Hour })
		f.publish(0, "a b a")
		d := f.poll(Poll{}, "a b")
		f.publish(1, "b") // while the first is still leased
		f.poll(Poll{}, "leased")
		f.ack(d, Ack{Reject: at(1)})
		f.publish(1, "a b")
		f.powerCut()
		f.ack(f.poll(Poll{}, "b"), Ack{}) // the first was never processed
		_, err := f.Redrive(f.Context(), "g", 0)
		f.must(err)
		f.poll(Poll{}, "caught_up") // but now it has been

		_, err = f.Seek(f.Context(), "g", Seek{})
		f.must(err)
		f.ack(f.poll(Poll{}, "a b"), Ack{})
		time.Sleep(61 * time.Minute)
		f.publish(0, "a")
		f.poll(Poll{}, "a")
	})
}

func TestRepeatedIDOutlivesAFirstCopyThatIsCompactedAway(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.configure(func(s *Settings) { s.SkipDuplicates = time.Hour })
		f.publish(0, "x x")
		f.poll(Poll{}, "x")
		_, err := f.engine.UpdateTopic(f.Context(), f.topicID("t"), func(c *broker.TopicConfig) { c.Compact = true })
		f.must(err)
		if d := f.poll(Poll{Wait: time.Minute}, "x"); d.Events[0].Offset != 1 {
			f.Fatalf("got offset %d", d.Events[0].Offset)
		}
	})
}

func TestResultsCannotBeCommittedForAnEventThatWillComeAgain(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a b c")
		ack := Ack{Receipt: f.poll(Poll{}, "a b c").Receipt, Retry: at(1)}
		_, err := f.Commit(f.Context(), "g", ack, broker.Commit{Appends: f.route("out", 0, "A C")})
		f.wantCode(err, broker.CodeInvalidRequest)
		ack.Only = at(0, 2)
		f.wantCode(f.Ack(f.Context(), "g", ack), broker.CodeInvalidRequest)
		ack.Only = at(0)
		_, err = f.Commit(f.Context(), "g", ack, broker.Commit{Appends: f.route("out", 0, "A")})
		f.must(err)
		f.wantText(f.contents("out"), "A")
		f.poll(Poll{Wait: time.Second}, "b#2 c")
	})
}

func TestRedrivenEventKeepsItsPartitionsOrderAndCountsAsProcessed(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.configure(func(s *Settings) { s.SkipDuplicates = time.Hour })
		f.publish(0, "a1 a2")
		f.ack(f.poll(Poll{Max: 1}, "a1"), Ack{Reject: at(0)})
		held := f.poll(Poll{}, "a2")
		_, err := f.Redrive(f.Context(), "g", 0)
		f.must(err)
		f.poll(Poll{}, "leased")
		d := f.poll(Poll{Ack: held.Receipt}, "a1")
		f.publish(0, "a1")
		f.poll(Poll{Ack: d.Receipt}, "caught_up")
	})
}

func TestRedriveSkipsLostEventsAndAnEarlierGroupsLetters(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a b")
		f.ack(f.poll(Poll{Max: 1}, "a"), Ack{Reject: at(0)})
		f.must(f.Delete(f.Context(), "g"))
		time.Sleep(time.Second)
		d := f.poll(Poll{}, "a b")
		f.must(f.engine.Truncate(f.Context(), f.topicID("t"), time.Now()))
		f.ack(d, Ack{Reject: at(1)})
		if n, err := f.Redrive(f.Context(), "g", 0); err != nil || n != 0 || !strings.HasSuffix(f.contents("g.dead", "offset", "lost"), " 1 true") {
			f.Fatalf("redrove %d, %v, of %q", n, err, f.contents("g.dead", "offset", "lost"))
		}
		_, _, err := f.Put(f.Context(), "g", func(s *Settings) { s.Topics = []string{"t", "g.dead"} })
		f.wantCode(err, broker.CodeInvalidConfig)
	})
}
