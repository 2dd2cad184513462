package enginetest

import (
	"fmt"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

func fetchIsBoundedButNeverEmpty(f *fixture) {
	p := f.topic("t", 1)[0]
	placed := f.publish(p, "aaaaa", "bbbbb", "ccccc") // 10 bytes each, with the id
	for _, c := range []struct{ records, bytes, want int }{{2, 100, 2}, {9, 1, 1}, {9, 29, 2}, {9, 30, 3}} {
		got, err := f.engine.Fetch(f.Context(), broker.Fetch{Partition: p, MaxRecords: c.records, MaxBytes: c.bytes})
		f.must(err)
		if len(got.Records) != c.want || got.Next <= placed[c.want-1].Offset || c.want < 3 && got.Next > placed[c.want].Offset {
			f.Errorf("limits %+v: %d records, next %d", c, len(got.Records), got.Next)
		}
	}
	got, err := f.engine.Fetch(f.Context(), broker.Fetch{Partition: p, Offset: 99, MaxRecords: 1, MaxBytes: 1})
	if err != nil || len(got.Records) != 0 || got.Next != 99 {
		f.Errorf("beyond the end: %+v, %v", got, err)
	}
}

func fetchCanSkipEventsWithoutIndexedIDs(f *fixture) {
	p := f.topic("t", 1)[0]
	all := appends(p, "a", "b", "c", "d")
	all[1].Dedup, all[2].Dedup = broker.DedupStrict, broker.DedupByID
	f.commit(broker.Commit{Appends: all})
	f.reopen()
	f.wantValues(broker.Fetch{Partition: p, OnlyIndexed: true}, "b", "c")
	var indexed []bool
	for _, r := range f.read(broker.Fetch{Partition: p}) {
		indexed = append(indexed, r.Indexed)
	}
	if !slices.Equal(indexed, []bool{false, true, true, false}) {
		f.Fatalf("indexed: %v", indexed)
	}
}

func offsetAtGoesByArrival(f *fixture) {
	p := f.topic("t", 1)[0]
	first := f.publish(p, "a", "b")
	between := instant()
	second := f.publish(p, "c")
	bounds, err := f.engine.Bounds(f.Context(), p.Topic)
	f.must(err)
	for at, want := range map[time.Time]int64{
		time.UnixMilli(2): first[0].Offset, // after the events' own times
		between:           second[0].Offset,
		instant():         bounds[0].End,
	} {
		if got, err := f.engine.OffsetAt(f.Context(), p, at); err != nil || got != want {
			f.Errorf("offset at %v is %d, %v; want %d", at, got, err, want)
		}
	}
}

func watchersHearOfTheirTopic(f *fixture) {
	wake, other := make(chan struct{}, 1), make(chan struct{}, 1)
	defer f.engine.Watch("t", wake)()
	defer f.engine.Watch("other", other)()
	p := f.topic("t", 1)[0]
	f.await(wake, "creation")
	f.publish(p, "a")
	f.await(wake, "a record")
	f.must(f.engine.DeleteTopic(f.Context(), p.Topic))
	f.await(wake, "deletion")
	if len(other) > 0 {
		f.Fatal("a watcher of another topic was woken")
	}
}

func (f *fixture) await(wake <-chan struct{}, what string) {
	f.Helper()
	select {
	case <-wake:
	case <-time.After(expect.Patience):
		f.Fatalf("not woken by %s", what)
	}
}

func stateWatchersHearOfTheirKeys(f *fixture) {
	wake, other := make(chan struct{}, 1), make(chan struct{}, 1)
	defer f.engine.WatchState("a/", wake)()
	defer f.engine.WatchState("b/", other)()
	f.commit(broker.Commit{State: []broker.State{{Key: "a/1", Value: []byte("v")}}})
	f.await(wake, "a new key")
	f.commit(broker.Commit{State: []broker.State{{Key: "a/1"}}})
	f.await(wake, "a deletion")
	if len(other) > 0 {
		f.Fatal("a watcher of other keys was woken")
	}
}

// A reader sleeps once it has caught up, so the bounds that tell it so must be fresh.
func smallPagesMissNothing(f *fixture) {
	p := f.topic("t", 1)[0]
	var want []string
	for n := range 20 {
		want = append(want, fmt.Sprint(n))
	}
	f.publish(p, want...)
	first, err := f.engine.Fetch(f.Context(), broker.Fetch{Partition: p, MaxRecords: 3, MaxBytes: 1 << 20})
	f.must(err)
	f.publish(p, "later")
	got := slices.Concat(first.Records, f.read(broker.Fetch{Partition: p, Offset: first.Next}))
	if !slices.EqualFunc(got, append(want, "later"), func(r broker.Record, value string) bool { return string(r.Value) == value }) {
		f.Fatalf("read %d records, want %d in order", len(got), len(want)+1)
	}
}
