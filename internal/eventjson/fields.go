package eventjson

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
)

// field is a member that a producer may give an event.
type field uint8

const (
	fieldValue field = iota
	fieldKey
	fieldID
	fieldType
	fieldTime
	fieldHeaders
	fieldText
	fieldBase64
	fieldKeyBase64
	fieldPartition
	fieldTopic // last, since only a commit's events have it
	fieldCount
)

var fieldNames = [fieldCount]string{
	fieldValue: "value", fieldKey: "key", fieldID: "id", fieldType: "type", fieldTime: "time", fieldHeaders: "headers",
	fieldText: "text", fieldBase64: "base64", fieldKeyBase64: "key_base64", fieldPartition: "partition", fieldTopic: "topic",
}

func fieldNamed(name []byte) (field, bool) {
	for f := range fieldCount {
		if string(name) == fieldNames[f] {
			return f, true
		}
	}
	return 0, false
}

// member is a piece of the body that is known to be valid JSON.
type member struct {
	raw    []byte
	pos    int
	spaced bool // raw has whitespace between its tokens
}

// members holds an event's fields; an absent one has a nil raw.
type members [fieldCount]member

func (m *members) count(fields ...field) (present int) {
	for _, f := range fields {
		if m[f].raw != nil {
			present++
		}
	}
	return present
}

// set interprets one field.
func (d *Decoder) set(m *broker.Message, f field, member *member) (err error) {
	e, raw := &m.Event, member.raw
	switch f {
	case fieldValue:
		e.Value, e.JSON = d.compact(member), !isNull(raw)
	case fieldText:
		e.Value, err = d.string(raw)
	case fieldBase64:
		e.Value, err = d.base64(raw)
	case fieldKey:
		e.Key, err = d.stringOrNumber(raw)
	case fieldKeyBase64:
		e.Key, err = d.base64(raw)
	case fieldID:
		e.ID, err = d.id(raw)
	case fieldType:
		d.lastType, err = d.repeatedString(raw, d.lastType)
		e.Type = d.lastType
	case fieldTime:
		if raw, err = d.stringOrNumber(raw); err == nil {
			e.Time, err = ParseTime(string(raw))
		}
	case fieldHeaders:
		e.Headers, err = d.readHeaders(raw)
	case fieldPartition:
		m.Partition, err = parsePartition(raw)
	case fieldTopic:
		m.Topic, err = d.topicName(raw)
	}
	return err
}

// compact returns the bytes to store for a value: nil for a tombstone.
func (d *Decoder) compact(value *member) []byte {
	switch {
	case isNull(value.raw):
		return nil
	case !value.spaced:
		return value.raw
	}
	return d.keep(appendCompact(d.scratch, value.raw))
}

func (d *Decoder) id(raw []byte) (string, error) {
	id, err := d.stringOrNumber(raw)
	if err == nil && len(id) == 0 {
		err = errors.New("it is empty; give an id, or leave the field out to have one assigned")
	}
	return string(id), err
}

func (d *Decoder) topicName(raw []byte) (string, error) {
	var last string
	if n := len(d.messages); n > 0 {
		last = d.messages[n-1].Topic
	}
	name, err := d.repeatedString(raw, last)
	if err != nil {
		return "", err
	}
	return name, broker.CheckName("topic", name)
}

func parsePartition(raw []byte) (int32, error) {
	n, err := strconv.ParseUint(string(raw), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%.32s is not a partition; give a whole number from 0 up", raw)
	}
	return int32(n), nil
}

func (d *Decoder) string(raw []byte) ([]byte, error) {
	if raw[0] != '"' {
		return nil, fmt.Errorf("it must be a string, not %s", kindOf(raw))
	}
	return d.unquote(raw), nil
}

// repeatedString reads a string that is often the same as last, to share its memory.
func (d *Decoder) repeatedString(raw []byte, last string) (string, error) {
	text, err := d.string(raw)
	if string(text) == last {
		return last, err
	}
	return string(text), err
}

func (d *Decoder) stringOrNumber(raw []byte) ([]byte, error) {
	switch c := raw[0]; {
	case c == '"':
		return d.unquote(raw), nil
	case c == '-' || isDigit(c):
		return raw, nil
	}
	return nil, fmt.Errorf("it must be a string or a number, not %s", kindOf(raw))
}

// base64 accepts the standard and the URL alphabet, padded or not.
func (d *Decoder) base64(raw []byte) ([]byte, error) {
	text, err := d.string(raw)
	if err != nil {
		return nil, err
	}
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	grown, err := encoding.AppendDecode(d.scratch, bytes.TrimRight(text, "=\r\n"))
	if err != nil {
		return nil, err
	}
	return d.keep(grown), nil
}

// unquote returns the content of a valid JSON string. It is never nil.
func (d *Decoder) unquote(quoted []byte) []byte {
	if end := len(quoted) - 1; bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1:end:end]
	}
	grown, _ := jsontext.AppendUnquote(d.scratch, quoted) // fails only on invalid strings
	return d.keep(grown)
}

// keep takes the result of appending to d.scratch and returns the appended
// part, which is never nil: in an event, nil and empty differ.
func (d *Decoder) keep(grown []byte) []byte {
	start := len(d.scratch)
	if d.scratch = grown; start == len(grown) {
		return []byte{}
	}
	return grown[start:len(grown):len(grown)]
}

func isNull(raw []byte) bool { return string(raw) == "null" }

// kindOf names the kind of a valid value.
func kindOf(raw []byte) string {
	switch raw[0] {
	case '"':
		return "a string"
	case '{':
		return "an object"
	case '[':
		return "an array"
	case 't', 'f', 'n':
		return string(raw)
	}
	return "a number"
}
