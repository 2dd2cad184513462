package avro

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/eventweir/weir/internal/eventjson"
	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

var (
	errMalformed = errors.New("it is not Avro data of that schema")
	errTooLarge  = errors.New("it is too large or too deeply nested as JSON")
)

// Decode returns binary data as JSON of the Natural dialect, of about maxBytes
// at most. Every value adds to the text, so that bounds the time as well.
func (s *Schema) Decode(data []byte, maxBytes int) ([]byte, error) {
	d := decoder{in: data, out: make([]byte, 0, 64+2*len(data)), maxBytes: maxBytes}
	if s.kind == kindBytes { // see Encode
		d.bytes(s, d.take(int64(len(data))))
	} else if d.decode(s, 0); len(d.in) > 0 {
		d.fail(errMalformed)
	}
	return d.out, d.err
}

// decoder reads zeros after its first error.
type decoder struct {
	in, out  []byte
	maxBytes int
	err      error
}

func (d *decoder) fail(err error) {
	if d.in = nil; d.err == nil {
		d.err = err
	}
}

func (d *decoder) long() int64 {
	n, size := binary.Varint(d.in)
	if size <= 0 {
		d.fail(errMalformed)
		return 0
	}
	d.in = d.in[size:]
	return n
}

// choice reads an index below count.
func (d *decoder) choice(count int) (i int64, ok bool) {
	if i = d.long(); i < 0 || i >= int64(count) {
		d.fail(errMalformed)
	}
	return i, d.err == nil
}

func (d *decoder) take(n int64) (data []byte) {
	if n < 0 || n > int64(len(d.in)) {
		d.fail(errMalformed)
		return nil
	}
	data, d.in = d.in[:n], d.in[n:]
	return data
}

func (d *decoder) decode(s *Schema, depth int) {
	if len(d.out) > d.maxBytes || depth > jsondoc.MaxDepth {
		d.fail(errTooLarge)
	}
	if d.err != nil {
		return
	}
	switch s.kind {
	case kindNull:
		d.out = append(d.out, "null"...)
	case kindBoolean:
		b := d.take(1)
		if len(b) == 1 && b[0] > 1 {
			d.fail(errMalformed)
		}
		d.out = strconv.AppendBool(d.out, len(b) == 1 && b[0] == 1)
	case kindInt, kindLong:
		d.integer(s)
	case kindFloat:
		if b := d.take(4); d.err == nil {
			d.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32)
		}
	case kindDouble:
		if b := d.take(8); d.err == nil {
			d.float(math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	case kindString:
		d.string()
	case kindBytes:
		d.bytes(s, d.take(d.long()))
	case kindFixed:
		d.bytes(s, d.take(int64(s.size)))
	case kindEnum:
		if i, ok := d.choice(len(s.symbols)); ok {
			d.out = eventjson.AppendString(d.out, s.symbols[i])
		}
	case kindUnion:
		if i, ok := d.choice(len(s.branches)); ok {
			d.branch(s.branches[i], s.twins[i], depth)
		}
	case kindArray:
		d.collection(s, "[]", depth)
	case kindMap:
		d.collection(s, "{}", depth)
	case kindRecord:
		d.record(s, depth)
	}
}

func (d *decoder) branch(s *Schema, named bool, depth int) {
	if !named {
		d.decode(s, depth)
		return
	}
	d.out = append(eventjson.AppendString(append(d.out, '{'), s.name), ':')
	d.decode(s, depth+1)
	d.out = append(d.out, '}')
}

func (d *decoder) integer(s *Schema) {
	switch n := d.long(); {
	case s.kind == kindInt && n != int64(int32(n)):
		d.fail(errMalformed)
	case s.logical.clock != nil:
		d.out = s.logical.clock.append(d.out, n)
	default:
		d.out = strconv.AppendInt(d.out, n, 10)
	}
}

func (d *decoder) float(f float64, bits int) {
	switch {
	case math.IsNaN(f):
		d.out = append(d.out, `"NaN"`...)
	case math.IsInf(f, 1):
		d.out = append(d.out, `"Infinity"`...)
	case math.IsInf(f, -1):
		d.out = append(d.out, `"-Infinity"`...)
	default:
		d.out = jsontext.AppendFloat(d.out, f, bits)
	}
}

func (d *decoder) string() {
	if text := d.take(d.long()); utf8.Valid(text) {
		d.out = eventjson.AppendString(d.out, text)
	} else {
		d.fail(errMalformed)
	}
}

func (d *decoder) bytes(s *Schema, data []byte) {
	switch {
	case d.err != nil:
	case s.logical.precision > 0 && len(data) > maxDecimalBytes:
		d.fail(errTooLarge)
	case s.logical.precision > 0:
		d.out = s.logical.appendDecimal(d.out, data)
	case s.logical.uuid:
		d.out = eventjson.AppendString(d.out, uuid.UUID(data).String())
	default:
		d.out = append(base64.StdEncoding.AppendEncode(append(d.out, '"'), data), '"')
	}
}

func (d *decoder) collection(s *Schema, brackets string, depth int) {
	d.out = append(d.out, brackets[0])
	start := len(d.out)
	for count := d.long(); count != 0; count = d.long() {
		if count < 0 { // the block's size in bytes follows
			count = -count
			d.long()
		}
		for ; count != 0 && d.err == nil; count-- {
			if len(d.out) > start {
				d.out = append(d.out, ',')
			}
			if s.kind == kindMap {
				d.string()
				d.out = append(d.out, ':')
			}
			d.decode(s.items, depth+1)
		}
	}
	d.out = append(d.out, brackets[1])
}

func (d *decoder) record(s *Schema, depth int) {
	d.out = append(d.out, '{')
	for i := 0; i < len(s.fields) && d.err == nil; i++ {
		if i > 0 {
			d.out = append(d.out, ',')
		}
		d.out = append(eventjson.AppendString(d.out, s.fields[i].name), ':')
		d.decode(s.fields[i].schema, depth+1)
	}
	d.out = append(d.out, '}')
}
