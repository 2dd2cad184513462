package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// sweep removes what has outlived its use, until the engine closes.
func (e *Engine) sweep() {
	const stateEvery = 20 // rounds
	for round := 1; watch.Sleep(e.running, e.tuning.refreshEvery); round++ {
		e.readAhead.expire()
		if first := e.shards.first(); first != nil && round%stateEvery == 0 {
			if deletions := e.obsoleteEntries(); len(deletions) > 0 {
				_ = e.store(e.running, first, deletions...) // the next sweep finds them again
			}
		}
	}
}

// first returns the tenure of shard 0, whose holder sweeps for all gateways, or nil.
func (s *shards) first() *tenure {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tenures) == 0 {
		return nil
	}
	return s.tenures[0]
}

// obsoleteEntries returns the deletion of the oldest ended transactions and of
// their bindings. The offsets in a topic that another tool has deleted stay, since
// a topic that Weir's user may no longer see looks just the same.
func (e *Engine) obsoleteEntries() (deletions []broker.State) {
	ended := e.state.under(endedTxnPrefix)
	slices.SortFunc(ended, func(a, b entry) int { return cmp.Compare(b.offset, a.offset) })
	for _, entry := range ended[min(len(ended), e.tuning.rememberedTxns):] {
		deletions = append(deletions, broker.State{Key: entry.key})
	}
	for _, entry := range e.state.under(boundTxnPrefix) {
		if _, open := e.state.get(openTxnPrefix + entry.key[strings.LastIndexByte(entry.key, '/')+1:]); !open {
			deletions = append(deletions, broker.State{Key: entry.key})
		}
	}
	return deletions
}
