package eventjson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

// ToUTF8 returns the text of a JSON file without its byte order mark, converted
// if the mark is that of UTF-16. It names the files that are often taken for JSON.
func ToUTF8(file []byte) ([]byte, error) {
	begins := func(prefix string) bool { return bytes.HasPrefix(file, []byte(prefix)) }
	switch {
	case begins(byteOrderMark):
		return file[len(byteOrderMark):], nil
	case begins("\x1f\x8b"):
		return nil, errors.New(`the body is gzip data, not JSON; send it with "Content-Encoding: gzip"`)
	case begins("\x28\xb5\x2f\xfd"):
		return nil, errors.New(`the body is zstd data, not JSON; send it with "Content-Encoding: zstd"`)
	case begins("\xff\xfe\x00\x00") || len(file) >= 2 && (file[0] == 0 || file[1] == 0):
		return nil, errors.New("the body begins with zero bytes, like UTF-32 or like UTF-16 with no byte order mark; save it as UTF-8")
	case begins("\xff\xfe"):
		return fromUTF16(file[2:], binary.LittleEndian)
	case begins("\xfe\xff"):
		return fromUTF16(file[2:], binary.BigEndian)
	}
	return file, nil
}

// fromUTF16 refuses damage that the usual decoders would replace with U+FFFD.
func fromUTF16(units []byte, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(units)/2)
	for ; len(units) >= 2; units = units[2:] {
		r := rune(order.Uint16(units))
		if utf16.IsSurrogate(r) {
			if len(units) < 4 {
				break
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(units[2:]))); r == utf8.RuneError {
				break
			}
			units = units[2:]
		}
		text = utf8.AppendRune(text, r)
	}
	if len(units) > 0 {
		return nil, fmt.Errorf("line %d: the UTF-16 text has half a character; save it again, as UTF-8", Line(text, len(text)))
	}
	return text, nil
}
