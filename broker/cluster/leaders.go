package cluster

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eventweir/weir/broker"
)

// share is the partitions that one broker leads, by topic.
type share map[*topic][]int32

// find returns the topic that a response names.
func (s share) find(name string, id [16]byte) *topic {
	for t := range s {
		if t.kafkaName == name || t.ID == id {
			return t
		}
	}
	return nil
}

func (s share) add(t *topic, index int32) share {
	if s == nil {
		s = share{}
	}
	s[t] = append(s[t], index)
	return s
}

// onLeaders calls ask for each broker's share of some partitions, all at once.
// It repeats the shares that fail for as long as that may help.
func (e *Engine) onLeaders(ctx context.Context, partitions []broker.Partition, ask func(node int32, s share) error) error {
	return retry(ctx, func() error {
		known, shares := e.catalog.snapshot(), map[int32]share{}
		for _, p := range partitions {
			t, err := known.partition(p)
			if err != nil {
				return err
			}
			leader := t.partitions[p.Index].Leader
			shares[leader] = shares[leader].add(t, p.Index)
		}

		var mu sync.Mutex
		var wg sync.WaitGroup
		var failure error
		partitions = nil
		for node, s := range shares {
			wg.Go(func() {
				var err error = kerr.LeaderNotAvailable
				if node >= 0 {
					err = ask(node, s)
				}
				if err == nil {
					return
				}
				mu.Lock()
				defer mu.Unlock()
				if failure == nil || mayPass(failure) {
					failure = err
				}
				for t, indexes := range s {
					for _, i := range indexes {
						partitions = append(partitions, broker.Partition{Topic: t.ID, Index: i})
					}
				}
			})
		}
		wg.Wait()
		if failure != nil && mayPass(failure) && !isAny(failure, kerr.ConcurrentTransactions) {
			_ = e.catalog.refresh(ctx) // the next try says what is still wrong
		}
		return failure
	})
}
