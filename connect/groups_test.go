package connect_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/client"
)

func awaitOffsets(t *testing.T, at end, group, topic string, want map[int32]int64) {
	t.Helper()
	eventually(t, func() error {
		got, err := at.offsets(group, topic)
		if err != nil {
			return err
		}
		return differs("offsets of "+group, got, want)
	})
}

// join consumes as a member of a group, commits nothing, and returns the first event's id.
func join(t *testing.T, at end, group, topic string) string {
	if w, ok := at.(*weir); ok {
		return must(w.Poll(t.Context(), group, client.PollOptions{Topics: []string{topic}, MaxEvents: 1})).Records[0].ID
	}
	consumer := at.(*kafka).Client(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	fetches := consumer.PollRecords(ctx, 1)
	check(t, fetches.Err())
	return recordOf(fetches.Records()[0]).ID
}

func TestGroupsFollowUntilTheyAreUsed(t *testing.T) {
	inEachDirection(t, func(t *testing.T, l link) {
		l.source.create("t", 1)
		l.mirror(`"topics": ["t"], "prefix": "copy.", "groups": ["b*"], "exclude_groups": ["batch"]`)
		for i := range 3 { // aborted events make the offsets differ
			check(t, l.source.publish("t", events("e", 4*i, 4, 1), events("aborted", 2*i, 2, 1)))
			l.host.await("m", func(c client.Connector) bool { return c.Events == int64(4*i+4) })
		}
		originals, copies := awaitCopy(t, l.source, "t", l.destination, "copy.t")
		if originals[0][9].Offset == copies[0][9].Offset {
			t.Fatal("the offsets need no translation")
		}
		l.source.seek("batch", "t", map[int32]int64{0: 1})
		for _, next := range []int{6, 11, 2, 9} { // one of them goes back
			l.source.seek("billing", "t", map[int32]int64{0: originals[0][next].Offset})
			awaitOffsets(t, l.destination, "billing", "copy.t", map[int32]int64{0: copies[0][next].Offset})
		}
		check(t, differs("the first event after a failover", join(t, l.destination, "billing", "copy.t"), "e-9"))

		l.source.seek("billing", "t", map[int32]int64{0: originals[0][11].Offset})
		l.host.await("m", func(c client.Connector) bool { return fmt.Sprint(c.Mirror.Groups) == "[{billing active }]" })
		awaitOffsets(t, l.destination, "billing", "copy.t", map[int32]int64{0: copies[0][9].Offset})
	})
}

// This follows "Keep a standby" in docs/mirroring.md.
func TestFailoverToAStandbyAndBack(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	const admin = "a-secret-of-the-primary-alone"
	primary, standby := startLocal(t, "--admin-token="+admin), startLocal(t)
	primary.use(admin)
	primary.create("orders", 1)
	must(primary.SetGroup(ctx, "billing", client.GroupSettings{
		Topics: []string{"orders", "refunds"}, Order: new("key"), Filter: new(`id != "e-6"`), Lease: new(client.Duration(time.Minute)),
	}))
	sent := events("e", 0, 10, 1)
	check(t, primary.publish("orders", sent, nil))
	check(t, must(primary.Poll(ctx, "billing", client.PollOptions{MaxEvents: 4})).Ack(ctx))
	consumed := must(primary.offsets("billing", "orders"))
	check(t, differs("consumed", consumed[0], 4))

	pushed := make(chan string, 100)
	target := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { pushed <- r.Header.Get("ce-id") }))
	defer target.Close()
	primary.seek("hooks", "orders", map[int32]int64{0: 8})
	must(standby.SetGroup(ctx, "hooks", client.GroupSettings{Topics: []string{"orders"}, Paused: new(true), Push: &client.Push{URL: target.URL}}))

	_, token, err := primary.CreateToken(ctx, client.TokenSettings{Name: "standby", Scope: client.Scope{Consume: []string{"*"}, Groups: []string{"*"}}})
	check(t, err)
	standby.mirror("m", "from", &weir{front: primary.front, token: token}, `"topics": ["*"], "groups": ["*"]`)
	awaitOffsets(t, standby, "billing", "orders", consumed)
	awaitOffsets(t, standby, "hooks", "orders", map[int32]int64{0: 8})
	primary.server.Kill()
	eventually(t, func() error { return differs("state", must(standby.Connectors().Get(ctx, "m")).State, "retrying") })
	check(t, standby.Connectors().Delete(ctx, "m"))

	must(standby.SetGroup(ctx, "hooks", client.GroupSettings{Paused: new(false)}))
	eventually(t, func() error { return differs("pushes", len(pushed) > 0, true) })
	check(t, differs("the first push", <-pushed, "e-8"))
	retried := must(standby.Publish(ctx, "orders", events("e", 9, 2, 1)))
	check(t, differs("duplicates", []bool{retried[0].Duplicate, retried[1].Duplicate}, []bool{true, false}))
	batch := must(standby.Poll(ctx, "billing", client.PollOptions{Topics: []string{"orders", "refunds"}}))
	var ids []string
	for _, r := range batch.Records {
		ids = append(ids, r.ID)
	}
	check(t, differs("delivered", ids, []string{"e-4", "e-5", "e-7", "e-8", "e-9", "e-10"}))
	check(t, batch.Ack(ctx))

	replacement := startLocal(t)
	replacement.mirror("m", "from", standby, `"topics": ["*"], "groups": ["*"]`)
	awaitCopy(t, standby, "orders", replacement, "orders")
	awaitOffsets(t, replacement, "billing", "orders", map[int32]int64{0: 11})
	check(t, differs("order", must(replacement.Group(ctx, "billing")).Order, "key"))
}
