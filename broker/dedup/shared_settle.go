package dedup

import (
	"cmp"
	"context"
	"errors"

	"github.com/eventweir/weir/broker"
)

// settleFlights lands the flights that cannot land by themselves: those whose terms
// have ended, and those that this gateway has abandoned. The log has by then all
// that they will ever store. Several gateways may do this at once.
func (s *shared) settleFlights(ctx context.Context) error {
	if len(s.topics.all()) == 0 {
		return nil // this gateway has had no use for Redis
	}
	e, err := s.openEra(ctx)
	if err != nil {
		return err
	}
	names, err := s.redis.flights(ctx, e)
	if err != nil {
		return err
	}
	ended := make(map[broker.Term]bool)
	manifests := make(map[string]manifest)
	for _, name := range names {
		gateway, term := parseFlightName(name)
		lost, known := ended[term]
		if gateway == s.roster.gateway && !s.roster.isFlying(name) {
			lost = true
		} else if !known {
			if lost, err = s.log.Ended(ctx, term); err != nil {
				return err
			}
			ended[term] = lost
		}
		if lost {
			if manifests[name], err = s.redis.manifest(ctx, e, name); err != nil {
				return err
			}
		}
	}
	logged, err := s.search(ctx, manifests)
	if err != nil {
		return err
	}
	for name, m := range manifests {
		err = cmp.Or(s.settle(ctx, e, name, m, logged), err)
	}
	return err
}

// loggedItem is an item that has been found in a topic.
type loggedItem struct {
	item
	topic broker.TopicID
}

// search returns the latest record that is not aborted for each of the manifests'
// keys, as far as it lies after their origins. It reads each partition once.
func (s *shared) search(ctx context.Context, manifests map[string]manifest) (map[key]loggedItem, error) {
	wanted := make(map[key]bool)
	from := make(map[broker.TopicID]marks)
	for _, m := range manifests {
		for _, k := range m.keys {
			wanted[k] = true
		}
		for _, o := range m.origins {
			topic, index := o.partition.Topic, o.partition.Index
			if from[topic] == nil {
				from[topic] = make(marks)
			}
			if offset, ok := from[topic][index]; !ok || o.offset < offset {
				from[topic][index] = o.offset
			}
		}
	}
	logged := make(map[key]loggedItem)
	for topic, offsets := range from {
		err := scan(ctx, s.log, topic, offsets, func(it item) {
			if wanted[it.key] && it.arrivalMillis >= logged[it.key].arrivalMillis {
				logged[it.key] = loggedItem{it, topic}
			}
		})
		if err != nil && broker.CodeOf(err) != broker.CodeTopicNotFound {
			return nil, err
		}
	}
	return logged, nil
}

// settle lands a flight with what the log has for its keys.
func (s *shared) settle(ctx context.Context, e *era, name string, m manifest, logged map[key]loggedItem) error {
	keys := make(map[broker.TopicID][]key)
	for _, k := range m.keys {
		if it, ok := logged[k]; ok {
			keys[it.topic] = append(keys[it.topic], k)
		}
	}
	f := &flight{name: name}
	for id, keys := range keys {
		if topic, err := s.log.TopicByID(ctx, id); err == nil {
			f.legs = append(f.legs, leg{topic: topic, keys: keys})
		} else if broker.CodeOf(err) != broker.CodeTopicNotFound {
			return err
		}
	}
	if err := s.prepare(ctx, f); err != nil || f.era.name != e.name {
		return err
	}
	err := s.landLogged(ctx, f, logged)
	if errors.Is(err, errStale) {
		s.distrust(f)
	}
	return err
}

func (s *shared) landLogged(ctx context.Context, f *flight, logged map[key]loggedItem) error {
	if err := s.redis.entries(ctx, f); err != nil {
		return err
	}
	for i := range f.legs {
		l := &f.legs[i]
		stored, err := s.holders(ctx, l)
		if err != nil {
			return err
		}
		for _, k := range l.keys {
			// The record need not be the flight's: it may be an earlier one with the same id.
			if h, held := stored.holders[k]; !held || h.arrivalMillis < logged[k].arrivalMillis {
				l.items = append(l.items, logged[k].item)
			}
		}
	}
	return s.redis.land(ctx, f)
}
