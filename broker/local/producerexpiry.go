package local

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// These are Kafka's defaults.
	sequenceLife = 24 * time.Hour
	producerLife = 7 * 24 * time.Hour
	// minProducerIdle is how long either is kept however crowded its table. It
	// outlasts the retries of clients that keep their default timeouts.
	minProducerIdle = 15 * time.Minute
)

// expireProducers forgets idle Kafka producers, until the engine closes.
func (e *Engine) expireProducers() {
	for {
		select {
		case <-e.closing.Done():
			return
		case <-e.kafka.crowded:
		case <-time.After(time.Minute):
		}
		e.forgetIdleProducers(e.opts.Clock.Now())
		select {
		case <-e.closing.Done():
		case <-time.After(e.tuning.maintainEvery): // refused producers would ask without pause
		}
	}
}

// forgetIdleProducers chooses off the committer. What it drops is not journaled,
// since it does no harm for a recovery to bring that back.
func (e *Engine) forgetIdleProducers(now time.Time) {
	c := &e.catalog
	var sequences sequenceTable
	var producers []*producer
	c.mu.RLock()
	empty := len(c.producers) == 0 && c.sequences.tree.Len() == 0
	c.mu.RUnlock()
	if empty || e.run(func() error {
		sequences, producers = c.sequences.copy(), slices.Collect(maps.Values(c.producers))
		return nil
	}) != nil {
		return
	}
	idleSequences := idle(sequences.tree.Items(), func(s *sequence) int64 { return s.atMs }, now, sequenceLife, e.tuning.maxSequences)
	idleProducers := idle(producers, func(p *producer) int64 { return p.UsedMs }, now, producerLife, e.tuning.maxProducers)
	_ = e.run(func() error { // it fails only as the engine closes
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, s := range idleSequences {
			if current, _ := c.sequences.tree.Get(s); current == s && c.txns.open[s.txn] == nil {
				c.sequences.forget(s)
			}
		}
		for _, p := range idleProducers {
			if c.producers[p.Name] == p && c.txns.open[p.Txn] == nil {
				delete(c.producers, p.Name)
			}
		}
		return nil
	})
}

// idle returns the items that have outlived their life, and as many of the next
// oldest as will leave a tenth of the limit free.
func idle[T any](items []T, usedMs func(T) int64, now time.Time, life time.Duration, limit int) []T {
	excess := len(items) - limit*9/10
	age := func(item T) time.Duration { return now.Sub(time.UnixMilli(usedMs(item))) }
	items = slices.DeleteFunc(items, func(item T) bool { return age(item) < minProducerIdle || excess <= 0 && age(item) < life })
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(usedMs(a), usedMs(b)) })
	n := 0
	for n < len(items) && (n < excess || age(items[n]) >= life) {
		n++
	}
	return items[:n]
}
