package dedup

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
)

// generationLife is how long a topic's head lasts unless a gateway renews it. It may
// go at any time: that only makes for a new generation.
const generationLife = 24 * time.Hour

// generation is a set of entries that holds every id in a topic's window, but for
// those that flights hold. One gateway reads it from the log while the others wait.
// Claims belong to the era, so they outlast a generation; a flight that finds its
// generation gone is settled into the next.
//
// The value of a topic's head in Redis is "ready NAME WINDOW", with the window
// in nanoseconds, or "loading NAME".
type generation struct {
	era    string
	name   string
	window time.Duration
	// guard holds while this is the topic's generation, for this window.
	guard guard
	// checked is when the head was last renewed.
	checked time.Time
}

const (
	readyFormat   = "ready %s %d"
	loadingPrefix = "loading "
)

// sharedTopic is what a gateway remembers of a topic.
type sharedTopic struct {
	generation atomic.Pointer[generation] // the one last found ready, or nil
	loading    errand
	floors     floors
}

func (s *shared) generationOf(ctx context.Context, t *sharedTopic, e *era, topic broker.Topic) (*generation, error) {
	g := t.generation.Load()
	if g != nil && g.era == e.name && g.window == topic.Config.DedupWindow && time.Since(g.checked) < generationLife/2 {
		return g, nil
	}
	err := t.loading.await(ctx, func(ctx context.Context) error {
		if err := t.floors.refresh(ctx, s.log, topic.ID); err != nil {
			return err
		}
		return poll(ctx, func() (bool, error) { return s.findGeneration(ctx, t, e, topic.ID) })
	})
	if err != nil {
		return nil, err
	}
	return nil, errStale // since the era or the window may have changed meanwhile
}

// findGeneration takes one step towards a generation that is ready for the topic's window.
func (s *shared) findGeneration(ctx context.Context, t *sharedTopic, e *era, id broker.TopicID) (ready bool, err error) {
	defer func() {
		if err != nil {
			s.roster.era.CompareAndSwap(e, nil) // which may be the cause
		}
	}()
	head, err := s.redis.read(ctx, sharedHeadKey(e.name, id))
	if err != nil {
		return false, err
	}
	t.loading.recovering()
	if strings.HasPrefix(head.value, loadingPrefix) {
		return false, nil
	}
	topic, err := s.log.TopicByID(ctx, id)
	if err != nil {
		return false, err
	}
	g := &generation{era: e.name, window: topic.Config.DedupWindow, checked: time.Now()}
	var covered time.Duration
	_, err = fmt.Sscanf(head.value, readyFormat, &g.name, &covered)
	reusable := err == nil && covered >= g.window
	if !reusable {
		g.name = randomName()
	}
	g.guard = guard{head.key, fmt.Sprintf(readyFormat, g.name, g.window)}
	if reusable {
		err = s.redis.set(ctx, []guard{e.guard, head}, g.guard, generationLife)
	} else {
		err = s.redis.lead(ctx, []guard{e.guard}, head, loadingPrefix+g.name, g.guard.value, generationLife, func(ctx context.Context, leading []guard) error {
			since := time.UnixMilli(cutoffMillis(s.clock, g.window))
			return replay(ctx, s.log, topic, nil, since, func(ctx context.Context, items []item) error {
				return s.redis.load(ctx, leading, g, items)
			})
		})
	}
	if err != nil {
		return false, err
	}
	t.generation.Store(g)
	return true, nil
}

// floors gives for each partition of a topic an offset below which no commit that
// is yet to begin can store anything.
type floors struct {
	mu      sync.Mutex
	offsets marks
}

func (f *floors) of(partition int32) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.offsets[partition]
}

func (f *floors) note(stored []item) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range stored {
		f.raise(stored[i].partition, stored[i].offset+1)
	}
}

func (f *floors) refresh(ctx context.Context, log broker.Engine, topic broker.TopicID) error {
	bounds, err := log.Bounds(ctx, topic)
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, b := range bounds {
		f.raise(int32(i), b.End)
	}
	return err
}

func (f *floors) raise(partition int32, offset int64) {
	if f.offsets == nil {
		f.offsets = make(marks)
	}
	f.offsets[partition] = max(f.offsets[partition], offset)
}
