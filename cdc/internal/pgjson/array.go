package pgjson

import "bytes"

// maxDimensions is Postgres's own limit.
const maxDimensions = 6

// appendArray turns {{1,NULL},{3,4}} into [[1,null],[3,4]]. JSON has no place
// for explicit bounds, as in [0:1]={1,2}, so they are dropped.
func (t Type) appendArray(dst, text []byte) ([]byte, bool) {
	if len(text) > 0 && text[0] == '[' {
		_, text, _ = bytes.Cut(text, []byte("="))
	}
	r := arrayReader{array: t, rest: text, out: dst}
	ok := r.dimension(1) && len(r.rest) == 0
	return r.out, ok
}

// arrayReader moves an array from rest to out. Its methods report false at
// anything that Postgres does not write.
type arrayReader struct {
	array     Type
	rest      []byte
	out       []byte
	unescaped []byte // Reused from element to element.
}

func (r *arrayReader) at(c byte) bool { return len(r.rest) > 0 && r.rest[0] == c }

// translate replaces a punctuation mark with JSON's, if that mark is next.
func (r *arrayReader) translate(from, to byte) bool {
	if !r.at(from) {
		return false
	}
	r.rest, r.out = r.rest[1:], append(r.out, to)
	return true
}

func (r *arrayReader) dimension(depth int) bool {
	if depth > maxDimensions || !r.translate('{', '[') {
		return false
	}
	if r.translate('}', ']') {
		return true
	}
	for r.item(depth) {
		if !r.translate(r.array.delimiter, ',') {
			return r.translate('}', ']')
		}
	}
	return false
}

func (r *arrayReader) item(depth int) bool {
	switch {
	case r.at('{'):
		return r.dimension(depth + 1)
	case r.at('"'):
		return r.quoted()
	default:
		return r.bare()
	}
}

func (r *arrayReader) bare() bool {
	n := 0
	for n < len(r.rest) && r.rest[n] != r.array.delimiter && r.rest[n] != '}' {
		n++
	}
	if text := r.rest[:n]; string(text) == "NULL" {
		r.out = append(r.out, "null"...)
	} else {
		r.out = r.array.element.Append(r.out, text)
	}
	r.rest = r.rest[n:]
	return n > 0
}

func (r *arrayReader) quoted() bool {
	r.unescaped = r.unescaped[:0]
	start := 1 // Of the run that has yet to be copied.
	for i := start; i < len(r.rest); i++ {
		switch r.rest[i] {
		case '\\':
			r.unescaped = append(r.unescaped, r.rest[start:i]...)
			i++
			start = i
		case '"':
			text := r.rest[start:i]
			if start > 1 {
				r.unescaped = append(r.unescaped, text...)
				text = r.unescaped
			}
			r.rest, r.out = r.rest[i+1:], r.array.element.Append(r.out, text)
			return true
		}
	}
	return false
}
