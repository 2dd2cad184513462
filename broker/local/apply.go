package local

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/log"
)

// apply makes one durable operation visible. The committer calls it after a
// sync and recovery calls it on replay, so the two cannot come to differ. Only
// recovery passes opAppend: the committer has staged its appends already.
func (e *Engine) apply(kind opKind, body []byte) error {
	switch kind {
	case opAppend:
		return e.replayAppend(cutPartition(body))
	case opSetOffset:
		p, rest := cutPartition(body)
		e.setOffset(broker.GroupOffset{Group: string(rest[8:]), Partition: p, Offset: int64(be.Uint64(rest))})
	case opSetState:
		keyEnd := 4 + be.Uint32(body)
		e.setState(broker.State{Key: string(body[4:keyEnd]), Value: append([]byte{}, body[keyEnd:]...)})
	case opDeleteState:
		e.setState(broker.State{Key: string(body)})
	case opPutTopic:
		return applyJSON(body, func(stored storedTopic) { e.putTopic(stored.topic(), nil) })
	case opDeleteTopic:
		return e.deleteTopic(broker.TopicID(body))
	case opTrim:
		p, rest := cutPartition(body)
		return e.trim(p, int64(be.Uint64(rest)))
	case opPutTxn:
		return applyJSON(body, e.putTxn)
	case opSequence:
		p, rest := cutPartition(body)
		e.catalog.noteSequence(p, parseSequenced(rest))
	case opPutProducer:
		return applyJSON(body, e.catalog.putProducer)
	case opEnlist:
		return applyJSON(body, e.catalog.enlist)
	default:
		return errors.New("unknown operation")
	}
	return nil
}

func applyJSON[T any](body []byte, apply func(T)) error {
	var decoded T
	err := json.Unmarshal(body, &decoded)
	if err == nil {
		apply(decoded)
	}
	return err
}

func (e *Engine) replayAppend(p broker.Partition, frames []byte) error {
	t, partition, err := e.catalog.partition(p)
	if err != nil {
		return err
	}
	policy := policy(t.Config)
	policy.Lazy = true
	if err := partition.Stage(frames, policy); err != nil {
		return err
	}
	partition.Publish()
	return nil
}

func (e *Engine) setOffset(o broker.GroupOffset) {
	c := &e.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	if o.Offset < 0 {
		c.offsets.Delete(o)
	} else if c.byID[o.Partition.Topic] != nil {
		c.offsets.Set(o)
	}
}

func (e *Engine) setState(s broker.State) {
	c := &e.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.Value == nil {
		c.state.Delete(s.Key)
	} else {
		c.state.Set(s.Key, s.Value)
	}
	e.stateWatchers.WakePrefixes(s.Key)
}

// putTopic creates or changes a topic. New partitions open at their saved
// state, if there is one.
func (e *Engine) putTopic(desired broker.Topic, saved []log.State) {
	c := &e.catalog
	t := &topic{Topic: desired, appended: new(appended)}
	if old := c.byID[t.ID]; old != nil {
		t.partitions, t.appended = slices.Clip(old.partitions), old.appended
	}
	had := len(t.partitions)
	for i := had; i < int(t.Config.Partitions); i++ {
		var state log.State
		if i < len(saved) {
			state = saved[i]
		}
		t.partitions = append(t.partitions, e.store.Open(t.ID.String(), int32(i), state, policy(t.Config)))
	}
	c.mu.Lock()
	c.byID[t.ID], c.byName[t.Name] = t, t
	c.partitions += len(t.partitions) - had
	c.mu.Unlock()
	e.watchers.Wake(t.Name)
}

func (e *Engine) deleteTopic(id broker.TopicID) error {
	c := &e.catalog
	t, err := c.topic(id)
	if err != nil {
		return err
	}
	c.mu.Lock()
	delete(c.byID, id)
	delete(c.byName, t.Name)
	c.partitions -= len(t.partitions)
	for _, o := range c.offsets.Items() {
		if o.Partition.Topic == id {
			c.offsets.Delete(o)
		}
	}
	c.sequences.forgetTopic(id)
	c.mu.Unlock()
	e.store.DropTopic(id.String(), t.partitions)
	e.watchers.Wake(t.Name)
	return nil
}

func (e *Engine) trim(p broker.Partition, start int64) error {
	t, partition, err := e.catalog.partition(p)
	if err != nil {
		return err
	}
	partition.Trim(start)
	e.watchers.Wake(t.Name)
	return nil
}
