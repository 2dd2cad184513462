package enginetest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
)

func eventsComeBackAsWritten(f *fixture) {
	at := time.UnixMilli(1_772_357_400_250).UTC()
	events := []broker.Event{
		{ID: "1", Type: "paid", Time: at, Key: []byte("k"), Value: []byte(strings.Repeat("compressible ", 9000))},
		{ID: "2", Time: at.Add(-time.Hour), Key: []byte{}, Value: nil},
		{ID: "3", Time: at, Value: []byte{}, Headers: []broker.Header{{Name: "h"}, {Name: "h", Value: []byte{}}, {Name: "b", Value: []byte{0xff}}}},
	}
	for _, codec := range []broker.Compression{"none", "gzip", "snappy", "lz4", "zstd"} {
		p := f.topic(string(codec), 1, func(c *broker.TopicConfig) { c.Compression = codec })[0]
		var commit broker.Commit
		for _, e := range append(events, broker.Event{Time: at}) {
			commit.Appends = append(commit.Appends, broker.Append{Partition: p, Event: e})
		}
		f.commit(commit)
		f.reopen()
		records := f.read(broker.Fetch{Partition: p})
		for i, want := range events {
			if !reflect.DeepEqual(records[i].Event, want) || time.Since(records[i].Received).Abs() > time.Minute {
				f.Errorf("%s: event %d came back as %.200v", codec, i, fmt.Sprint(records[i]))
			}
		}
		if last := records[len(events)]; last.ID != broker.PositionID(p, last.Offset) {
			f.Errorf("%s: an event with no id reads with %q", codec, last.ID)
		}
	}
}

func placementsDescribeTheirAppends(f *fixture) {
	a, b := f.topic("a", 3), f.topic("b", 1)
	all := slices.Concat(appends(a[0], "0"), appends(a[2], "1"), appends(b[0], "2"), appends(a[0], "3"))
	all[3].Dedup = broker.DedupStrict
	for range 2 {
		for i, placement := range f.commit(broker.Commit{Appends: all}) {
			got := f.read(broker.Fetch{Partition: all[i].Partition, Offset: placement.Offset})[0]
			if placement.Partition != all[i].Partition.Index || got.Offset != placement.Offset || got.ID != all[i].Event.ID {
				f.Errorf("append %d was placed at %+v, which holds %q", i, placement, got.ID)
			}
		}
	}
}

func refusedCommitStoresNothing(f *fixture) {
	p := f.topic("t", 1)[0]
	_, err := f.engine.Commit(f.Context(), broker.Commit{
		Appends: append(appends(p, "a"), appends(broker.Partition{Topic: p.Topic, Index: 1}, "b")...),
		Offsets: []broker.GroupOffset{{Group: "g", Partition: p, Offset: 1}},
		State:   []broker.State{{Key: "k", Value: []byte("v")}},
	})
	f.wantCode(err, broker.CodePartitionNotFound)
	f.publish(p, "after")
	f.wantValues(broker.Fetch{Partition: p}, "after")
	f.wantState("", nil)
	if offsets, err := f.engine.Offsets(f.Context(), "g"); err != nil || len(offsets) != 0 {
		f.Fatalf("offsets are %v, %v", offsets, err)
	}
}

func concurrentCommitsKeepTheirOrder(f *fixture) {
	const writers, each = 8, 25
	p := f.topic("t", 1)[0]
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for n := range each {
				values := []string{fmt.Sprint(w, 2*n), fmt.Sprint(w, 2*n+1)}
				if _, err := f.engine.Commit(f.Context(), broker.Commit{Appends: appends(p, values...)}); err != nil {
					f.Error(err)
				}
			}
		})
	}
	wg.Wait()
	records := f.read(broker.Fetch{Partition: p})
	var next [writers]int
	for _, r := range records {
		var w, n int
		if _, err := fmt.Sscan(string(r.Value), &w, &n); err != nil || n != next[w] {
			f.Fatalf("offset %d holds %q, want event %d of its writer", r.Offset, r.Value, next[w])
		}
		next[w]++
	}
	if len(records) != writers*each*2 {
		f.Fatalf("read %d events, want %d", len(records), writers*each*2)
	}
}

func everyAcksLevelStores(f *fixture) {
	p := f.topic("t", 1)[0]
	for _, acks := range []broker.Acks{broker.AcksAll, broker.AcksWritten, broker.AcksQueued} {
		all := appends(p, fmt.Sprint(acks))
		placements := f.commit(broker.Commit{Appends: all, Acks: acks})
		all[0].Event.Value[0] = 'x' // the memory is the caller's again
		if (placements[0].Offset < 0) != (acks == broker.AcksQueued) {
			f.Errorf("acks %d: placed at %+v", acks, placements[0])
		}
	}
	f.reopen()
	f.wantValues(broker.Fetch{Partition: p}, "0", "1", "2")
}

func (f *fixture) wantState(prefix string, want []broker.State) {
	f.Helper()
	got, err := f.engine.State(f.Context(), prefix)
	if err != nil || len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
		f.Fatalf("state under %q is %q, %v; want %q", prefix, got, err, want)
	}
}

func offsetsAndStateOutliveTheEngine(f *fixture) {
	p := f.topic("t", 2)
	f.commit(broker.Commit{
		Offsets: []broker.GroupOffset{{Group: "g", Partition: p[0], Offset: 5}, {Group: "g", Partition: p[1], Offset: 6}, {Group: "gg", Partition: p[0], Offset: 7}},
		State:   []broker.State{{Key: "a/2", Value: []byte{}}, {Key: "a/1", Value: []byte{0xff}}, {Key: "a/3", Value: []byte("x")}, {Key: "b", Value: []byte("y")}},
	})
	f.commit(broker.Commit{Offsets: []broker.GroupOffset{{Group: "g", Partition: p[1], Offset: -1}}, State: []broker.State{{Key: "a/3"}}})
	epoch := f.engine.Epoch()
	for range 2 {
		f.wantState("a/", []broker.State{{Key: "a/1", Value: []byte{0xff}}, {Key: "a/2", Value: []byte{}}})
		if got, err := f.engine.Offsets(f.Context(), "g"); err != nil || !maps.Equal(got, map[broker.Partition]int64{p[0]: 5}) {
			f.Fatalf("offsets are %v, %v", got, err)
		}
		f.reopen()
	}
	if epoch == "" || f.engine.Epoch() != epoch {
		f.Fatalf("the epoch went from %q to %q", epoch, f.engine.Epoch())
	}
}

func newOwnerFencesTheOld(f *fixture) {
	p := f.topic("t", 1)[0]
	old, err := f.engine.Own(f.Context(), "job")
	f.must(err)
	f.commit(broker.Commit{Appends: appends(p, "old"), Owner: old})
	successor, err := f.engine.Own(f.Context(), "job")
	f.must(err)
	<-old.Lost()
	_, err = f.engine.Commit(f.Context(), broker.Commit{Appends: appends(p, "zombie"), Owner: old})
	f.wantCode(err, broker.CodeFenced)

	old.Release() // must not harm the successor
	f.commit(broker.Commit{Appends: appends(p, "new"), Owner: successor})
	successor.Release()
	_, err = f.engine.Commit(f.Context(), broker.Commit{Appends: appends(p, "released"), Owner: successor})
	f.wantCode(err, broker.CodeFenced)
	f.wantValues(broker.Fetch{Partition: p}, "old", "new")
}

// An engine may use headers for what it must keep, but not take the event's own for them.
func anyHeaderAndTimeSurvive(f *fixture) {
	p := f.topic("t", 1)[0]
	now := time.Now().Truncate(time.Millisecond).UTC()
	headers := []broker.Header{{Name: "ce_time", Value: []byte("2001-01-01T00:00:00Z")}, {Name: "__weir", Value: []byte("i")}}
	var commit broker.Commit
	for _, at := range []time.Time{now, now.AddDate(1, 0, 0), time.UnixMilli(-1).UTC(), now.AddDate(9000, 0, 0)} {
		commit.Appends = append(commit.Appends, broker.Append{Partition: p, Event: broker.Event{ID: "1", Time: at, Headers: headers}})
	}
	f.commit(commit)
	records := f.read(broker.Fetch{Partition: p})
	for i, a := range commit.Appends {
		if !reflect.DeepEqual(records[i].Event, a.Event) || records[i].Indexed {
			f.Errorf("%+v came back as %+v", a.Event, records[i])
		}
	}
}

func largeCommitsAreStoredWhole(f *fixture) {
	p := f.topic("t", 2)
	commit := broker.Commit{State: []broker.State{{Key: "k", Value: make([]byte, 3<<20)}}}
	for n := range 60 {
		event := broker.Event{ID: fmt.Sprint(n), Time: time.UnixMilli(1), Value: make([]byte, 100<<10)}
		if n == 7 {
			event.Value = make([]byte, f.engine.TopicDefaults().MaxEventBytes-len(event.ID))
		}
		commit.Appends = append(commit.Appends, broker.Append{Partition: p[n%2], Event: event})
	}
	placements := f.commit(commit)
	stored := [][]broker.Record{f.read(broker.Fetch{Partition: p[0]}), f.read(broker.Fetch{Partition: p[1]})}
	for n, a := range commit.Appends {
		if got := stored[n%2][n/2]; got.ID != a.Event.ID || got.Offset != placements[n].Offset || len(got.Value) != len(a.Event.Value) {
			f.Fatalf("event %d was placed at %+v; offset %d holds %q", n, placements[n], got.Offset, got.ID)
		}
	}
	if got, err := f.engine.State(f.Context(), "k"); err != nil || !reflect.DeepEqual(got, commit.State) {
		f.Fatalf("the state has %d entries, %v", len(got), err)
	}
}

func loneGatewayOwnsEverything(f *fixture) {
	id := f.begin(broker.TxnSpec{Group: "g"})
	if at, err := f.engine.LocateTxn(f.Context(), id); err != nil || !at.IsSelf() {
		f.Errorf("a transaction is at %+v, %v", at, err)
	}
	for _, name := range []string{"", broker.GroupName("g"), broker.JobName("rule", "r")} {
		if at, err := f.engine.Locate(f.Context(), name); err != nil || !at.IsSelf() {
			f.Errorf("%q is at %+v, %v", name, at, err)
		}
	}
}
