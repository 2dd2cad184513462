package browser

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

func TestTopicIsCreatedConfiguredAndDeleted(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	b := open(t, weir, "topics")
	b.click("Create topic")
	b.fill("Name", "orders")
	b.fill("Partitions", "2")
	b.fill("Retention", "soon")
	b.click("Create")
	b.await(`all('[role=alert]')[0]?.textContent.includes('retention')`)
	b.fill("Retention", "3d")
	b.click("Create")

	b.click("Settings")
	b.click("Configure")
	b.fill("Largest event", "2MiB")
	b.click("Save")
	b.see("Largest event 2 MiB")
	type settings struct {
		Partitions    int
		Retention     string
		MaxEventBytes int `json:"max_event_bytes"`
	}
	if got, want := call[settings](t, weir, "GET", "/v1/topics/orders", ""), (settings{2, "3d", 2 << 20}); got != want {
		t.Errorf("settings = %+v, want %+v", got, want)
	}

	b.click("Delete")
	b.fill("Type orders to confirm", "order")
	b.click("Delete topic")
	b.see("Nothing was deleted")
	b.fill("Type orders to confirm", "orders")
	b.click("Delete topic")
	b.see("No topics yet")
}

func TestBrowsingShowsEveryEventOnce(t *testing.T) {
	t.Parallel()
	const total = 260
	weir := testweir.Start(t)
	for i := 0; i < total; i += 20 {
		publishNumbered(t, weir, "orders", i, i+20)
		if i == 100 { // an aborted transaction leaves a stretch of offsets with nothing to show
			id := call[struct{ ID string }](t, weir, "POST", "/v1/transactions", `{}`).ID
			check(t, weir.Call("POST", "/v1/topics/orders/events?transaction="+id, make([]testweir.Event, 700), nil))
			check(t, weir.Call("POST", "/v1/transactions/"+id+"/abort", nil, nil))
		}
	}
	b := open(t, weir, "topics/orders")
	for _, direction := range []struct{ start, onward string }{{"Newest", "Older"}, {"Oldest", "Newer"}} {
		b.choose("Start from", direction.start)
		var values, times []string
		for page := 1; ; page++ {
			b.see(fmt.Sprintf("Page %d,", page))
			values, times = append(values, b.column("Value")...), append(times, b.column("Received")...)
			if !evaluate[bool](b, `Boolean(named('button', a))`, direction.onward) {
				break
			}
			b.click(direction.onward)
		}
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(values)))); len(values) != total || distinct != total {
			t.Errorf("from the %s: %d events, %d distinct, want %d", direction.start, len(values), distinct, total)
		}
		if direction.start == "Newest" {
			slices.Reverse(times)
		}
		if !slices.IsSorted(times) {
			t.Errorf("from the %s: not in order of arrival: %q", direction.start, times)
		}
	}
}

func TestBrowsingSeeksByOffsetAndTime(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	send(t, weir, "PUT", "/v1/topics/orders", `{"partitions": 1}`)
	publishNumbered(t, weir, "orders", 0, 10)
	boundary := time.Now().Truncate(time.Second).Add(time.Second)
	b := open(t, weir, "topics/orders")
	time.Sleep(time.Until(boundary))
	publishNumbered(t, weir, "orders", 10, 15)

	b.choose("Start from", "An offset")
	b.fill("Offset", "7")
	b.click("Show")
	b.see("Page 1, 8 events", `"event 7"`)

	b.choose("Start from", "A time")
	b.choose("Local time of arrival", boundary.Format("2006-01-02T15:04:05"))
	b.click("Show")
	b.see("Page 1, 5 events", `"event 10"`)
}

func TestFastTailKeepsOnlyTheNewest(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	send(t, weir, "PUT", "/v1/topics/clicks", `{"partitions": 1}`)
	b := open(t, weir, "topics/clicks?tab=tail")
	b.see("live 0 events")
	publishNumbered(t, weir, "clicks", 0, 30_000)
	b.see("30,000 events received, 200 shown", `"event 29999"`)

	b.click("Pause")
	publishNumbered(t, weir, "clicks", 30_000, 30_001)
	b.see("30,001 events received")
	b.seeNo(`"event 30000"`)
	b.click("Resume")
	b.see(`"event 30000"`)

	// Large events meet the bound on size first.
	large := testweir.Event{Value: strings.Repeat("x", 1_000_000)}
	_, err := weir.Publish("clicks", slices.Repeat([]testweir.Event{large}, 12)...)
	check(t, err)
	b.see("30,013 events received, 8 shown")
}

func TestRefreshKeepsFocusAndTypedText(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	for i := range 30 {
		send(t, weir, "PUT", fmt.Sprintf("/v1/topics/shop-%02d", i), `{"partitions": 1}`)
	}
	b := open(t, weir, "topics")
	b.click("Next")
	b.see("26–30 of 30")
	b.fill("Search topics", "shop-0")
	b.seeNo("shop-29")

	send(t, weir, "PUT", "/v1/topics/shop-07-new", `{}`)
	b.see("31 topics", "shop-07-new")
	b.press("7")
	b.seeNo("shop-00")
	if got, want := b.column("Topic"), []string{"shop-07", "shop-07-new"}; !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}
