package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/spelling"
)

// envelopeFields are those of an event that was read. The last five say where it
// was stored, and are ignored, except a partition that comes without an offset.
var envelopeFields = []string{"value", "text", "base64", "id", "key", "key_base64", "type", "time", "headers", "topic", "partition", "offset", "received", "attempt"}

// values reads one JSON value after another.
type values struct {
	*Reader
	decoder *jsontext.Decoder
	// unpack makes each element of an outermost array an event.
	unpack, begun bool
	// ahead holds what the decoder has taken from position on, which is at line and column.
	ahead        bytes.Buffer
	position     int64
	line, column int
}

func newValues(r *Reader, unpack bool) *values {
	v := &values{Reader: r, unpack: unpack, line: 1, column: 1}
	v.decoder = jsontext.NewDecoder(io.TeeReader(r.in, &v.ahead))
	return v
}

func (v *values) advance(position int64) {
	passed := v.ahead.Next(int(max(position-v.position, 0)))
	v.position += int64(len(passed))
	if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
		v.line, v.column, passed = v.line+bytes.Count(passed, []byte("\n")), 1, passed[last+1:]
	}
	v.column += utf8.RuneCount(passed)
}

func (v *values) read() (client.Event, int, error) {
	raw, err := v.nextValue()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		v.advance(syntax.ByteOffset)
		err = fmt.Errorf("line %d, column %d: malformed JSON: %w", v.line, v.column, syntax.Err)
	}
	if err != nil {
		return client.Event{}, v.line, err
	}
	v.advance(v.decoder.InputOffset() - int64(len(raw)))
	event, err := v.event(raw)
	if err != nil {
		err = fmt.Errorf("line %d, column %d: %w", v.line, v.column, err)
	}
	return event, v.line, err
}

func (v *values) nextValue() (jsontext.Value, error) {
	for v.unpack {
		if kind, depth := v.decoder.PeekKind(), v.decoder.StackDepth(); (kind != '[' || depth != 0) && (kind != ']' || depth != 1) {
			break
		}
		if _, err := v.decoder.ReadToken(); err != nil {
			return nil, err
		}
	}
	return v.decoder.ReadValue()
}

func (v *values) event(raw []byte) (client.Event, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, raw); err != nil {
		return client.Event{}, err
	}
	event := client.Event{Value: compact.Bytes()}
	envelope, unsure := v.opts.Envelope != nil && *v.opts.Envelope, v.opts.Envelope == nil && !v.begun
	v.begun = true
	var members map[string]json.RawMessage
	if envelope || unsure || v.opts.KeyField != "" || v.opts.IDField != "" {
		_ = json.Unmarshal(event.Value, &members) // what is no object has no members
	}
	switch {
	case unsure && !v.unpack && bytes.HasPrefix(event.Value, []byte("[{")):
		return event, errors.New("this is an array of objects; add --format json to publish each, or --envelope=false to store it as one value")
	case unsure && checkEnvelope(members) == nil:
		return event, errors.New("this looks like a whole event; add --envelope to use its fields, or --envelope=false to store it as a value")
	case envelope:
		if err := checkEnvelope(members); err != nil {
			return event, err
		}
		for _, name := range []string{"id", "key"} { // a number stands for its digits
			if text, ok := scalar(members[name]); ok {
				members[name], _ = json.Marshal(text) // a string always encodes
			}
		}
		if millis, err := strconv.ParseInt(string(members["time"]), 10, 64); err == nil {
			members["time"] = strconv.AppendQuote(nil, time.UnixMilli(millis).UTC().Format(time.RFC3339Nano))
		}
		value := members["value"]
		data, _ := json.Marshal(members) // and so does valid JSON
		if err := json.Unmarshal(data, &event); err != nil {
			return event, fmt.Errorf("not an event: %w", err)
		}
		if value != nil && event.Value != nil {
			event.Value = value // as it was written, without Marshal's escapes
		}
		return event, nil
	}
	err := v.identify(&event, func(name string) (string, error) {
		text, ok := scalar(members[name])
		if !ok {
			return "", fmt.Errorf("the value has no string or number named %q", name)
		}
		return text, nil
	})
	return event, err
}

// scalar returns a string's text or a number's digits.
func scalar(raw json.RawMessage) (text string, ok bool) {
	if kind := jsontext.Value(raw).Kind(); kind != '"' {
		return string(raw), kind == '0'
	}
	err := json.Unmarshal(raw, &text)
	return text, err == nil
}

func checkEnvelope(members map[string]json.RawMessage) error {
	bodies := 0
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if i := slices.Index(envelopeFields, name); i < 0 {
			return fmt.Errorf("an event has no field %.64q; %s", name, spelling.Advice(name, envelopeFields))
		} else if i == 0 || i < 3 && string(members[name]) != "null" {
			bodies++
		}
	}
	if bodies != 1 {
		return errors.New(`an event is an object with exactly one of "value", "text" and "base64"`)
	}
	return nil
}
