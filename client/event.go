package client

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"
)

// Event is what is published. As JSON it has the form that the HTTP API gives it.
type Event struct {
	// ID makes a repeat harmless within the topic's dedup_window. If it is
	// empty the client assigns a UUIDv7, which covers its own retries. Give an
	// id of your own to be covered when your program starts again, too.
	ID string
	// Key picks the partition, and so the events that stay in order. Nil is no key.
	Key []byte
	// ToPartition, unless nil, picks the partition whatever the key. It is nil
	// in an event that was read, whose [Position] says where it is.
	ToPartition *int32
	// Value is stored byte for byte. Nil is a tombstone.
	Value []byte
	Type  string
	// Time defaults to the arrival. It is kept to the millisecond.
	Time time.Time
	// Headers keep their order within a name, but not between names.
	Headers []Header
}

// Header is a name and a value, which may be nil. Names may repeat.
type Header struct {
	Name  string
	Value []byte
}

// Position is where an event is stored.
type Position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// Record is an event as it is read.
type Record struct {
	Event
	Position
	// Received is when the event arrived.
	Received time.Time
	// Attempt counts a group's deliveries from 1, and is 0 outside a group.
	Attempt int
}

// Gap is a range of offsets, From up to but not including To, that was removed
// before it was read.
type Gap struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
}

// wireEvent is the JSON form of an Event, and with its optional fields of a Record.
type wireEvent struct {
	Topic     string                  `json:"topic,omitempty"`
	Partition *int32                  `json:"partition,omitempty"`
	Offset    *int64                  `json:"offset,omitempty"`
	ID        string                  `json:"id,omitempty"`
	Key       *string                 `json:"key,omitempty"`
	KeyBase64 []byte                  `json:"key_base64,omitempty"`
	Type      string                  `json:"type,omitempty"`
	Time      time.Time               `json:"time,omitzero"`
	Received  time.Time               `json:"received,omitzero"`
	Attempt   int                     `json:"attempt,omitempty"`
	Headers   map[string]headerValues `json:"headers,omitempty"`
	Value     json.RawMessage         `json:"value,omitempty"`
	Text      *string                 `json:"text,omitempty"`
	Base64    []byte                  `json:"base64,omitempty"`
}

// wire never puts bytes in the field "value", where their whitespace is dropped.
func (e Event) wire() (wireEvent, error) {
	w := wireEvent{Partition: e.ToPartition, ID: e.ID, Type: e.Type, Time: e.Time.UTC()}
	w.Key, w.KeyBase64 = textOrBytes(e.Key)
	if w.Text, w.Base64 = textOrBytes(e.Value); e.Value == nil {
		w.Value = json.RawMessage("null")
	}
	if len(e.Headers) > 0 {
		w.Headers = map[string]headerValues{}
	}
	// encoding/json would replace bad bytes, and so could make two ids one.
	valid := utf8.ValidString(e.ID) && utf8.ValidString(e.Type)
	for _, h := range e.Headers {
		valid = valid && utf8.ValidString(h.Name)
		w.Headers[h.Name] = append(w.Headers[h.Name], h.Value)
	}
	if !valid {
		return w, errors.New("an event's id, type and header names must be UTF-8")
	}
	return w, nil
}

func textOrBytes(b []byte) (*string, []byte) {
	if b == nil || !utf8.Valid(b) {
		return nil, b
	}
	return new(string(b)), nil
}

// legible moves text that is JSON to the field "value", as the server does.
func (w wireEvent) legible() wireEvent {
	if w.Text != nil && *w.Text != "null" {
		if raw := []byte(*w.Text); len(bytes.TrimSpace(raw)) == len(raw) && json.Valid(raw) {
			w.Value, w.Text = raw, nil
		}
	}
	return w
}

func (w wireEvent) event() Event {
	e := Event{ID: w.ID, Key: w.KeyBase64, Value: w.Base64, Type: w.Type, Time: w.Time}
	if w.Offset == nil {
		e.ToPartition = w.Partition
	}
	if w.Key != nil {
		e.Key = []byte(*w.Key)
	}
	if w.Text != nil {
		e.Value = []byte(*w.Text)
	} else if w.Value != nil && string(w.Value) != "null" {
		e.Value = w.Value
	}
	for _, name := range slices.Sorted(maps.Keys(w.Headers)) {
		for _, value := range w.Headers[name] {
			e.Headers = append(e.Headers, Header{name, value})
		}
	}
	return e
}

// marshal is json.Marshal without the escapes that are meant for HTML.
func marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// MarshalJSON implements [json.Marshaler].
func (e Event) MarshalJSON() ([]byte, error) {
	w, err := e.wire()
	if err != nil {
		return nil, err
	}
	return marshal(w.legible())
}

// UnmarshalJSON implements [json.Unmarshaler].
func (e *Event) UnmarshalJSON(data []byte) error {
	var w wireEvent
	err := json.Unmarshal(data, &w)
	*e = w.event()
	return err
}

// MarshalJSON implements [json.Marshaler].
func (r Record) MarshalJSON() ([]byte, error) {
	w, err := r.wire()
	if err != nil {
		return nil, err
	}
	w.Topic, w.Partition, w.Offset, w.Received, w.Attempt = r.Topic, &r.Partition, &r.Offset, r.Received, r.Attempt
	return marshal(w.legible())
}

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Record) UnmarshalJSON(data []byte) error {
	w := wireEvent{Partition: new(int32), Offset: new(int64)}
	partition, offset := w.Partition, w.Offset
	if err := json.Unmarshal(data, &w); err != nil {
		return err
	}
	*r = Record{Event: w.event(), Position: Position{w.Topic, *partition, *offset}, Received: w.Received, Attempt: w.Attempt}
	return nil
}

// headerValues are the values of one name. In JSON each is a string, null or
// {"base64": …}, and several are an array.
type headerValues [][]byte

func (h headerValues) MarshalJSON() ([]byte, error) {
	if len(h) != 1 {
		each := make([]headerValues, len(h))
		for i := range h {
			each[i] = h[i : i+1]
		}
		return marshal(each)
	}
	text, raw := textOrBytes(h[0])
	if raw != nil {
		return fmt.Appendf(nil, `{"base64":"%s"}`, base64.StdEncoding.EncodeToString(raw)), nil
	}
	return marshal(text)
}

func (h *headerValues) UnmarshalJSON(data []byte) (err error) {
	switch data[0] {
	case '[':
		var each []headerValues
		err = json.Unmarshal(data, &each)
		*h = slices.Concat(each...)
	case '{':
		var raw struct{ Base64 []byte }
		err = json.Unmarshal(data, &raw)
		*h = headerValues{raw.Base64}
	case 'n':
		*h = headerValues{nil}
	default:
		var text string
		err = json.Unmarshal(data, &text)
		*h = headerValues{[]byte(text)}
	}
	return err
}

// newID returns a UUIDv7 (RFC 9562).
func newID() string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(time.Now().UnixMilli())<<16)
	_, _ = rand.Read(id[6:]) // never fails
	id[6], id[8] = id[6]&0x0f|0x70, id[8]&0x3f|0x80
	h := hex.EncodeToString(id[:])
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}
