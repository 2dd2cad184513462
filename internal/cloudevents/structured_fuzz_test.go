package cloudevents

import (
	"bytes"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/eventjson"
)

func FuzzAStructuredEventSurvivesBinaryMode(f *testing.F) {
	const event = `{"specversion": "1.0", "id": "1", "source": "/s", "type": "t", "time": "2026-03-01T09:30:00Z", "partitionkey": "é", "n": 5, `
	f.Add([]byte(event+`"data": {"a": 1}}`), false)
	f.Add([]byte("["+event+`"datacontenttype": "text/plain", "data_base64": "AA=="}]`), true)
	f.Fuzz(func(t *testing.T, body []byte, batch bool) {
		header := http.Header{"Content-Type": {structuredType}}
		if batch {
			header.Set("Content-Type", batchType)
		}
		messages, err := Decode(header, body, "t", 10)
		if err != nil {
			if broker.CodeOf(err) == "" {
				t.Fatalf("%q: unexplained: %v", body, err)
			}
			return
		}
		if text, _ := eventjson.ToUTF8(body); !json.Valid(text) {
			t.Fatalf("%q is not JSON", body)
		}
		for _, m := range messages {
			e := m.Event
			if e.Time.IsZero() { // the router would fill it in
				continue
			}
			again, err := Decode(Encode("t", &e), e.Value, "t", 1)
			if err != nil {
				t.Fatalf("%q: %v", body, err)
			}
			if got := again[0].Event; got.ID != e.ID || got.Type != e.Type || !got.Time.Equal(e.Time) || !bytes.Equal(got.Key, e.Key) || !bytes.Equal(got.Value, e.Value) {
				t.Fatalf("%q is %+v, and then %+v", body, e, got)
			}
		}
	})
}
