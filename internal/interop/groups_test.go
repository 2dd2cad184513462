package interop

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

func TestAGroupGetsEachRecordOnceThroughRebalancesAKillAndAChangeOfDoor(t *testing.T) {
	t.Parallel()
	withEachClient(t, func(t *testing.T, c client) {
		const partitions = 4
		w := start(t)
		w.createTopic(t, "orders", "none")
		var first, second inbox
		var sent []string
		send := func(wave string) {
			var records []record
			for i := range partitions * 3 {
				records = append(records, record{Partition: int32(i / 3), Value: new(fmt.Sprint(wave, i))})
			}
			must(t, c.produce(t, w.target, sending{Topic: "orders", Records: records}))
			sent = append(sent, valuesOf(records)...)
		}
		deliver := func(wave string, members int) {
			w.awaitGroup(t, "billing", fmt.Sprint(members, " share the partitions"), func(g groupState) bool {
				return g.Kafka && len(g.Members) == members && len(g.Members[0].Partitions) == partitions/members && len(g.Members[members-1].Partitions) == partitions/members
			})
			send(wave)
			w.awaitGroup(t, "billing", "all is committed "+wave, func(g groupState) bool { return g.Lag == 0 })
			eventually(t, "all is printed "+wave, func() bool { return len(first.all())+len(second.all()) >= len(sent) })
		}

		stopFirst := c.consume(t, w.target, "billing", "orders", first.add)
		defer stopFirst()
		deliver("alone", 1)
		stopSecond := c.consume(t, w.target, "billing", "orders", second.add)
		defer stopSecond()
		deliver("together", 2)
		same(t, "the second member's share", len(second.all()), 6)

		w.Restart()
		_, err := w.Poll("billing", "")
		if problem, ok := errors.AsType[*testweir.Problem](err); !ok || problem.Code != "kafka_group" {
			t.Fatalf("a poll just after the restart got %v", err)
		}
		deliver("restarted", 2)
		stopSecond()
		deliver("left", 1)
		stopFirst()

		send("polled")
		w.awaitGroup(t, "billing", "all have left", func(g groupState) bool { return len(g.Members) == 0 })
		var polled page
		eventually(t, "a poll is let in", func() bool { return w.Call(http.MethodPost, "/v1/groups/billing/poll", nil, &polled) == nil })
		got := valuesOf(slices.Concat(first.all(), second.all()))
		for _, e := range polled.Events {
			got = append(got, *e.Text)
		}
		same(t, "what was delivered", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(sent)))
	})
}
