package pgjson

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendString appends text as a JSON string. Bytes that are not UTF-8 become
// U+FFFD.
func AppendString(dst, text []byte) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // Its only error reports that replacement.
	return dst
}

// unquote returns the content of a valid JSON string.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	content, _ := jsontext.AppendUnquote(nil, quoted) // A lone surrogate becomes U+FFFD.
	return content
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// cutDigits returns what follows the digits that text begins with, and whether
// there were any.
func cutDigits(text []byte) (rest []byte, found bool) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[n:], n > 0
}

// isNumber reports whether text is a JSON number, as is every integer and float
// but NaN and the infinities.
func isNumber(text []byte) bool {
	if len(text) > 0 && text[0] == '-' {
		text = text[1:]
	}
	if len(text) > 1 && text[0] == '0' && isDigit(text[1]) {
		return false
	}
	text, ok := cutDigits(text)
	if ok && len(text) > 0 && text[0] == '.' {
		text, ok = cutDigits(text[1:])
	}
	if ok && len(text) > 1 && text[0] == 'e' && (text[1] == '+' || text[1] == '-') {
		text, ok = cutDigits(text[2:])
	}
	return ok && len(text) == 0
}

// appendMoney turns -$1,234.50 into "-1234.50".
func appendMoney(dst, text []byte) ([]byte, bool) {
	dst = append(dst, '"')
	text, negative := bytes.CutPrefix(text, []byte("-"))
	if negative {
		dst = append(dst, '-')
	}
	text, ok := bytes.CutPrefix(text, []byte("$"))
	if !ok {
		return nil, false
	}
	for _, c := range text {
		switch {
		case isDigit(c) || c == '.':
			dst = append(dst, c)
		case c != ',':
			return nil, false
		}
	}
	return append(dst, '"'), true
}

// appendCompact embeds a document without the white space between its tokens.
// Numbers, escapes and repeated names stay as they were written. Postgres allows
// deeper nesting than Go's parsers do; such a document is not embedded.
func appendCompact(dst, text []byte) ([]byte, bool) {
	if !utf8.Valid(text) {
		return nil, false
	}
	out := bytes.NewBuffer(dst)
	err := json.Compact(out, text)
	return out.Bytes(), err == nil
}

// appendBase64 turns \x00ff into "AP8=".
func appendBase64(dst, text []byte) ([]byte, bool) {
	text, ok := bytes.CutPrefix(text, []byte(`\x`))
	if !ok {
		return nil, false
	}
	dst = slices.Grow(dst, base64.StdEncoding.EncodedLen(len(text)/2)+len(`""`))
	dst = append(dst, '"')
	var raw [3 * 64]byte // A multiple of three, so that only the last piece is padded.
	for piece := range slices.Chunk(text, 2*len(raw)) {
		n, err := hex.Decode(raw[:], piece)
		if err != nil {
			return nil, false
		}
		dst = base64.StdEncoding.AppendEncode(dst, raw[:n])
	}
	return append(dst, '"'), true
}

// appendInstant turns 2025-06-01 12:00:00.5+00 into "2025-06-01T12:00:00.5Z".
// The infinities, and years before 1 or after 9999, have another shape.
func appendInstant(dst, text []byte) ([]byte, bool) {
	const shape, date = "0000-00-00 00:00:00", len("0000-00-00")
	text, ok := bytes.CutSuffix(text, []byte("+00"))
	if !ok || len(text) < len(shape) {
		return nil, false
	}
	for i, c := range text[:len(shape)] {
		if c != shape[i] && (shape[i] != '0' || !isDigit(c)) {
			return nil, false
		}
	}
	if fraction := text[len(shape):]; len(fraction) > 0 {
		if rest, found := cutDigits(fraction[1:]); fraction[0] != '.' || !found || len(rest) > 0 {
			return nil, false
		}
	}
	dst = append(append(dst, '"'), text[:date]...)
	dst = append(append(dst, 'T'), text[date+1:]...)
	return append(dst, 'Z', '"'), true
}
