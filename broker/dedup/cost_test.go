package dedup

import (
	"context"
	"strconv"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

// nullLog has one empty topic, and drops what is committed to it.
type nullLog struct {
	broker.Engine
	placements []broker.Placement
}

func (nullLog) TopicByID(_ context.Context, id broker.TopicID) (broker.Topic, error) {
	return broker.Topic{ID: id, Config: broker.DefaultTopicConfig()}, nil
}

func (nullLog) Bounds(context.Context, broker.TopicID) ([]broker.Bounds, error) { return nil, nil }

func (l nullLog) Commit(context.Context, broker.Commit) ([]broker.Placement, error) {
	return l.placements, nil
}

func (nullLog) Close() error { return nil }

func TestCommitWithoutIDsAllocatesNothing(t *testing.T) {
	e, err := New(t.Context(), nullLog{}, Options{})
	expect.NoError(t, err)
	defer e.Close()
	ctx, c := t.Context(), broker.Commit{Appends: make([]broker.Append, 100)}
	if n := testing.AllocsPerRun(100, func() { _, _ = e.Commit(ctx, c) }); n != 0 {
		t.Fatalf("%v allocations a commit", n)
	}
}

// BenchmarkCommitNewIDs measures what the in-process cache adds to an event.
func BenchmarkCommitNewIDs(b *testing.B) {
	const batch = 100
	e, err := New(b.Context(), nullLog{placements: make([]broker.Placement, batch)}, Options{})
	expect.NoError(b, err)
	defer e.Close()
	appends := make([]broker.Append, batch)
	for i := range appends {
		appends[i] = broker.Append{Event: broker.Event{Key: []byte("alice"), Value: make([]byte, 255)}, Dedup: broker.DedupStrict}
	}
	var n int64
	for b.Loop() {
		for i := range appends {
			n++
			appends[i].Event.ID = "0190b6a2-7c1e-7d3a-9f10-" + strconv.FormatInt(1<<44+n, 16)
		}
		if _, err := e.Commit(b.Context(), broker.Commit{Appends: appends}); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(n), "ns/event")
}
