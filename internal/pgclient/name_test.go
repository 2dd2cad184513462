package pgclient

import (
	"strings"
	"testing"
)

func TestNamesAreReadAsSQLReadsThem(t *testing.T) {
	for text, want := range map[string]Name{
		`Orders`:                     {"public", "orders"},
		`bank.Ünï_$1`:                {"bank", "Ünï_$1"},
		`"Odd.Schema"."Bank ""Tx"""`: {"Odd.Schema", `Bank "Tx"`},
	} {
		for _, text := range []string{text, want.String(), want.SQL()} {
			if got, err := ParseName(text); got != want || err != nil {
				t.Errorf("%s gave %#v, %v", text, got, err)
			}
		}
	}
	for _, text := range []string{``, `a.`, `.a`, `a.b.c`, `a b`, `"a`, `""`, `"a"b`, "\"a\x00\"", strings.Repeat("a", 64)} {
		if got, err := ParseName(text); err == nil {
			t.Errorf("%q gave %#v", text, got)
		}
	}
}
