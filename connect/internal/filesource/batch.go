package filesource

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/filter"
)

const (
	maxBatchLines, maxBatchBytes = 5000, 2 << 20
	// maxLineBytes holds whatever the topic allows.
	maxLineBytes = 8 << 20
	// maxDeadBytes is how much of a bad line its dead letter keeps.
	maxDeadBytes = 64 << 10
)

// batch is the events of one commit.
type batch struct {
	definition Definition
	key        *filter.Value
	topic      broker.Topic
	now        time.Time

	appends []broker.Append
	dead    []broker.Event
	// lastProblem describes the last of dead.
	lastProblem error
	// bytes counts what was read, so that a round also ends among blank lines.
	bytes int
}

func (b *batch) isFull() bool {
	return len(b.appends)+len(b.dead) >= maxBatchLines || b.bytes >= maxBatchBytes
}

func (b *batch) add(c *cursor, l line) {
	e := broker.Event{
		ID: c.id + "-" + strconv.FormatInt(l.position, 10), Type: b.definition.Type, Time: b.now, Value: l.text,
		Headers: []broker.Header{{Name: "weir_file", Value: []byte(c.Origin)}, {Name: "weir_line", Value: strconv.AppendInt(nil, l.number, 10)}},
	}
	if l.problem == nil {
		l.problem = b.complete(&e)
	}
	if l.problem != nil {
		b.lastProblem = fmt.Errorf("%s, line %d, was dead-lettered: %w", c.Path, l.number, l.problem)
		e.Key, e.Value, e.JSON = nil, l.text[:min(len(l.text), maxDeadBytes)], false
		e.Headers = append(e.Headers, broker.Header{Name: "weir_dead_reason", Value: fmt.Appendf(nil, "%.500v", l.problem)})
		b.dead = append(b.dead, e)
		return
	}
	spread := e.Key
	if spread == nil { // a file's lines stay in order, also across its rotations
		spread = e.Headers[0].Value
	}
	partition := broker.Partition{Topic: b.topic.ID, Index: broker.PartitionFor(spread, b.topic.Config.Partitions)}
	b.appends = append(b.appends, broker.Append{Partition: partition, Event: e})
}

// complete checks an event's value and gives it its key.
func (b *batch) complete(e *broker.Event) (err error) {
	if b.definition.Format == formatNDJSON {
		if e.Value, e.JSON = bytes.Trim(e.Value, " \t\r"), true; !isJSON(e.Value) {
			return explainJSON(e.Value)
		}
	}
	if b.key != nil {
		if e.Key, err = b.key.Eval(filter.NewEvent(b.topic.Name, 0, &broker.Record{Event: *e})); err != nil {
			return fmt.Errorf("its key cannot be worked out: %w", err)
		}
		if text := ""; bytes.HasPrefix(e.Key, []byte(`"`)) && json.Unmarshal(e.Key, &text) == nil {
			e.Key = []byte(text)
		}
	}
	if e.Key == nil && b.topic.Config.Compact {
		return fmt.Errorf("it has no key, which the compacted topic %q needs", b.topic.Name)
	} else if e.Size() > b.topic.Config.MaxEventBytes {
		return fmt.Errorf("its event is %d bytes; topic %q accepts up to %d (its max_event_bytes)", e.Size(), b.topic.Name, b.topic.Config.MaxEventBytes)
	}
	return nil
}

func isJSON(text []byte) bool {
	return jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true))
}

func explainJSON(text []byte) error {
	_, err := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)).ReadValue()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("it is not one JSON value: at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	}
	return errors.New("it is not one JSON value: more follows the first")
}

// isClosedJSON reports whether a line is whole even without a line break, as a number might not be.
func isClosedJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	return (bytes.HasSuffix(text, []byte("}")) || bytes.HasSuffix(text, []byte("]"))) && isJSON(text)
}

// deadAppends addresses the dead letters to a topic, which is made like a group's.
func (b *batch) deadAppends(ctx context.Context, engine broker.Engine, name string) (appends []broker.Append, _ error) {
	if len(b.dead) == 0 {
		return nil, nil
	}
	config := engine.TopicDefaults()
	config.Partitions, config.Retention = 1, broker.Forever
	topic, err := broker.EnsureTopic(ctx, engine, name, config)
	if err != nil {
		return nil, err
	}
	for _, e := range b.dead {
		if topic.Config.Compact {
			e.Key = []byte(e.ID)
		}
		if excess := e.Size() - topic.Config.MaxEventBytes; excess > 0 {
			e.Value = e.Value[:max(len(e.Value)-excess, 0)]
		}
		appends = append(appends, broker.Append{Partition: broker.Partition{Topic: topic.ID}, Event: e})
	}
	return appends, nil
}
