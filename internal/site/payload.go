package site

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
)

// Payload is the records of a Chunk or a Copy.
//
// Between Weirs, a list of those travels as a line of JSON and then the records
// of each in turn, as uncompressed frames, so no byte is escaped or interpreted.
type Payload struct {
	Records []broker.Record `json:"-"`
	// The length of its frames.
	Bytes int `json:"bytes,omitempty,omitzero"`
}

func (p *Payload) payload() *Payload { return p }

// carrier is a pointer to a Chunk or a Copy.
type carrier[T any] interface {
	*T
	payload() *Payload
}

// Encode returns items as they travel.
func Encode[T any, P carrier[T]](items []T) ([]byte, error) {
	var frames batch.Builder
	var record batch.Record
	size := 0
	for i := range items {
		p := P(&items[i]).payload()
		for j := range p.Records {
			r := &p.Records[j]
			record = batch.Record{Offset: r.Offset, TimeMs: r.Time.UnixMilli(), ID: r.ID, Type: r.Type, Key: r.Key, Value: r.Value, Headers: record.Headers[:0]}
			for _, h := range r.Headers {
				record.Headers = append(record.Headers, batch.Header(h))
			}
			if j > 0 && r.Offset-p.Records[j-1].Offset > 1<<16 { // or a frame could span more offsets than it can count
				frames.Flush()
			}
			frames.Add(batch.Kind{Indexed: r.Indexed}, &record)
		}
		p.Bytes = len(frames.Flush()) - size
		size += p.Bytes
	}
	for f := range batch.Frames(frames.Flush()) {
		f.Place(f.BaseOffset(), 0)
	}
	head, err := json.Marshal(items, jsontext.AllowInvalidUTF8(true))
	return append(append(head, '\n'), frames.Flush()...), err
}

// Limits bounds what Decode will build.
type Limits struct{ HeadBytes, Records int }

// Decode reverses Encode. The records point into data.
func Decode[T any, P carrier[T]](data []byte, limits Limits) (items []T, err error) {
	head, data, found := bytes.Cut(data, []byte("\n"))
	if !found {
		return nil, errors.New("it must begin with a line of JSON")
	}
	if len(head) > limits.HeadBytes {
		return nil, broker.Errorf(broker.CodeTooLarge, "its first line is longer than %d bytes", limits.HeadBytes)
	}
	if err := json.Unmarshal(head, &items); err != nil {
		return nil, fmt.Errorf("its first line: %w", err)
	}
	room := limits.Records
	for i := range items {
		p := P(&items[i]).payload()
		if p.Bytes < 0 || p.Bytes > len(data) || !batch.AreIntact(data[:p.Bytes]) {
			return nil, fmt.Errorf("the records of item %d are damaged or cut short", i)
		}
		count := 0
		for f := range batch.Frames(data[:p.Bytes]) {
			count += f.Count()
		}
		if room -= count; room < 0 {
			return nil, broker.Errorf(broker.CodeTooLarge, "it has more than %d records", limits.Records)
		}
		if p.Records, err = decodeFrames(data[:p.Bytes], count); err != nil {
			return nil, fmt.Errorf("item %d: %w", i, err)
		}
		data = data[p.Bytes:]
	}
	if len(data) > 0 {
		return nil, fmt.Errorf("%d bytes follow the last records", len(data))
	}
	return items, nil
}

func decodeFrames(data []byte, count int) ([]broker.Record, error) {
	records := make([]broker.Record, 0, count)
	for f := range batch.Frames(data) {
		kind := f.Kind()
		if kind.Codec != batch.None || f.IsMarker() {
			return nil, errors.New("a frame is compressed, or is a marker")
		}
		err := f.Records(0, func(r *batch.Record) bool {
			event := broker.Event{ID: r.ID, Type: r.Type, Time: time.UnixMilli(r.TimeMs).UTC(), Key: r.Key, Value: r.Value}
			for _, h := range r.Headers {
				event.Headers = append(event.Headers, broker.Header(h))
			}
			records = append(records, broker.Record{Event: event, Offset: r.Offset, Indexed: kind.Indexed})
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	if len(records) != count {
		return nil, errors.New("a record has a negative offset")
	}
	return records, nil
}
