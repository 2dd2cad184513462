package eventjson

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// order is a typical value of 255 bytes.
const order = `{"order_id":"0190b6a2-7c1e-7d3a-9f10-5b2c8e4a6d01","customer":"alice@example.com","total":1049.50,"currency":"EUR","paid":true,"items":[{"sku":"A-1001","quantity":2},{"sku":"B-2002","quantity":1}],"note":"Please leave the parcel with the neighbour at 12"}`

func FuzzScannerAgreesWithJSONText(f *testing.F) {
	for _, seed := range []string{
		order, nested(MaxDepth + 1), ``, ` `, `null`, `nul`, `truefalse`, ` 1`, `1 `, `-`, `-0`, `01`, `1.`, `1.e1`, `1e`, `1E+9`, `1e+-1`, `-1.5e-7`,
		`""`, `"`, `"\`, `"\x"`, `"\u00e9"`, `"\u00G9"`, `"\ud83d\ude00"`, `"\ud83d"`, `"\ude00\ud83d"`, `"\ud83d\u0041"`,
		`"é😀�"`, "\"\xff\"", "\"\xed\xa0\x80\"", "\"1234567\n\"", "\"12345678\x7f\"", `"1234567\"12345678"`,
		`[]`, `[,]`, `[1,]`, `[1 2]`, `[ 1 , "a b" ]`, `{}`, `{,}`, `{"a"}`, `{"a":1,}`, `{"a":1,"a":2}`, `{1:2}`, `[}`, "{\r\n\t\"a\" : [ ] }", "[\x00]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		s := scanner{text: text}
		err := s.value()
		if errors.Is(err, errTooDeep) { // jsontext's own limit is higher, so it cannot judge
			if opened := bytes.Count(text, []byte("[")) + bytes.Count(text, []byte("{")); opened <= MaxDepth {
				t.Fatalf("%q is too deep with %d brackets", text, opened)
			}
			return
		}
		valid := err == nil && s.atEnd()
		if want := jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)); valid != want {
			t.Fatalf("%q: valid is %v; jsontext says %v", text, valid, want)
		}
		if want := valid && len(bytes.TrimSpace(text)) == len(text); isValue(text) != want {
			t.Fatalf("%q: isValue is not %v", text, want)
		}
		if !valid {
			return
		}
		want := jsontext.Value(text).Clone()
		if err := want.Compact(); err != nil {
			t.Fatal(err)
		}
		if got := appendCompact(nil, text); !bytes.Equal(got, want) || s.spaced == bytes.Equal(got, text) {
			t.Fatalf("%q (spaced: %v) compacts to %q; jsontext gives %q", text, s.spaced, got, want)
		}
	})
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestValuesNestToMaxDepthAndNoFurther(t *testing.T) {
	if !isValue([]byte(nested(MaxDepth))) || isValue([]byte(nested(MaxDepth+1))) {
		t.Fatalf("the limit is not at %d levels", MaxDepth)
	}
}

func BenchmarkValidate(b *testing.B) {
	for name, text := range map[string][]byte{
		"order":  []byte(order),
		"string": []byte(`{"data":"` + strings.Repeat("x", 244) + `"}`),
	} {
		b.Run(name+"/scanner", func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				isValue(text)
			}
		})
		b.Run(name+"/jsontext", func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true))
			}
		})
	}
}
