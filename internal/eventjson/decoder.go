// Package eventjson reads and writes the JSON form of events.
//
// Reading keeps the exact text of a value's numbers and strings and drops only
// the whitespace between them. Writing always yields valid JSON, from which the
// stored bytes of the key, value and header values can be had back exactly.
package eventjson

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/spelling"
)

// ErrBareObject is wrapped by the error for JSON that looks like an event's
// value, sent without the event around it.
var ErrBareObject = errors.New(`an event is an object with one of "value", "text" or "base64", such as {"value": {"total": 5}}`)

const (
	// A Decoder lets go of buffers that an unusually large body has grown.
	maxKeptMessages     = 4096
	maxKeptScratchBytes = 1 << 20
)

// Decoder turns request bodies into messages. It reuses its memory: what it
// returns points into the body and into the Decoder, and is valid until the
// next call. Its errors are of type *broker.Error and name event, field and line.
type Decoder struct {
	// MaxEvents bounds the events of one body.
	MaxEvents int

	scanner
	// topic is that of every event, or "" if each names its own.
	topic    string
	messages []broker.Message
	// scratch holds the bytes that differ from their text in the body.
	scratch []byte
	// headers counts the headers of the whole body.
	headers  int
	lastType string
}

// Reset drops the Decoder's references to the last body.
func (d *Decoder) Reset() {
	clear(d.messages)
	next := Decoder{MaxEvents: d.MaxEvents}
	if cap(d.messages) <= maxKeptMessages {
		next.messages = d.messages[:0]
	}
	if cap(d.scratch) <= maxKeptScratchBytes {
		next.scratch = d.scratch[:0]
	}
	*d = next
}

// Events reads the events for a topic from UTF-8 text that holds any sequence
// of events and arrays of events, with or without whitespace between them.
func (d *Decoder) Events(body []byte, topic string) ([]broker.Message, error) {
	d.Reset()
	d.text, d.topic = body, topic
	if d.skipSeparators(); d.atEnd() {
		return nil, broker.Errorf(broker.CodeInvalidEvent, `the body is empty; send an event such as {"value": {"total": 5}}`)
	}
	for ; !d.atEnd(); d.skipSeparators() {
		start := d.pos
		read := d.event
		if d.peek() == '[' {
			read = d.eventArray
		}
		if err := read(); err != nil {
			return nil, d.explain(err, start)
		}
	}
	return d.messages, nil
}

// skipSeparators skips whitespace, and the byte order marks that are left
// between files when they are joined.
func (d *Decoder) skipSeparators() {
	for d.peek() == byteOrderMark[0] && bytes.HasPrefix(d.text[d.pos:], []byte(byteOrderMark)) {
		d.pos += len(byteOrderMark)
	}
}

var commitFields = []string{"events", "ack"}

// Commit reads {"events": […], "ack": …}, in which each event names its topic.
// It returns the text of "ack" unread, or nil if that is absent or null.
func (d *Decoder) Commit(body []byte) (messages []broker.Message, ack []byte, err error) {
	d.Reset()
	d.text = body
	invalid := func(format string, args ...any) error {
		return broker.Errorf(broker.CodeInvalidRequest, "line %d: %s", Line(body, d.pos), fmt.Sprintf(format, args...))
	}
	if d.peek() != '{' {
		return nil, nil, invalid(`the body must be an object such as {"events": [{"topic": "orders", "value": 1}]}`)
	}
	var seen []string
	err = d.object(func(quotedName []byte) (err error) {
		name := string(d.unquote(quotedName))
		if slices.Contains(seen, name) {
			return invalid("field %q appears twice; keep one", name)
		}
		seen = append(seen, name)
		switch {
		case name == "ack":
			ack, err = d.rawValue()
			return err
		case name != "events":
			return invalid("unknown field %.64q; %s", name, spelling.Advice(name, commitFields))
		case d.peek() == '[':
			return d.eventArray()
		}
		if raw, err := d.rawValue(); err != nil || isNull(raw) {
			return err
		}
		return invalid(`field "events" must be an array of events`)
	})
	switch {
	case err != nil:
		return nil, nil, d.explain(err, 0)
	case !d.atEnd():
		return nil, nil, invalid("the body goes on after its object has ended; send one object")
	case isNull(ack):
		ack = nil
	}
	return d.messages, ack, nil
}

func (d *Decoder) eventArray() error { return d.array(d.event) }

// event reads the next event and adds it to the messages.
func (d *Decoder) event() error {
	var members members
	if err := d.readMembers(&members); err != nil {
		return err
	}
	if len(d.messages) == d.MaxEvents {
		return broker.Errorf(broker.CodeTooLarge, "the request has more than %d events; split it", d.MaxEvents)
	}
	m := broker.Message{Topic: d.topic, Partition: broker.AnyPartition}
	for f := range fieldCount {
		if member := &members[f]; member.raw != nil {
			if err := d.set(&m, f, member); err != nil {
				return d.invalid(member.pos, "field %q: %w", fieldNames[f], err)
			}
		}
	}
	d.messages = append(d.messages, m)
	return nil
}

// readMembers finds the text of each field of the next event, and checks that
// they are a set that makes an event. Nothing is interpreted before the whole
// object is seen, so that one that is no event at all is recognised as such.
func (d *Decoder) readMembers(members *members) error {
	if d.peek() != '{' {
		start := d.pos
		raw, err := d.rawValue()
		if err != nil {
			return err
		}
		return d.invalid(start, "found %s; %w", kindOf(raw), ErrBareObject)
	}
	start := d.pos
	var unknown member // the first name that is not a field
	var seen [fieldCount]bool
	err := d.object(func(quotedName []byte) error {
		name, pos := d.unquote(quotedName), d.pos
		raw, err := d.rawValue()
		f, known := fieldNamed(name)
		switch {
		case errors.Is(err, errTooDeep):
			return d.invalid(pos, "field %.64q: %w", name, err)
		case err != nil:
			return err
		case !known || f == fieldTopic && d.topic != "":
			if unknown.raw == nil {
				unknown = member{raw: name, pos: pos}
			}
			return nil
		case seen[f]:
			return d.invalid(pos, "field %q appears twice; keep one", name)
		case f == fieldValue || !isNull(raw): // any other null is as good as absent
			members[f] = member{raw: raw, pos: pos, spaced: d.spaced}
		}
		seen[f] = true
		return nil
	})
	if err != nil {
		return err
	}

	switch payloads := members.count(fieldValue, fieldText, fieldBase64); {
	case unknown.raw != nil:
		return d.unknownField(unknown, payloads == 0)
	case payloads == 0:
		return d.invalid(start, "it has no value; %w", ErrBareObject)
	case payloads > 1:
		return d.invalid(start, `it has more than one of "value", "text" and "base64"; keep one`)
	case members.count(fieldKey, fieldKeyBase64) > 1:
		return d.invalid(start, `it has both "key" and "key_base64"; keep one`)
	case d.topic == "" && members.count(fieldTopic) == 0:
		return d.invalid(start, `it has no "topic"; here each event names its own`)
	}
	return nil
}
