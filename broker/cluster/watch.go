package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// watchLinger is how long a topic is still polled after its last watcher has
// left. Most watchers are requests, and the next soon follows.
const watchLinger = 30 * time.Second

// watcher keeps one long poll on each broker, at the end of every watched
// partition that it leads, however many are watching.
type watcher struct {
	e        *Engine
	watchers watch.Set // by topic name
	replan   chan struct{}

	mu     sync.Mutex
	topics map[string]*interest
}

type interest struct {
	watchers int
	left     time.Time
}

func (w *watcher) init(e *Engine) {
	w.e, w.replan, w.topics = e, make(chan struct{}, 1), map[string]*interest{}
}

// Watch implements broker.Engine.
func (e *Engine) Watch(topic string, wake chan<- struct{}) (stop func()) {
	w := &e.watcher
	remove := w.watchers.Add(topic, wake)
	w.mu.Lock()
	defer w.mu.Unlock()
	i := w.topics[topic]
	if i == nil {
		i = &interest{}
		w.topics[topic] = i
		watch.Notify(w.replan)
	}
	i.watchers++
	return sync.OnceFunc(func() {
		remove()
		w.mu.Lock()
		defer w.mu.Unlock()
		i.watchers, i.left = i.watchers-1, time.Now()
		if i.watchers == 0 && e.catalog.snapshot().byName[topic] == nil {
			delete(w.topics, topic)
		}
	})
}

// topicsChanged wakes the watchers of the topics that differ between two snapshots.
func (w *watcher) topicsChanged(old, next *snapshot) {
	for name, t := range next.byName {
		if was := old.byName[name]; was == nil || was.Topic != t.Topic {
			w.watchers.Wake(name)
		}
	}
	for name := range old.byName {
		if next.byName[name] == nil {
			w.watchers.Wake(name)
		}
	}
	watch.Notify(w.replan)
}

// poller is the long poll on one broker.
type poller struct {
	share share
	// seen is the goroutine's until done.
	seen       map[broker.Partition]*broker.Bounds
	partitions map[broker.Partition]bool
	cancel     context.CancelFunc
	done       chan struct{}
}

func (p *poller) stop() {
	p.cancel()
	<-p.done
}

func (w *watcher) run() {
	pollers := map[int32]*poller{}
	for {
		select {
		case <-w.e.running.Done():
			for _, p := range pollers {
				p.stop()
			}
			return
		case <-w.replan:
		}
		plan := w.plan()
		for node, old := range pollers {
			next := plan[node]
			if next != nil && maps.Equal(next.partitions, old.partitions) {
				delete(plan, node)
				continue
			}
			old.stop()
			delete(pollers, node)
			for p, bounds := range old.seen {
				if next != nil && next.partitions[p] {
					next.seen[p] = bounds
				}
			}
		}
		for node, p := range plan {
			var ctx context.Context
			ctx, p.cancel = context.WithCancel(w.e.running)
			pollers[node] = p
			go w.poll(ctx, node, p)
		}
	}
}

// plan returns the pollers that there should be, not yet started.
func (w *watcher) plan() map[int32]*poller {
	w.mu.Lock()
	maps.DeleteFunc(w.topics, func(_ string, i *interest) bool { return i.watchers == 0 && time.Since(i.left) > watchLinger })
	names := slices.Collect(maps.Keys(w.topics))
	w.mu.Unlock()

	known, plan := w.e.catalog.snapshot(), map[int32]*poller{}
	for _, name := range names {
		t := known.byName[name]
		if t == nil {
			continue
		}
		for _, p := range t.allPartitions() {
			node := t.partitions[p.Index].Leader
			if node < 0 {
				continue
			}
			if plan[node] == nil {
				plan[node] = &poller{seen: map[broker.Partition]*broker.Bounds{}, partitions: map[broker.Partition]bool{}, done: make(chan struct{})}
			}
			plan[node].share, plan[node].partitions[p] = plan[node].share.add(t, p.Index), true
		}
	}
	return plan
}

func (w *watcher) poll(ctx context.Context, node int32, p *poller) {
	defer close(p.done)
	topics := make(map[broker.TopicID]*topic, len(p.share))
	for t := range p.share {
		topics[t.ID] = t
	}
	for ctx.Err() == nil {
		// A busy topic must not keep the broker answering polls for all the idle ones.
		pause := time.Millisecond + time.Duration(len(p.partitions))*5*time.Microsecond
		if err := w.pollOnce(ctx, node, p, topics); err != nil && ctx.Err() == nil {
			watch.Notify(w.e.catalog.wake)
			pause = 100 * time.Millisecond
		}
		watch.Sleep(ctx, pause)
	}
}

// pollOnce waits for the end of any partition to move. The last stable offset
// moves only with a marker, which moves the end too.
func (w *watcher) pollOnce(ctx context.Context, node int32, p *poller, topics map[broker.TopicID]*topic) error {
	ctx, cancel := context.WithTimeout(ctx, w.e.tuning.readTimeout)
	defer cancel()
	failure := w.findEnds(ctx, node, p, topics)
	request := fetchRequest(p.share, 1, w.e.tuning.readTimeout/5, func(partition broker.Partition) int64 {
		if bounds := p.seen[partition]; bounds != nil {
			return bounds.End
		}
		return 0
	})
	response, err := ask[*kmsg.FetchResponse](ctx, w.e.clients.watcher, node, request)
	if err != nil {
		return err
	}
	failure = cmp.Or(failure, kerr.ErrorForCode(response.ErrorCode))
	for _, rt := range response.Topics {
		t := topics[rt.TopicID]
		for i := 0; t != nil && i < len(rt.Partitions); i++ {
			rp := &rt.Partitions[i]
			partition := broker.Partition{Topic: t.ID, Index: rp.Partition}
			if err := kerr.ErrorForCode(rp.ErrorCode); err != nil {
				delete(p.seen, partition)
				failure = err
			} else if was, now := p.seen[partition], boundsIn(rp); was == nil || *was != now {
				p.seen[partition] = &now
				w.watchers.Wake(t.Name)
			}
		}
	}
	return failure
}

// findEnds notes where the partitions that are new to a poller end. Their
// watchers may have read before that, so it wakes them.
func (w *watcher) findEnds(ctx context.Context, node int32, p *poller, topics map[broker.TopicID]*topic) error {
	var unseen share
	for partition := range p.partitions {
		if p.seen[partition] == nil {
			unseen = unseen.add(topics[partition.Topic], partition.Index)
		}
	}
	if unseen == nil {
		return nil
	}
	return listOffsetsOn(ctx, w.e.clients.watcher, node, unseen, latest, broker.ReadUncommitted, func(t *topic, index int32, end int64) {
		p.seen[broker.Partition{Topic: t.ID, Index: index}] = &broker.Bounds{Stable: end, End: end}
		w.watchers.Wake(t.Name)
	})
}
