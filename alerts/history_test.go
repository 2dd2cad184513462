package alerts

import (
	"slices"
	"testing"

	"github.com/eventweir/weir/broker"
)

// pages returns the business ids on each page.
func (f *fixture) pages(q Query) (pages [][]int) {
	f.Helper()
	for {
		page, err := f.Alerts(f.Context(), q)
		f.check(err)
		var ids []int
		for _, alert := range page.Alerts {
			ids = append(ids, f.transactionOf(alert.Value))
		}
		if pages, q.Cursor = append(pages, ids), page.Next; page.Next == "" {
			return pages
		}
	}
}

func TestACustomersAlertsComeNewestFirstAsTheTopicGrows(t *testing.T) {
	f := newFixture(t)
	f.put(name, plain())
	f.put("other", plain())
	output, err := f.engine.Topic(t.Context(), defaultOutput)
	f.check(err)
	var want []int
	for round, partitions := range []int32{4, 7} {
		_, err := f.engine.UpdateTopic(t.Context(), output.ID, func(c *broker.TopicConfig) { c.Partitions = partitions })
		f.check(err)
		var batch []string
		for id := 1000 * round; id < 1000*(round+1); id++ {
			if batch = append(batch, payment(id%10, id, "900")); id%10 == 7 {
				want = append(want, id)
			}
		}
		f.feed(batch...)
	}
	if key := []byte("7"); broker.PartitionFor(key, 4) == broker.PartitionFor(key, 7) {
		t.Fatal("the customer did not move")
	}
	slices.Reverse(want)
	for _, limit := range []int{1, 7, 100, MaxLimit} {
		pages := f.pages(Query{Rule: name, Customer: "7", Limit: limit})
		if got := slices.Concat(pages...); !slices.Equal(got, want) || len(pages[0]) != min(limit, len(want)) {
			t.Errorf("limit %d: got %v", limit, pages)
		}
	}
	if got := slices.Concat(f.pages(Query{Rule: name, Customer: "70"})...); got != nil {
		t.Errorf("a stranger has the alerts %v", got)
	}
	for _, q := range []Query{{Cursor: "nonsense"}, {Cursor: bookmark{}.String()}, {Limit: MaxLimit + 1}} {
		q.Rule, q.Customer = name, "7"
		_, err := f.Alerts(t.Context(), q)
		f.refused(err, broker.CodeInvalidRequest, "")
	}
}

func TestAPageCostsBoundedWork(t *testing.T) {
	f := newFixture(t)
	f.put(name, plain())
	f.feed(payment(7, 1, "900"))
	output, err := f.engine.Topic(t.Context(), defaultOutput)
	f.check(err)
	others := slices.Repeat([]broker.Append{{
		Partition: broker.Partition{Topic: output.ID, Index: broker.PartitionFor([]byte("7"), output.Config.Partitions)},
		Event:     broker.Event{ID: "other", Key: []byte("8"), Value: []byte("{}")},
	}}, strideOffsets)
	for range maxScanOffsets / strideOffsets {
		_, err := f.engine.Commit(t.Context(), broker.Commit{Appends: others})
		f.check(err)
	}
	if pages := f.pages(Query{Customer: "7"}); !slices.EqualFunc(pages, [][]int{nil, {1}}, slices.Equal) {
		t.Errorf("got the pages %v", pages)
	}
}
