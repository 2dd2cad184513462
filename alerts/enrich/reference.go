package enrich

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/eventweir/weir/alerts/enrich/internal/rowcache"
	"github.com/eventweir/weir/alerts/internal/rawjson"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// reference holds the latest value for each key of a compacted topic. It is read
// afresh at each start, since compaction may have dropped a tombstone meanwhile.
//
// A stored row is the time of arrival, the partition and then the value, none for
// a tombstone. The time decides between partitions, which a key changes when its
// topic grows, and never within one, where gateways' clocks may disagree.
type reference struct {
	name   string
	engine broker.Engine
	groups *groups.Coordinator
	path   string

	cache *rowcache.Cache
	topic broker.TopicID
	next  map[int32]int64
}

const arrivalBytes, originBytes = 8, 8 + 4

func findCompacted(ctx context.Context, engine broker.Engine, name string) (broker.Topic, error) {
	topic, err := engine.Topic(ctx, name)
	if broker.CodeOf(err) == broker.CodeTopicNotFound || err == nil && !topic.Config.Compact {
		err = fmt.Errorf(`there is no compacted topic %q; make it one with PUT /v1/topics/%s {"compact": true}`, name, name)
	}
	return topic, err
}

// catchUp reads all that the topic holds now.
func (r *reference) catchUp(ctx context.Context) error {
	topic, err := findCompacted(ctx, r.engine, r.name)
	if err != nil {
		return err
	}
	bounds, err := r.engine.Bounds(ctx, topic.ID)
	if err != nil {
		return err
	}
	stale := r.cache == nil || topic.ID != r.topic
	for i, b := range bounds {
		stale = stale || r.next[int32(i)] < b.Start
	}
	if stale {
		r.close()
		if r.cache, err = rowcache.Create(r.path, []string{r.name}); err != nil {
			return err
		}
		r.topic, r.next = topic.ID, map[int32]int64{}
	}
	for i, b := range bounds {
		p := broker.Partition{Topic: topic.ID, Index: int32(i)}
		for r.next[p.Index] = max(r.next[p.Index], b.Start); r.next[p.Index] < b.Stable; {
			if err := r.read(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reference) read(ctx context.Context, p broker.Partition) error {
	fetched, err := fetchDecoded(ctx, r.engine, r.groups, p, r.next[p.Index])
	if err != nil {
		return err
	}
	var changes rowcache.Changes
	for _, record := range fetched.Records {
		key := rowKey(string(record.Key))
		old, err := r.cache.Get(r.name, key)
		if err != nil {
			return err
		}
		origin := binary.BigEndian.AppendUint64(nil, uint64(record.Received.UnixMilli()))
		origin = binary.BigEndian.AppendUint32(origin, uint32(p.Index))
		if record.Key != nil && (old == nil || bytes.Equal(old[arrivalBytes:originBytes], origin[arrivalBytes:]) ||
			bytes.Compare(old[:arrivalBytes], origin[:arrivalBytes]) <= 0) {
			changes.Put(r.name, key, append(origin, record.Value...))
		}
	}
	r.next[p.Index] = fetched.Next
	return r.cache.Apply(&changes, nil)
}

// row returns nil if the topic has no value for the key.
func (r *reference) row(key string) ([]byte, error) {
	stored, err := r.cache.Get(r.name, rowKey(key))
	if err != nil || len(stored) <= originBytes {
		return nil, err
	}
	value := stored[originBytes:]
	if !rawjson.IsValid(value) {
		return nil, badEventf("the value in topic %q is not JSON", r.name)
	}
	return bytes.TrimSpace(value), nil
}

func (r *reference) close() {
	if r.cache != nil {
		r.cache.Close()
		r.cache = nil
	}
}
