package avro

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/eventweir/weir/internal/spelling"
	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

// Dialect is a way to write Avro data as JSON.
type Dialect uint8

// The dialects.
const (
	// Natural is what Decode writes: unions are bare where they can be, bytes are
	// base64, and decimals and times look like what they are.
	Natural Dialect = iota
	// Standard is the specification's JSON encoding: a union names its branch,
	// bytes are a character each, and a logical type is its underlying one.
	Standard
	// defaultValue is Standard with bare unions.
	defaultValue
)

// Encode appends the binary encoding of a JSON text, which may take maxBytes.
func (s *Schema) Encode(dst, text []byte, dialect Dialect, maxBytes int) ([]byte, error) {
	const baseSteps, stepsPerByte = 50_000, 16
	doc, err := jsondoc.Parse(text)
	if err != nil {
		return nil, err
	}
	defer doc.Release()
	e := encoder{dialect: dialect, out: dst, maxBytes: len(dst) + maxBytes, steps: baseSteps + stepsPerByte*len(text)}
	mismatch := e.encode(s, doc.Root())
	switch {
	case len(e.out) > e.maxBytes:
		return nil, jsondoc.Mismatchf("it takes more than %d bytes once encoded", maxBytes)
	case e.exhausted():
		return nil, jsondoc.Mismatchf("it is too costly to match with the schema; name the branches of its unions, as in {\"BRANCH\": value}")
	case mismatch != nil:
		return nil, mismatch
	case s.kind == kindBytes: // Confluent's serializers write no length before a bare bytes
		_, n := binary.Varint(e.out[len(dst):])
		return append(e.out[:len(dst)], e.out[len(dst)+n:]...), nil
	}
	return e.out, nil
}

type encoder struct {
	dialect  Dialect
	out      []byte
	maxBytes int
	// steps is the work that remains. Trying a union's branches can cost
	// exponential time.
	steps int
	// members is a stack of the field values of the records being written.
	members []jsondoc.Value
}

func (e *encoder) exhausted() bool { return e.steps < 0 || len(e.out) > e.maxBytes }

func (e *encoder) long(n int64) { e.out = binary.AppendVarint(e.out, n) }

func (e *encoder) sized(data []byte) {
	e.long(int64(len(data)))
	e.out = append(e.out, data...)
}

func (e *encoder) encode(s *Schema, v jsondoc.Value) *jsondoc.Mismatch {
	kind := v.Kind()
	if e.steps--; kind == '"' || kind == '0' {
		e.steps -= len(v.Raw()) / 8
	}
	switch {
	case e.exhausted():
		return &jsondoc.Mismatch{}
	case s.kind == kindUnion:
		return e.union(s, v)
	case !e.takes(s, kind):
		return jsondoc.Mismatchf("want %s, got %s", s.describe(), kindNames[kind])
	}
	switch s.kind {
	case kindBoolean:
		if e.out = append(e.out, 0); kind == 't' {
			e.out[len(e.out)-1] = 1
		}
	case kindInt, kindLong:
		return e.integer(s, v)
	case kindFloat, kindDouble:
		return e.float(s, v)
	case kindString:
		text := v.Text()
		const uuidLength = 36 // Java reads none of the library's other forms
		if s.logical.uuid && e.dialect == Natural && (len(text) != uuidLength || uuid.Validate(string(text)) != nil) {
			return jsondoc.Mismatchf("%.64q is not a UUID, in the form 0190b6a2-7c1e-7d3a-9f10-5b2c8e4a6d01", text)
		}
		e.sized(text)
	case kindBytes, kindFixed:
		return e.bytes(s, v)
	case kindEnum:
		i, known := s.index[string(v.Text())]
		if !known {
			return jsondoc.Mismatchf("%.64q is not a symbol of %s, which has %.200s", v.Text(), s.name, strings.Join(s.symbols[:min(len(s.symbols), 20)], ", "))
		}
		e.long(int64(i))
	case kindArray, kindMap:
		return e.collection(s, v)
	case kindRecord:
		return e.record(s, v)
	}
	return nil
}

var kindNames = map[jsontext.Kind]string{
	'n': "null", 't': "a boolean", 'f': "a boolean", '"': "a string", '0': "a number", '[': "an array", '{': "an object",
}

// takes reports whether some JSON value of a kind fits s, which is no union.
func (e *encoder) takes(s *Schema, kind jsontext.Kind) bool {
	switch s.kind {
	case kindNull:
		return kind == 'n'
	case kindBoolean:
		return kind == 't' || kind == 'f'
	case kindInt, kindLong:
		return kind == '0' || kind == '"' && s.logical.clock != nil && e.dialect == Natural
	case kindFloat, kindDouble:
		return kind == '0' || kind == '"'
	case kindBytes, kindFixed:
		return kind == '"' || kind == '0' && s.logical.precision > 0 && e.dialect != defaultValue
	case kindArray:
		return kind == '['
	case kindMap, kindRecord:
		return kind == '{'
	}
	return kind == '"'
}

func (s *Schema) describe() string {
	if s.logical.precision > 0 {
		return "decimal"
	} else if s.kind != kindUnion {
		return s.name
	}
	var names []string
	for _, branch := range s.branches[:min(len(s.branches), 10)] {
		names = append(names, branch.describe())
	}
	return "one of [" + strings.Join(names, ", ") + "]"
}

func (e *encoder) integer(s *Schema, v jsondoc.Value) (m *jsondoc.Mismatch) {
	var n int64
	if v.Kind() == '"' {
		n, m = s.logical.clock.parse(v.Text())
	} else {
		n, m = parseInteger(v.Raw(), s.kind)
	}
	e.long(n)
	return m
}

var nonFinite = map[string]float64{"NaN": math.Float64frombits(0x7ff8 << 48), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

func (e *encoder) float(s *Schema, v jsondoc.Value) *jsondoc.Mismatch {
	bits := 64
	if s.kind == kindFloat {
		bits = 32
	}
	f, err := strconv.ParseFloat(string(v.Raw()), bits)
	if v.Kind() == '"' {
		var known bool
		if f, known = nonFinite[string(v.Text())]; !known {
			return jsondoc.Mismatchf("want %s, got a string", s.kind)
		}
	} else if err != nil {
		return jsondoc.Mismatchf("%.64s is out of range for %s", v.Raw(), s.kind)
	}
	if s.kind == kindFloat {
		e.out = binary.LittleEndian.AppendUint32(e.out, math.Float32bits(float32(f)))
	} else {
		e.out = binary.LittleEndian.AppendUint64(e.out, math.Float64bits(f))
	}
	return nil
}

func (e *encoder) bytes(s *Schema, v jsondoc.Value) *jsondoc.Mismatch {
	data, m := e.bytesOf(s, v)
	switch {
	case m != nil:
		return m
	case s.kind == kindBytes:
		e.sized(data)
	case len(data) != s.size:
		return jsondoc.Mismatchf("want %d bytes, got %d", s.size, len(data))
	default:
		e.out = append(e.out, data...)
	}
	return nil
}

func (e *encoder) bytesOf(s *Schema, v jsondoc.Value) (data []byte, _ *jsondoc.Mismatch) {
	switch {
	case v.Kind() == '0':
		return s.logical.parseDecimal(v.Raw(), s.size)
	case e.dialect != Natural:
		for _, r := range string(v.Text()) {
			if r > math.MaxUint8 {
				return nil, jsondoc.Mismatchf(`%q is no byte; write each as a character from \u0000 to \u00ff`, r)
			}
			data = append(data, byte(r))
		}
		return data, nil
	case s.logical.precision > 0:
		return s.logical.parseDecimal(v.Text(), s.size)
	case s.logical.uuid:
		id, err := uuid.ParseBytes(v.Text())
		if err != nil {
			return nil, jsondoc.Mismatchf("%.64q is not a UUID", v.Text())
		}
		return id[:], nil
	}
	data, err := base64.StdEncoding.AppendDecode(nil, v.Text())
	if err != nil {
		return nil, jsondoc.Mismatchf("want bytes in base64: %v", err)
	}
	return data, nil
}

func (e *encoder) collection(s *Schema, v jsondoc.Value) *jsondoc.Mismatch {
	if v.Len() > 0 {
		e.long(int64(v.Len()))
	}
	if s.kind == kindArray {
		for i, element := range v.Elements() {
			if m := e.encode(s.items, element); m != nil {
				return m.InElement(i)
			}
		}
	} else {
		for name, member := range v.Members() {
			e.sized(name)
			e.steps -= len(name) / 8
			if m := e.encode(s.items, member); m != nil {
				return m.InMember(string(name))
			}
		}
	}
	e.long(0)
	return nil
}

func (e *encoder) record(s *Schema, v jsondoc.Value) *jsondoc.Mismatch {
	base := len(e.members)
	e.members = append(e.members, make([]jsondoc.Value, len(s.fields))...)
	defer func() { e.members = e.members[:base] }()
	e.steps -= len(s.fields) / 4
	for name, member := range v.Members() {
		e.steps -= 1 + len(name)/8
		if i, known := s.index[string(name)]; known {
			e.members[base+i] = member
		} else if e.dialect != defaultValue {
			return e.unknownField(s, string(name))
		}
	}
	for i := range s.fields {
		f := &s.fields[i]
		switch member := e.members[base+i]; {
		case member.Exists():
			if m := e.encode(f.schema, member); m != nil {
				return m.InMember(f.name)
			}
		case !f.hasDefault:
			return jsondoc.Mismatchf("it is missing, and %s", f.lackOfDefault()).InMember(f.name)
		case e.exhausted():
			return &jsondoc.Mismatch{}
		default:
			e.out = append(e.out, f.encodedDefault...)
			e.steps -= len(f.encodedDefault) / 64
		}
	}
	return nil
}

func (f *field) lackOfDefault() string {
	if f.defaultText != "" {
		return "its default is not of its type"
	}
	return "has no default"
}

func (e *encoder) unknownField(s *Schema, name string) *jsondoc.Mismatch {
	const maxAdvised, maxNameBytes = 64, 64
	if len(s.fields) > maxAdvised || len(name) > maxNameBytes {
		return jsondoc.Mismatchf("%s has no such field", s.name).InMember(name)
	}
	names := make([]string, len(s.fields))
	for i := range names {
		names[i] = s.fields[i].name
		if e.steps -= (1 + len(names[i])) * (1 + len(name)) / 8; e.exhausted() {
			return &jsondoc.Mismatch{}
		}
	}
	return jsondoc.Mismatchf("%s has no such field; %.300s", s.name, spelling.Advice(name, names)).InMember(name)
}

// union writes a bare value as the first branch that it fits. A value that fits
// none may be an object whose one member names the branch.
func (e *encoder) union(s *Schema, v jsondoc.Value) (nearest *jsondoc.Mismatch) {
	start, kind := len(e.out), v.Kind()
	e.steps -= len(s.branches) / 8
	if kind == '{' && v.Len() == 1 && e.dialect != defaultValue {
		for name, member := range v.Members() {
			if i, known := s.index[string(name)]; known && (e.dialect == Standard || !s.mayHoldBare(name)) {
				e.long(int64(i))
				return e.encode(s.branches[i], member)
			}
		}
	}
	if e.dialect == Standard && kind != 'n' {
		return jsondoc.Mismatchf(`a union's value must name its branch, as in {"BRANCH": value}, with %s`, s.describe())
	}
	for n, i := range s.preferred {
		if e.dialect == defaultValue {
			i = n
		} else if kind == '0' {
			i = s.forNumbers[n]
		}
		if !e.takes(s.branches[i], kind) {
			continue
		}
		e.out = e.out[:start]
		e.long(int64(i))
		m := e.encode(s.branches[i], v)
		if m == nil || e.exhausted() {
			return m
		}
		if nearest == nil || m.Depth() > nearest.Depth() {
			nearest = m
		}
	}
	if nearest == nil {
		return jsondoc.Mismatchf("want %s, got %s", s.describe(), kindNames[kind])
	}
	return nearest
}

// mayHoldBare reports whether a branch could take an object with that member as it is.
func (s *Schema) mayHoldBare(member []byte) bool {
	for _, branch := range s.branches {
		if _, has := branch.index[string(member)]; has && branch.kind == kindRecord || branch.kind == kindMap {
			return true
		}
	}
	return false
}
