package filter

import "github.com/eventweir/weir/broker"

// Event lets several expressions read one record, whose value is parsed at most
// once. It is not safe for concurrent use.
type Event struct{ activation activation }

// NewEvent wraps a record, which must not change while the Event is in use.
func NewEvent(topic string, partition int32, record *broker.Record) *Event {
	return &Event{activation{topic: topic, partition: partition, record: record}}
}

// Attach shows later expressions the JSON text as value.<member>.<name>, with
// null for nil. It does nothing unless the value is an object, and never changes
// the record.
func (e *Event) Attach(member, name string, text []byte) {
	object, isObject := e.activation.value().Value().(map[string]any)
	if !isObject {
		return
	}
	attached, isObject := object[member].(map[string]any)
	if !isObject {
		attached = map[string]any{}
		object[member] = attached
	}
	attached[name] = parse(text)
	e.activation.parsed = jsonAdapter{&e.activation}.NativeToValue(object)
}
