package filesource

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/eventweir/weir/internal/eventjson"
)

const byteOrderMark = "\ufeff"

// checkFormat refuses, by its first bytes, a file that has no lines to offer.
func checkFormat(head []byte) error {
	for _, magic := range []string{"\x1f\x8b", "\x28\xb5\x2f\xfd", "\xfd7zXZ", "BZh91AY", "PK\x03\x04"} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return errors.New("it is compressed, and only plain files are read")
		}
	}
	if bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(head, []byte("\x00\x00\xfe\xff")) {
		return errors.New("it is UTF-32; save it as UTF-8")
	}
	return nil
}

// charset is how a file stores text. Only UTF-16 has a mark here.
type charset struct{ mark, newline, zero string }

func charsetOf(head []byte) charset {
	for _, c := range []charset{{"\xff\xfe", "\n\x00", "\x00\x00"}, {"\xfe\xff", "\x00\n", "\x00\x00"}} {
		if bytes.HasPrefix(head, []byte(c.mark)) {
			return c
		}
	}
	return charset{newline: "\n", zero: "\x00"}
}

// lineEnd returns the index of the first line break that is a whole character, or -1.
func (c charset) lineEnd(data []byte) int {
	for from := 0; ; {
		i := bytes.Index(data[from:], []byte(c.newline))
		if i < 0 {
			return -1
		} else if from += i; from%len(c.newline) == 0 {
			return from
		}
		from++
	}
}

// decode returns a line as UTF-8, without a byte order mark or a carriage return.
func (c charset) decode(raw []byte) (text []byte, err error) {
	if text = raw; c.mark != "" {
		// The space keeps the mark from being read as that of UTF-32.
		space := bytes.Replace([]byte(c.newline), []byte("\n"), []byte(" "), 1)
		if text, err = eventjson.ToUTF8(slices.Concat([]byte(c.mark), space, raw)); err != nil {
			return raw, errors.New("its UTF-16 has half a character")
		}
		text = text[1:]
	}
	text = bytes.TrimRight(bytes.TrimPrefix(text, []byte(byteOrderMark)), "\r")
	if bytes.IndexByte(text, 0) >= 0 {
		return text, errors.New("it has zero bytes, like binary data or UTF-16 with no byte order mark; save the file as UTF-8")
	} else if !utf8.Valid(text) {
		return text, errors.New("it is not UTF-8; save the file as UTF-8")
	}
	return text, nil
}

// place is a position in a file, between two lines or within one that is being passed over.
type place struct {
	Position int64 `json:"position"`
	// Breaks counts the line breaks before Position.
	Breaks int64 `json:"breaks"`
	// Skipping says that the rest of this line belongs to one that was too long.
	Skipping bool `json:"skipping,omitempty"`
}

// line is one that is not blank, or else has a problem.
type line struct {
	text             []byte
	number, position int64
	problem          error
}

// splitter takes lines from the bytes that follow a place, and moves the place past them.
type splitter struct {
	place
	charset
	data     []byte
	maxBytes int
	// isWhole judges the last line of data, which has no line break. It may be nil.
	isWhole func(text []byte) bool
}

// maxRawBytes is the most that a line of maxBytes takes in a file, with its mark and its ending.
func (s *splitter) maxRawBytes() int { return (s.maxBytes + 8) * len(s.newline) }

func (s *splitter) advance(n int) { s.data, s.Position = s.data[n:], s.Position+int64(n) }

func (s *splitter) next() (l line, ok bool) {
	for {
		// A writer that does not append leaves a hole at the start of a file that is truncated under it.
		for len(s.data) >= len(s.zero) && string(s.data[:len(s.zero)]) == s.zero {
			s.advance(len(s.zero))
		}
		end := s.lineEnd(s.data)
		isEnded, wasSkipping := end >= 0, s.Skipping
		if !isEnded {
			end = len(s.data) - len(s.data)%len(s.newline)
		}
		if l = (line{number: s.Breaks + 1, position: s.Position}); !isEnded && end == 0 {
			return l, false
		}
		if !wasSkipping {
			l.text, l.problem = s.decode(s.data[:min(end, s.maxRawBytes())])
			if !isEnded && end < s.maxRawBytes() && (s.isWhole == nil || !s.isWhole(l.text)) {
				return l, false
			}
			if end >= s.maxRawBytes() || len(l.text) > s.maxBytes {
				l.problem = fmt.Errorf("it is longer than %d bytes, the limit", s.maxBytes)
			}
		}
		s.Skipping = !isEnded && (wasSkipping || end >= s.maxRawBytes())
		if s.advance(end); isEnded {
			s.advance(len(s.newline))
			s.Breaks++
		}
		if l.problem != nil || len(bytes.TrimSpace(l.text)) > 0 {
			return l, true
		}
	}
}
