package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
)

// An event's id and type travel as the headers that CloudEvents' Kafka binding
// gives them.
const (
	idHeader   = "ce_id"
	typeHeader = "ce_type"
)

// Record is one record of a batch. A nil Key or Value is Kafka's null.
type Record struct {
	Offset  int64
	TimeMs  int64
	ID      string
	Type    string
	Key     []byte
	Value   []byte
	Headers []Header
}

// Header is a record header. A nil Value is Kafka's null.
type Header struct {
	Name  string
	Value []byte
}

// Size is the number of bytes in the record's fields, without their framing.
func (r *Record) Size() int {
	n := len(r.ID) + len(r.Type) + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Name) + len(h.Value)
	}
	return n
}

func appendRecord(dst []byte, r *Record, offsetDelta, timeDelta int64) []byte {
	headers := int64(len(r.Headers))
	size := 1 + varintSize(timeDelta) + varintSize(offsetDelta) + fieldSize(len(r.Key)) + fieldSize(len(r.Value))
	if r.ID != "" {
		headers++
		size += fieldSize(len(idHeader)) + fieldSize(len(r.ID))
	}
	if r.Type != "" {
		headers++
		size += fieldSize(len(typeHeader)) + fieldSize(len(r.Type))
	}
	for _, h := range r.Headers {
		size += fieldSize(len(h.Name)) + fieldSize(len(h.Value))
	}

	dst = binary.AppendVarint(dst, int64(size+varintSize(headers)))
	dst = append(dst, 0) // attributes: Kafka defines none
	dst = binary.AppendVarint(dst, timeDelta)
	dst = binary.AppendVarint(dst, offsetDelta)
	dst = appendNullable(appendNullable(dst, r.Key), r.Value)
	dst = binary.AppendVarint(dst, headers)
	if r.ID != "" {
		dst = appendString(appendString(dst, idHeader), r.ID)
	}
	if r.Type != "" {
		dst = appendString(appendString(dst, typeHeader), r.Type)
	}
	for _, h := range r.Headers {
		dst = appendNullable(appendString(dst, h.Name), h.Value)
	}
	return dst
}

func varintSize(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }

// fieldSize holds for null too, whose length, -1, is as short as 0.
func fieldSize(length int) int { return varintSize(int64(length)) + length }

func appendString(dst []byte, s string) []byte {
	return append(binary.AppendVarint(dst, int64(len(s))), s...)
}

func appendNullable(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}

// Records checks the frame's body, then calls yield for each record at or after
// the offset from, until it returns false. The Record is reused from call to
// call; its slices are not, but may point into the frame.
func (f Frame) Records(from int64, yield func(*Record) bool) error {
	if err := f.CheckBody(); err != nil {
		return err
	}
	body, err := f.Kind().Codec.decompress(f[HeaderBytes:f.Size()])
	if err != nil {
		return fmt.Errorf("decompress batch: %w", err)
	}
	baseOffset, baseTimeMs := f.BaseOffset(), int64(be.Uint64(f[atBaseTime:]))
	records := fields{data: body}
	// Whoever keeps a few records of a Kafka client's large batch must not keep the whole.
	const maxSharedBytes = 256 << 10
	detach := len(body) > maxSharedBytes && f.Count() > 1
	var r Record
	for i := range f.Count() {
		in := fields{data: records.nullable()}
		in.take(1) // attributes
		r.TimeMs = baseTimeMs + in.varint()
		r.Offset = baseOffset + in.varint()
		if r.Offset >= from {
			if detach {
				in.data = bytes.Clone(in.data)
			}
			r.Key, r.Value = in.nullable(), in.nullable()
			in.headers(&r)
		}
		if in.short {
			return fmt.Errorf("record %d of the batch is malformed", i)
		}
		if r.Offset >= from && !yield(&r) {
			break
		}
	}
	return nil
}

// fields reads a record's fields. After one fails to fit, all read as zero.
type fields struct {
	data  []byte
	short bool
}

func (f *fields) take(n int64) []byte {
	if n < 0 || n > int64(len(f.data)) {
		f.data, f.short = nil, true
		return nil
	}
	b := f.data[:n:n]
	f.data = f.data[n:]
	return b
}

func (f *fields) varint() int64 {
	if len(f.data) > 0 && f.data[0] < 0x80 { // most take one byte
		zigzag := int64(f.data[0])
		f.data = f.data[1:]
		return zigzag>>1 ^ -(zigzag & 1)
	}
	v, n := binary.Varint(f.data)
	if n <= 0 {
		f.data, f.short = nil, true
		return 0
	}
	f.data = f.data[n:]
	return v
}

func (f *fields) nullable() []byte {
	if n := f.varint(); n != -1 {
		return f.take(n)
	}
	return nil
}

func (f *fields) headers(r *Record) {
	previousType := r.Type
	r.ID, r.Type, r.Headers = "", "", nil
	for n := f.varint(); n > 0 && !f.short; n-- {
		name, value := f.nullable(), f.nullable()
		switch {
		case string(name) == idHeader && r.ID == "" && len(value) > 0:
			r.ID = string(value)
		case string(name) == typeHeader && r.Type == "" && len(value) > 0:
			if r.Type = previousType; r.Type != string(value) { // neighbours mostly share a type
				r.Type = string(value)
			}
		default:
			r.Headers = append(r.Headers, Header{Name: string(name), Value: value})
		}
	}
}
