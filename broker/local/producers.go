package local

import (
	"maps"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
)

// storedProducer is a transactional id, as the journal and the checkpoint hold it.
type storedProducer struct {
	Name string `json:"name"`
	instance
	// Previous is the instance that asked for this one, and may ask again.
	Previous *instance     `json:"previous,omitempty"`
	Timeout  time.Duration `json:"timeout_ns"`
	// Store is the engine's epoch when the instance was given out.
	Store string `json:"store"`
	// Txn is the transaction that the producer has begun and has not itself ended.
	// If there is none, Outcome is how it ended the last.
	Txn     broker.TxnID    `json:"txn,omitempty"`
	Outcome broker.TxnState `json:"outcome,omitempty"`
	UsedMs  int64           `json:"used_ms"`
}

type instance struct {
	ID    int64 `json:"id"`
	Epoch int16 `json:"epoch"`
}

// enlistment adds to a producer's transaction.
type enlistment struct {
	Producer   string           `json:"producer"`
	Txn        broker.TxnID     `json:"txn"`
	Partitions []savedPartition `json:"partitions,omitempty"`
	Groups     []string         `json:"groups,omitempty"`
	Offsets    []savedOffset    `json:"offsets,omitempty"`
	State      []savedState     `json:"state,omitempty"`
}

type savedPartition struct {
	Topic broker.TopicID `json:"topic"`
	Index int32          `json:"partition"`
}

// producer is a transactional id, and all that is enlisted in its Txn.
type producer struct {
	storedProducer
	partitions map[broker.Partition]bool
	offsets    map[string]map[broker.Partition]int64 // with an entry for each group that was added
	state      map[string][]byte
}

type savedProducer struct {
	storedProducer
	Enlisted enlistment `json:"enlisted,omitzero"`
}

// putProducer replaces a producer, and drops what it had enlisted.
func (c *catalog) putProducer(stored storedProducer) {
	p := &producer{storedProducer: stored}
	if p.Txn != 0 {
		p.partitions, p.offsets, p.state = map[broker.Partition]bool{}, map[string]map[broker.Partition]int64{}, map[string][]byte{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.producers[p.Name] = p
}

func (c *catalog) enlist(n enlistment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.producers[n.Producer]
	if p == nil || p.Txn == 0 || p.Txn != n.Txn { // a repair has lost its beginning
		return
	}
	for _, partition := range n.Partitions {
		p.partitions[broker.Partition(partition)] = true
	}
	for _, group := range n.Groups {
		if p.offsets[group] == nil {
			p.offsets[group] = map[broker.Partition]int64{}
		}
	}
	for _, o := range n.Offsets {
		if staged := p.offsets[o.Group]; staged != nil {
			staged[o.offset().Partition] = o.Offset
		}
	}
	for _, s := range n.State {
		p.state[s.Key] = s.Value
	}
}

// enlisted is one enlistment that stands for all of the producer's.
func (p *producer) enlisted() enlistment {
	if p.Txn == 0 {
		return enlistment{}
	}
	n := enlistment{Producer: p.Name, Txn: p.Txn, Groups: slices.Collect(maps.Keys(p.offsets))}
	for partition := range p.partitions {
		n.Partitions = append(n.Partitions, savedPartition(partition))
	}
	for group, staged := range p.offsets {
		for partition, offset := range staged {
			n.Offsets = append(n.Offsets, savedOffset{group, partition.Topic, partition.Index, offset})
		}
	}
	for key, value := range p.state {
		n.State = append(n.State, savedState{key, value})
	}
	return n
}

func (c *catalog) saveProducers() (saved []savedProducer) {
	for _, p := range c.producers {
		saved = append(saved, savedProducer{p.storedProducer, p.enlisted()})
	}
	return saved
}

// producerOf returns the Kafka producer that began a transaction, if one did.
func (c *catalog) producerOf(t *txn) *producer {
	if p := c.producers[t.Producer]; p != nil && p.Txn == t.ID {
		return p
	}
	return nil
}

// PendingOffsets implements broker.Raw. A commit puts its producer last, so its
// offsets are pending until they show.
func (e *Engine) PendingOffsets(group string) map[broker.Partition]bool {
	c := &e.catalog
	c.mu.RLock()
	defer c.mu.RUnlock()
	pending := map[broker.Partition]bool{}
	for _, p := range c.producers {
		if p.Txn == 0 {
			continue
		}
		if t := c.txns.byID[p.Txn]; t != nil && (t.State == broker.TxnOpen || t.State == broker.TxnCommitted) {
			for partition := range p.offsets[group] {
				pending[partition] = true
			}
		}
	}
	return pending
}
