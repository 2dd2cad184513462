package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
)

// sweep removes what has outlived its use, until the engine closes.
func (e *Engine) sweep() {
	const stateEvery = 20 // rounds
	for round := 1; sleep(e.running, e.tuning.refreshEvery); round++ {
		e.readAhead.expire()
		e.shards.mu.Lock()
		var first *tenure
		if len(e.shards.tenures) > 0 {
			first = e.shards.tenures[0]
		}
		e.shards.mu.Unlock()
		if first != nil && round%stateEvery == 0 {
			if deletions := e.obsoleteEntries(); len(deletions) > 0 {
				_ = e.store(e.running, first, deletions...) // the next sweep finds them again
			}
		}
	}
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
