package rawjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"
)

func FuzzEditingAnObjectAgreesWithAMap(f *testing.F) {
	f.Add([]byte(` {"a": 1.50, "b": {"c": [1]}, "a": "\u00e9", "\u006aoins": null} `), "joins")
	f.Fuzz(func(t *testing.T, text []byte, name string) {
		if !utf8.Valid(text) || !utf8.ValidString(name) {
			return
		}
		var want, got map[string]json.RawMessage
		isObject := json.Unmarshal(text, &want) == nil && want != nil
		o := new(Parser).Object(text)
		if (o != nil) != isObject {
			t.Fatalf("%q: being an object should be %v", text, isObject)
		}
		if o == nil {
			return
		}
		if !bytes.Equal(o.Get(name), want[name]) {
			t.Fatalf("%q has %q at %q", text, o.Get(name), name)
		}
		want[name] = []byte("[7]")
		edited := o.With(name, want[name]).Encode()
		if err := json.Unmarshal(edited, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q with %q became %q: %v", text, name, edited, err)
		}
	})
}
