package cluster

import (
	"context"
	"time"
	"unicode/utf8"

	"github.com/eventweir/weir/broker"
)

// request is a commit that has been checked. It refers to its caller's memory,
// and its caller waits for it.
type request struct {
	appends []broker.Append
	// state is the records for the state topic, among them the offsets.
	state   []broker.Append
	offsets []broker.GroupOffset
	txn     broker.TxnID

	arrivalMs int64
	// sizes is about how many bytes each partition gets.
	sizes                map[broker.Partition]int
	bytes, admittedBytes int
	placements           []broker.Placement
	deadline             time.Time
	done                 chan error
}

// framingBytes is about what a record adds to its event.
const framingBytes = 64

func (e *Engine) stateRequest(states ...broker.State) *request {
	now := time.Now()
	r := &request{arrivalMs: now.UnixMilli(), sizes: map[broker.Partition]int{}, deadline: now.Add(e.tuning.writeTimeout), done: make(chan error, 1)}
	for _, s := range states {
		r.setState(e.stateTopic, s)
	}
	return r
}

func (r *request) setState(stateTopic broker.Partition, s broker.State) {
	r.state = append(r.state, broker.Append{Partition: stateTopic, Event: broker.Event{Time: time.UnixMilli(r.arrivalMs), Key: []byte(s.Key), Value: s.Value}})
	r.count(stateTopic, len(s.Key)+len(s.Value)+framingBytes)
}

func (r *request) count(p broker.Partition, bytes int) {
	r.sizes[p] += bytes
	r.bytes += bytes
}

func (e *Engine) newRequest(ctx context.Context, c *broker.Commit) (*request, error) {
	if c.End && c.Txn == 0 || !c.End && c.Txn != 0 && len(c.Offsets)+len(c.State) > 0 {
		return nil, broker.Errorf(broker.CodeInvalidRequest, "only a transaction can be ended, and only its end can carry offsets and state")
	}
	r := e.stateRequest()
	r.appends, r.txn, r.placements = c.Appends, c.Txn, make([]broker.Placement, len(c.Appends))
	if err := e.measureAppends(ctx, r); err != nil {
		return nil, err
	}
	for _, s := range c.State {
		if !utf8.ValidString(s.Key) {
			return nil, broker.Errorf(broker.CodeInvalidName, "state key %q is not UTF-8", s.Key)
		} else if len(s.Value) > maxEventBytes {
			return nil, broker.Errorf(broker.CodeTooLarge, "the state under %q is %d bytes; the limit is %d", s.Key, len(s.Value), maxEventBytes)
		}
		r.setState(e.stateTopic, broker.State{Key: callerPrefix + s.Key, Value: s.Value})
	}
	for _, o := range c.Offsets {
		if !utf8.ValidString(o.Group) {
			return nil, broker.Errorf(broker.CodeInvalidName, "group name %q is not UTF-8", o.Group)
		}
		if _, err := e.topicOf(ctx, o.Partition); broker.CodeOf(err) == broker.CodeTopicNotFound {
			continue
		} else if err != nil {
			return nil, err
		}
		r.offsets = append(r.offsets, o)
		r.setState(e.stateTopic, offsetEntry(o))
	}
	if r.checkWritable(e.catalog.snapshot()) != nil {
		bounded, cancel := context.WithTimeout(ctx, e.tuning.readTimeout/5)
		defer cancel()
		_ = e.catalog.refresh(bounded) // it may have recovered
	}
	return r, r.checkWritable(e.catalog.snapshot())
}

func (e *Engine) measureAppends(ctx context.Context, r *request) error {
	topics := make(map[broker.Partition]*topic)
	var t *topic
	run := 0 // bytes for the same partition as the last append
	for i := range r.appends {
		a := &r.appends[i]
		if i == 0 || a.Partition != r.appends[i-1].Partition {
			if t = topics[a.Partition]; t == nil {
				var err error
				if t, err = e.topicOf(ctx, a.Partition); err != nil {
					return err
				}
				topics[a.Partition] = t
			}
		}
		size := a.Event.Size()
		if size > t.messageBytes && (t.Config.Compression == broker.CompressionNone || size > maxEventBytes) {
			return t.errTooLarge()
		}
		r.placements[i].Partition = a.Partition.Index
		if run += size + framingBytes; i+1 == len(r.appends) || a.Partition != r.appends[i+1].Partition {
			r.count(a.Partition, run)
			run = 0
		}
	}
	return nil
}

func (t *topic) errTooLarge() error {
	return broker.Errorf(broker.CodeTooLarge,
		"an event is too large for topic %q, which takes up to %d bytes with its headers; raise its max_event_bytes or segment_bytes", t.Name, t.messageBytes)
}

func (r *request) checkWritable(known *snapshot) error {
	for p := range r.sizes {
		t, err := known.partition(p)
		if err == nil {
			err = t.checkWritable(p.Index)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
