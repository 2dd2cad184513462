package schemas

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/schemas/internal/avro"
	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

// Confluent's wire format is a zero, the schema's id in four bytes, and the
// data. No JSON text begins so.
const frameBytes = 5

func unframe(value []byte) (id int32, data []byte, ok bool) {
	if len(value) < frameBytes || value[0] != 0 {
		return 0, nil, false
	}
	return int32(binary.BigEndian.Uint32(value[1:])), value[frameBytes:], true
}

// Dialect is a way to write Avro data as JSON.
type Dialect = avro.Dialect

// The dialects.
const (
	// Natural is what Weir's own routes read and write.
	Natural = avro.Natural
	// Standard is the JSON encoding of Avro's specification.
	Standard = avro.Standard
)

// Writer encodes values with one schema. It is safe for concurrent use.
type Writer struct {
	id     int32
	schema *compiled
	large  turn
}

// Writer prepares a registered schema for use.
func (r *Registry) Writer(ctx context.Context, s *Schema) (Writer, error) {
	p, err := r.compiled.get(ctx, r.Cached(), s)
	return Writer{id: s.ID, schema: p, large: r.large}, err
}

// RecordName returns what Confluent's strategies name a subject after: an Avro
// type's full name, or a JSON Schema's title.
func (r *Registry) RecordName(ctx context.Context, d Definition) (string, error) {
	c, err := r.Current(ctx)
	if err != nil {
		return "", err
	}
	s, err := c.prepare(d)
	if err != nil {
		return "", err
	}
	p, err := r.compiled.get(ctx, c, s)
	if err != nil {
		return "", err
	} else if p.avro != nil {
		return p.avro.Name(), nil
	}
	return p.json.Title(), nil
}

// Encode returns a JSON text in the wire format, or says where it does not fit
// the schema. It gives up on Avro data that grows beyond maxBytes.
func (w Writer) Encode(text []byte, dialect Dialect, maxBytes int) ([]byte, error) {
	defer w.turnFor(text)()
	framed := binary.BigEndian.AppendUint32(make([]byte, 1, frameBytes+len(text)), uint32(w.id))
	if w.schema.avro != nil {
		return w.schema.avro.Encode(framed, text, dialect, maxBytes)
	}
	return append(framed, bytes.TrimSpace(text)...), w.schema.json.Validate(text)
}

// largeValueBytes is the size beyond which values take turns, since parsing one
// takes many times its memory.
const largeValueBytes = 16 << 10

func (w Writer) turnFor(value []byte) (end func()) {
	if len(value) <= largeValueBytes {
		return func() {}
	}
	w.large <- struct{}{}
	return w.large.end
}

// check says why data, which follows a frame, is not of the writer's schema.
func (w Writer) check(data []byte) (err error) {
	if w.schema.avro != nil {
		defer w.turnFor(data)()
		_, err = w.schema.avro.Decode(data, maxDecodedBytes(data))
	} else {
		_, err = w.Encode(data, Natural, 0)
	}
	return err
}

// maxDecodedBytes leaves room for long names, and none for a few bytes that
// stand for millions of empty elements.
func maxDecodedBytes(data []byte) int { return min(64<<10+128*len(data), 2*jsondoc.MaxBytes) }

// Decode returns a copy of a bound topic's record with its value as JSON. It
// returns any other record, and one that cannot be decoded, as it is; with an
// error too, if a later try might succeed. A dead letter follows its origin.
func (r *Registry) Decode(ctx context.Context, topic string, record *broker.Record) (*broker.Record, error) {
	id, data, framed := unframe(record.Value)
	if !framed || len(r.Cached().bindings) == 0 {
		return record, nil
	}
	bound, err := r.isBound(ctx, topic)
	if origin, dead := record.Header("weir_dead_topic"); dead && !bound && err == nil {
		bound, err = r.isBound(ctx, string(origin))
	}
	if !bound {
		return record, err
	}
	text, err := r.decode(ctx, id, data, record.Received)
	if text == nil {
		return record, err
	}
	decoded := *record
	decoded.Value, decoded.JSON = text, false
	if stated, has := record.Header(contentTypeHeader); has && !bytes.Contains(stated, []byte("json")) {
		decoded.Headers = append(slices.DeleteFunc(slices.Clone(record.Headers), func(h broker.Header) bool { return h.Name == contentTypeHeader }),
			broker.Header{Name: contentTypeHeader, Value: []byte("application/json")})
	}
	return &decoded, nil
}

const contentTypeHeader = "content-type"

func (r *Registry) isBound(ctx context.Context, name string) (bool, error) {
	topic, err := r.engine.Topic(ctx, name)
	if broker.CodeOf(err) == broker.CodeTopicNotFound {
		return false, nil
	}
	return err == nil && r.Cached().bindings[topic.ID] != "", err
}

// decode returns nil and no error for data that will never decode.
func (r *Registry) decode(ctx context.Context, id int32, data []byte, received time.Time) (text []byte, err error) {
	// A schema is registered before its records arrive. So one that is unknown
	// to a later read of the state is not looked for again, record after record.
	const clockSkew = 5 * time.Second
	checked := *r.checked.Load()
	s := r.Cached().schemas[id]
	if s == nil && checked.Sub(received) < clockSkew {
		if s, err = r.Schema(ctx, id); broker.CodeOf(err) == CodeSchemaNotFound {
			err = nil
		}
	}
	if s == nil {
		return nil, err
	}
	if s.Type == JSON {
		if data = bytes.TrimSpace(data); jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true)) {
			return data, nil
		}
		return nil, nil
	}
	w, err := r.Writer(ctx, s)
	if err != nil {
		return nil, ctx.Err()
	}
	if text, err := w.schema.avro.Decode(data, maxDecodedBytes(data)); err == nil {
		return text, nil
	}
	return nil, nil
}
