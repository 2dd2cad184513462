package connect_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/eventweir/weir/client"
)

func TestNothingGoesRoundALoop(t *testing.T) {
	t.Parallel()
	k := startKafka(t)
	a, b := startLocal(t), startLocal(t)
	published := map[string][][]client.Event{}
	for topic, ends := range map[string][]end{"pair": {a, b}, "ring": {a, b, k}} {
		for i, e := range ends {
			batch := events(fmt.Sprint(topic, i), 0, 10, 2)
			e.create(topic, 2)
			check(t, e.publish(topic, batch, nil))
			published[topic] = append(published[topic], batch)
		}
	}
	a.mirror("out", "to", b, `"topics": ["pair", "ring"]`)
	a.mirror("back", "from", b, `"topics": ["pair"]`)
	b.mirror("out", "to", k, `"topics": ["ring"]`)
	a.mirror("round", "from", k, `"topics": ["ring"]`)
	// Once each mirror has skipped all that came from its destination, nothing is under way.
	skipped := func(w *weir, name, topic string) {
		w.await(name, func(c client.Connector) bool { return topicOf(c, topic).Skipped == 10 && c.Lag == 0 })
	}
	skipped(a, "out", "pair")
	skipped(a, "back", "pair")
	skipped(a, "out", "ring")
	skipped(b, "out", "ring")
	skipped(a, "round", "ring")
	for topic, ends := range map[string][]end{"pair": {a, b}, "ring": {a, b, k}} {
		for _, e := range ends {
			awaitIDs(t, e, topic, published[topic]...)
		}
	}

	// An event that inherits a copy's headers, as a dead letter does, is new all the same.
	copied := slices.IndexFunc(must(b.read("pair"))[0], func(r client.Record) bool { return r.ID == "pair0-0" })
	derived := []client.Event{{ID: "derived", Value: []byte("1"), Headers: must(b.read("pair"))[0][copied].Headers}}
	check(t, b.publish("derived", derived, nil))
	a.mirror("back", "from", b, `"topics": ["derived"]`)
	awaitIDs(t, a, "derived", derived)
}

func TestPrefixesBothWaysMakeNoEndlessTopics(t *testing.T) {
	t.Parallel()
	a, b := startLocal(t), startLocal(t)
	a.create("orders", 1)
	check(t, a.publish("orders", events("e", 0, 3, 1), nil))
	a.mirror("out", "to", b, `"topics": ["*"], "prefix": "a."`)
	a.mirror("in", "from", b, `"topics": ["*"], "prefix": "b."`)
	a.await("in", func(c client.Connector) bool { return topicOf(c, "a.orders").Skipped == 3 })
	a.awaitSurveys("out")
	check(t, differs("topics", len(must(b.Topics(t.Context()))), 1))
	awaitIDs(t, a, "b.a.orders")
}

func TestSourcesShareAnAggregate(t *testing.T) {
	t.Parallel()
	hub, east, west := startLocal(t), startLocal(t), startLocal(t)
	same := events("same", 0, 10, 2) // ids that repeat across sources are not duplicates
	for _, edge := range []*weir{east, west} {
		edge.create("orders", 2)
		check(t, edge.publish("orders", same, nil))
		edge.seek("billing", "orders", map[int32]int64{0: 5, 1: 5})
	}
	east.mirror("up", "to", hub, `"topics": ["orders"], "rename": {"orders": "all"}`)
	awaitIDs(t, hub, "all", same)
	west.mirror("up", "to", hub, `"topics": ["orders"], "rename": {"orders": "all"}, "groups": ["billing"]`)
	awaitIDs(t, hub, "all", same, same)

	// West's group has not read east's events, which come first.
	c := west.await("up", func(c client.Connector) bool { return len(c.Mirror.Groups) == 1 && c.Mirror.Groups[0].State == "held" })
	check(t, differs("notice", topicOf(c, "orders").Notice, ""))
	awaitOffsets(t, hub, "billing", "all", map[int32]int64{0: 0, 1: 0})
	hub.seek("billing", "all", map[int32]int64{0: 5, 1: 5})
	awaitOffsets(t, hub, "billing", "all", map[int32]int64{0: 10, 1: 10})
}
