package groups

import (
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock/simclock"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// commitAsKafka borrows a group and commits an offset in partition 0.
func (f *fixture) commitAsKafka(group string, offset int64) *Loan {
	f.Helper()
	loan, err := f.Lend(f.Context(), group, func() []Member { return nil })
	f.must(err)
	f.must(loan.AddTopics(f.Context(), []string{"t"}))
	var commit broker.Commit
	loan.SetOffset(&commit, broker.Partition{Topic: f.topicID("t")}, offset)
	_, err = f.spy.Commit(f.Context(), commit)
	f.must(err)
	return loan
}

func TestAnOffsetFromBeyondTheEndDoesNotMakePollsSkipEvents(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a b")
		f.commitAsKafka("g", 1000).Return()
		f.poll(Poll{}, "caught_up")
		f.publish(0, "c")
		f.poll(Poll{}, "c")
	})
}

func TestEventsThatExpiredBeforeKafkaClientsTookOverAreReported(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.publish(0, "a b c")
		f.ack(f.poll(Poll{Max: 1}, "a"), Ack{})
		time.Sleep(time.Minute)
		f.must(f.engine.Truncate(f.Context(), f.topicID("t"), time.Now()))
		_, err := f.Lend(f.Context(), "g", func() []Member { return nil })
		f.must(err)
		stats, err := f.Stats(f.Context())
		if f.must(err); stats[0].Finished != 3 || stats[0].Gaps != 1 {
			f.Fatalf("got %+v, want the group moved to the start and one gap counted", stats[0])
		}
	})
}

func TestOnlyGroupsThatKafkaClientsAbandonedMakeWayAtTheLimit(t *testing.T) {
	var wall simclock.Clock
	f := &fixture{T: t, disk: simdisk.New(1), clock: wall.Now}
	f.open(1)
	defer f.close()
	wantGroups := func(want string) {
		t.Helper()
		names, err := f.Names(t.Context())
		if f.must(err); strings.Join(names, " ") != want {
			t.Fatalf("the groups are %v, want %s", names, want)
		}
	}
	f.publish(0, "a")
	f.configure(func(*Settings) {})
	for _, name := range []string{"g", "abandoned", "back", "reclaimed"} {
		f.commitAsKafka(name, 1).Return()
	}
	_, _, err := f.Put(t.Context(), "reclaimed", func(*Settings) {})
	f.must(err)
	f.commitAsKafka("held", 1)
	committing, left := f.commitAsKafka("committing", 1), f.commitAsKafka("left", 1)

	wall.Jump(abandonedAfter + 24*time.Hour)
	f.commitAsKafka("back", 1).Return()
	f.must(committing.AddTopics(t.Context(), []string{"t"}))
	committing.Return()
	f.must(left.Vacate(t.Context()))
	left.Return()
	f.commitAsKafka("new", 1).Return()
	wantGroups("abandoned back committing g held left new reclaimed")

	f.opts.MaxGroups = 8
	f.commitAsKafka("newer", 1).Return()
	wantGroups("back committing g held left new newer reclaimed")
}
