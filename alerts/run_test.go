package alerts

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/units"
)

func TestARuleStartsWhenItIsAcceptedAndMissesNothing(t *testing.T) {
	f := newFixture(t)
	f.publish(payment(7, 1, "900"))
	d := plain()
	d.Paused = true
	f.put(name, d)
	f.publish(payment(7, 2, "900"))
	f.reboot()
	f.publish(payment(7, 3, "900"), payment(7, 4, "9"))
	f.put(name, plain())
	f.drain(inputGroup(name))
	f.wantAlerts(2, 3)

	alert := f.records(defaultOutput)[0]
	if string(alert.Key) != "7" || alert.Type != "alert" || alert.ID != alertID(name, "2") {
		t.Errorf("the alert is %+v", alert)
	}
}

func TestUnreadableEventsAreDeadLetteredAndHoldNothingUp(t *testing.T) {
	f := newFixture(t)
	d := plain()
	d.Filter = `!text.contains("refund")`
	f.put(name, d)
	f.feed(payment(7, 1, "NaN"), "not JSON", `{"amount":900}`, `"refund"`, payment(7, 2, "900"), payment(7, 2, "900"))
	f.wantAlerts(2)
	want := []string{`amount: "NaN" is not a finite decimal number such as "500.00"`, "the value is not JSON", "customer: it is missing, null or empty"}
	if got := f.deadReasons(inputGroup(name)); !slices.Equal(got, want) {
		t.Errorf("dead letters: %q", got)
	}
	f.await("the progress", func() bool {
		status, _ := f.Status(name)
		return status.State == supervise.Streaming && status.Progress == Progress{Alerts: 1, Duplicates: 1, DeadLetters: 3}
	})
	f.awaitWarning("an event was dead-lettered: ")
}

func TestAMisspeltThresholdShowsInTheProgress(t *testing.T) {
	f := newFixture(t)
	f.put(name, joined())
	f.feed(payment(7, 1, "900"), payment(7, 2, "9"))
	f.await("the progress", func() bool {
		status, _ := f.Status(name)
		return status.Progress == Progress{WithoutThreshold: 2}
	})
}

func TestAnIDAlertsOnceThroughRewindsAndTheLossOfRedis(t *testing.T) {
	t.Parallel()
	redis := testredis.Start(t)
	f := boot(&fixture{T: t, redisURL: redis.URL()})
	f.put(name, plain())
	f.feed(payment(7, 1, "900"), payment(8, 2, "900"))
	f.await("the ids to reach Redis", func() bool { return redis.Do("DBSIZE") != "0" })
	want := []int{1, 2}
	for i, mishap := range []func(){func() {}, redis.FlushAll, redis.Restart, f.reboot, func() { redis.FlushAll(); f.reboot() }} {
		mishap()
		f.rewind(inputGroup(name))
		f.feed(payment(7, 1, "900"), payment(7, 10+i, "900"))
		want = append(want, 10+i)
		f.wantAlerts(want...)
	}
}

func TestAnIDAlertsAgainAfterItsWindow(t *testing.T) {
	f := newFixture(t)
	d := plain()
	d.Window = units.Duration(time.Second)
	f.put(name, d)
	f.await("a second alert", func() bool {
		f.feed(payment(7, 1, "900"))
		time.Sleep(50 * time.Millisecond)
		return len(f.records(defaultOutput)) > 1
	})
	alerts := f.records(defaultOutput)
	if gap := alerts[1].Received.Sub(alerts[0].Received); gap < 990*time.Millisecond {
		t.Errorf("the id alerted again after %s", gap)
	}
}

// The oracle is the input that survived: each high id in it has one alert, and
// each unreadable event one dead letter.
func TestEachHighTransactionAlertsOnceThroughPowerCuts(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			f := boot(&fixture{T: t, disk: simdisk.New(seed)})
			f.put(name, plain())
			amounts := []string{"99.9999", "100", "-250.50", "NaN"}
			for range 6 {
				f.disk.FailAt(random.IntN(60), simdisk.ErrOff)
				for !f.disk.Off() {
					batch := make([]string, 1+random.IntN(4))
					for i := range batch {
						id := random.IntN(200)
						batch[i] = payment(id%5, id, amounts[random.IntN(len(amounts))])
					}
					_ = f.tryPublish(batch...) // the log says whether it was stored
				}
				f.reboot()
			}
			f.drain(inputGroup(name))

			var high []int
			unreadable := 0
			for _, r := range f.records(input) {
				var p struct {
					ID     int
					Amount string
				}
				if f.check(json.Unmarshal(r.Value, &p)); p.Amount == "NaN" {
					unreadable++
				} else if p.Amount != "99.9999" && !slices.Contains(high, p.ID) {
					high = append(high, p.ID)
				}
			}
			f.wantAlerts(high...)
			if got := len(f.deadReasons(inputGroup(name))); got != unreadable {
				t.Errorf("%d dead letters for %d unreadable events", got, unreadable)
			}
			f.rewind(inputGroup(name))
			f.wantAlerts(high...)
		})
	}
}

func TestDeletingARuleLeavesOnlyWhatIsTheCustomers(t *testing.T) {
	f := newFixture(t)
	f.put(name, plain())
	f.feed(payment(7, 1, "900"))
	f.check(f.Delete(t.Context(), name))
	if names, _ := f.groups.Names(t.Context()); len(names) > 0 || f.records(alertedTopic(name)) != nil {
		t.Errorf("left groups %v and ids %v", names, f.records(alertedTopic(name)))
	}
	f.publish(payment(7, 2, "900"))
	f.put(name, plain())
	f.feed(payment(7, 3, "900"))
	f.wantAlerts(1, 3)
}

func TestARuleKeepsItsTopics(t *testing.T) {
	f := newFixture(t)
	f.put(name, plain())
	for field, d := range map[string]Definition{"input": {Input: "other"}, "output": {Input: input, Output: "other"}} {
		d.Customer, d.ID, d.Amount, d.Currency = "key", "id", "value", "type"
		_, err := f.Put(t.Context(), name, d)
		f.refused(err, broker.CodeInvalidConfig, field+": it is")
	}
	_, err := f.Put(t.Context(), strings.Repeat("n", maxNameBytes+1), plain())
	f.refused(err, broker.CodeInvalidConfig, "the limit is")
}
