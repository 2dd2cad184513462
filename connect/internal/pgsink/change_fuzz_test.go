package pgsink

import (
	"encoding/json"
	"testing"
)

func FuzzOnlyJSONObjectsBecomeRows(f *testing.F) {
	f.Add([]byte(` {"t": "a\n", "b": "AP8=", "a": [[1, null], ["\""]], "j": [{}], "other": 1} `))
	f.Add([]byte(`{"t": 1}{}`))
	f.Add([]byte(`{"t"`))
	shape := &table{
		columns: []column{{}, {form: form{bytes: true}}, {form: form{array: true, delimiter: ','}}, {form: form{array: true, json: true, delimiter: ','}}},
		byName:  map[string]int{"t": 0, "b": 1, "a": 2, "j": 3},
	}
	f.Fuzz(func(t *testing.T, object []byte) {
		r, before := reader{table: shape, ignore: func([]byte) {}}, string(object)
		var members map[string]json.RawMessage
		fields, err := r.fields(object)
		if string(object) != before || err == nil && json.Unmarshal(object, &members) != nil {
			t.Fatalf("%q was changed, or wrongly accepted", before)
		}
		for name, i := range shape.byName {
			if value, given := members[name]; err == nil && (fields[i].given != given || given && (fields[i].text == nil) != (string(value) == "null")) {
				t.Fatalf("%q gave %+v for %s", before, fields[i], name)
			}
		}
	})
}
