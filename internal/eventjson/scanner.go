package eventjson

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is how many arrays and objects a value may nest.
const MaxDepth = 1000

const (
	// invalid is what a skip function returns in place of the position after its
	// token. It lies past the end of any text, so whatever is read next fails too.
	invalid = math.MaxInt
	// toCloser is the distance in ASCII from '[' to ']', and from '{' to '}'.
	toCloser = 2
)

var (
	// errSyntax does not say what is wrong: on that slow path, jsontext does.
	errSyntax  = errors.New("malformed JSON")
	errTooDeep = fmt.Errorf("JSON is nested more than %d levels deep", MaxDepth)
)

// scanner walks JSON text without copying it. It accepts exactly what jsontext
// accepts when duplicate names are allowed, up to MaxDepth. It exists because
// one pass here yields what takes jsontext two slower ones: that a value is
// valid, that it is shallow enough, and whether it has whitespace to drop.
type scanner struct {
	text []byte
	pos  int
	// spaced is set whenever whitespace is skipped.
	spaced bool
}

// isValue reports whether text is one JSON value with nothing around it.
func isValue(text []byte) bool {
	s := scanner{text: text}
	return len(text) > 0 && !isSpace(text[0]) && s.value() == nil && s.pos == len(text)
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// at returns the byte at i, or 0 past the end of the text.
func at(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

// next returns the first byte from i on that is not whitespace, and its position.
func (s *scanner) next(i int) (byte, int) {
	for ; uint(i) < uint(len(s.text)); i++ {
		if c := s.text[i]; c > ' ' || !isSpace(c) {
			return c, i
		}
		s.spaced = true
	}
	return 0, i
}

// peek skips whitespace and returns the next byte, or 0 at the end of the text.
func (s *scanner) peek() (c byte) {
	c, s.pos = s.next(s.pos)
	return c
}

// atEnd skips whitespace and reports whether the text is used up.
func (s *scanner) atEnd() bool { return s.peek() == 0 && s.pos == len(s.text) }

// accept skips whitespace, and then c if it comes next.
func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// value skips one value. This is the hot loop of publishing and of polling, so
// it keeps its position in a register and its nesting in a bit set.
func (s *scanner) value() error {
	var (
		text, i  = s.text, s.pos
		depth    uint
		isObject [MaxDepth/64 + 1]uint64 // bit d describes the container at depth d
		named    bool                    // the innermost container is an object
	)
	for {
		var c byte
		if named {
			if c, i = s.next(i); c != '"' {
				return errSyntax
			}
			if c, i = s.next(skipString(text, i)); c != ':' {
				return errSyntax
			}
			i++
		}

		switch c, i = s.next(i); c {
		case '"':
			i = skipString(text, i)
		case '{', '[':
			if depth == MaxDepth {
				return errTooDeep
			}
			var first byte
			if first, i = s.next(i + 1); first == c+toCloser {
				i++
				break
			}
			depth++
			isObject[depth/64] &^= 1 << (depth % 64)
			if named = c == '{'; named {
				isObject[depth/64] |= 1 << (depth % 64)
			}
			continue
		case 't':
			i = skipWord(text, i, "true")
		case 'f':
			i = skipWord(text, i, "false")
		case 'n':
			i = skipWord(text, i, "null")
		default:
			i = skipNumber(text, i)
		}

		// A value has ended, and may have ended containers with it.
		for ; depth > 0; depth, i = depth-1, i+1 {
			named = isObject[depth/64]&(1<<(depth%64)) != 0
			if c, i = s.next(i); c == ',' {
				break
			}
			if named && c != '}' || !named && c != ']' {
				return errSyntax
			}
		}
		if depth == 0 {
			if i == invalid {
				return errSyntax
			}
			s.pos = i
			return nil
		}
		i++
	}
}

// rawValue returns the text of the next value, and leaves spaced describing it.
func (s *scanner) rawValue() ([]byte, error) {
	s.peek()
	start := s.pos
	s.spaced = false
	if err := s.value(); err != nil {
		return nil, err
	}
	return s.text[start:s.pos:s.pos], nil
}

// object calls member with each name, still quoted, to skip the value after it.
func (s *scanner) object(member func(quotedName []byte) error) error {
	if !s.accept('{') {
		return errSyntax
	}
	for first := true; !s.accept('}'); first = false {
		if !first && !s.accept(',') || s.peek() != '"' {
			return errSyntax
		}
		end := skipString(s.text, s.pos)
		if end == invalid {
			return errSyntax
		}
		name := s.text[s.pos:end]
		s.pos = end
		if !s.accept(':') {
			return errSyntax
		}
		if err := member(name); err != nil {
			return err
		}
	}
	return nil
}

// array calls element to skip each element.
func (s *scanner) array(element func() error) error {
	if !s.accept('[') {
		return errSyntax
	}
	for first := true; !s.accept(']'); first = false {
		if !first && !s.accept(',') {
			return errSyntax
		}
		if err := element(); err != nil {
			return err
		}
	}
	return nil
}

func skipWord(text []byte, i int, word string) int {
	if end := i + len(word); end <= len(text) && string(text[i:end]) == word {
		return end
	}
	return invalid
}

func skipNumber(text []byte, i int) int {
	if at(text, i) == '-' {
		i++
	}
	if at(text, i) == '0' {
		i++
	} else {
		i = skipDigits(text, i)
	}
	if at(text, i) == '.' {
		i = skipDigits(text, i+1)
	}
	if c := at(text, i); c == 'e' || c == 'E' {
		if c = at(text, i+1); c == '+' || c == '-' {
			i++
		}
		i = skipDigits(text, i+1)
	}
	return i
}

// skipDigits skips one digit or more.
func skipDigits(text []byte, i int) int {
	start := i
	for isDigit(at(text, i)) {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}

// skipString skips the string whose opening quote is at i.
func skipString(text []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for i++; ; {
		// Pass plain ASCII eight bytes at a time. Each subtraction sets the high
		// bit of a byte that is below the amount; its borrow can mislabel later
		// bytes, but only the first one counts.
		for ; i <= len(text)-8; i += 8 {
			w := binary.LittleEndian.Uint64(text[i : i+8])
			if special := (w | (w - ones*' ') | ((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones)) & highs; special != 0 {
				i += bits.TrailingZeros64(special) >> 3
				break
			}
		}
		switch c := at(text, i); {
		case c == '"':
			return i + 1
		case c < ' ':
			return invalid
		case c == '\\':
			i = skipEscape(text, i)
		case c < utf8.RuneSelf:
			i++
		default:
			_, n := utf8.DecodeRune(text[i:])
			if n == 1 {
				return invalid
			}
			i += n
		}
	}
}

// skipEscape skips the escape sequence at i. Half a surrogate pair is invalid:
// strict readers would choke on every reply that held it.
func skipEscape(text []byte, i int) int {
	switch at(text, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	}
	first, ok := unicodeEscape(text[i:])
	if !ok {
		return invalid
	}
	if i += unicodeEscapeLength; !utf16.IsSurrogate(first) {
		return i
	}
	if second, ok := unicodeEscape(text[i:]); !ok || utf16.DecodeRune(first, second) == utf8.RuneError {
		return invalid
	}
	return i + unicodeEscapeLength
}

const unicodeEscapeLength = len(`\u0000`)

func unicodeEscape(text []byte) (r rune, ok bool) {
	if len(text) < unicodeEscapeLength || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	for _, c := range text[2:unicodeEscapeLength] {
		switch lower := c | 0x20; {
		case isDigit(c):
			r = r<<4 | rune(c-'0')
		case 'a' <= lower && lower <= 'f':
			r = r<<4 | rune(lower-'a'+10)
		default:
			return 0, false
		}
	}
	return r, true
}

// appendCompact appends a valid value without the whitespace between its tokens.
func appendCompact(dst, value []byte) []byte {
	for s := (scanner{text: value}); !s.atEnd(); {
		if start := s.pos; value[start] == '"' {
			s.pos = skipString(value, start)
			dst = append(dst, value[start:s.pos]...)
		} else {
			dst = append(dst, value[start])
			s.pos++
		}
	}
	return dst
}
