package eventjson

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func FuzzTimesSurviveFormatting(f *testing.F) {
	f.Add("2026-03-01 09:30:00.2509+01:00")
	f.Add("253402300799999")
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := ParseTime(text); err == nil {
			if again, err := ParseTime(strings.Trim(string(AppendTime(nil, at)), `"`)); err != nil || !again.Equal(at) {
				t.Fatalf("%q is %v, and then %v, %v", text, at, again, err)
			}
		}
	})
}

func FuzzUTF16IsReadExactlyOrRefused(f *testing.F) {
	f.Add([]byte("\x00{\xd8\x3d\xde\x00"))
	f.Fuzz(func(t *testing.T, units []byte) {
		text, err := ToUTF8(append([]byte("\xfe\xff"), units...))
		if err != nil {
			return
		}
		if again, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(string(text)))); !utf8.Valid(text) || string(again) != string(units) {
			t.Fatalf("%x was read as %q", units, text)
		}
	})
}
