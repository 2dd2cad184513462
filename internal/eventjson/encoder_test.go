package eventjson

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
)

func TestRecordIsWrittenWithEveryField(t *testing.T) {
	at := time.Date(2026, 3, 1, 10, 30, 0, 250e6, time.FixedZone("", 3600))
	r := broker.Record{Offset: 7, Received: at.Add(750 * time.Millisecond), Event: broker.Event{
		ID: `a"b`, Type: "paid", Time: at, Key: []byte{0xff}, Value: []byte(`{"total":10.50}`),
		Headers: []broker.Header{{Name: "a", Value: []byte("1")}, {Name: "b", Value: []byte{0xff}}, {Name: "a"}},
	}}
	const want = `{"topic":"orders","partition":2,"offset":7,"id":"a\"b","key_base64":"/w==","type":"paid",` +
		`"time":"2026-03-01T09:30:00.250Z","received":"2026-03-01T09:30:01.000Z","attempt":3,` +
		`"headers":{"a":["1",null],"b":{"base64":"/w=="}},"value":{"total":10.50}}`
	var e Encoder
	for range 2 { // the second time from the cache
		if got := string(e.Append(nil, "orders", 2, &r, 3)); got != want {
			t.Fatalf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestPayloadUsesTheFirstEncodingThatIsExact(t *testing.T) {
	for _, c := range []struct {
		stored   []byte
		encoding Encoding
		want     string
	}{
		{nil, EncodingBase64, `"value":null`},
		{[]byte{}, EncodingValue, `"text":""`},
		{[]byte(`null`), EncodingValue, `"text":"null"`},
		{[]byte(`{"a": 1}`), EncodingValue, `"value":{"a": 1}`},
		{[]byte("{}\n"), EncodingValue, `"text":"{}\n"`},
		{[]byte(` 1`), EncodingValue, `"text":" 1"`},
		{[]byte(`1,"attempt":9`), EncodingValue, `"text":"1,\"attempt\":9"`},
		{[]byte(`"\ud83d"`), EncodingValue, `"text":"\"\\ud83d\""`},
		{[]byte("\"\xff\""), EncodingValue, `"base64":"Iv8i"`},
		{[]byte(`1`), EncodingText, `"text":"1"`},
		{[]byte{0xff}, EncodingText, `"base64":"/w=="`},
		{[]byte(`1`), EncodingBase64, `"base64":"MQ=="`},
	} {
		e := Encoder{Encoding: c.encoding}
		if got := string(e.appendPayload(nil, c.stored, false)); got != ","+c.want {
			t.Errorf("%q in encoding %d: got %s, want %s", c.stored, c.encoding, got[1:], c.want)
		}
	}
}

// checkRoundTrip reads each encoding of an event with an independent parser.
func checkRoundTrip(t *testing.T, event broker.Event) {
	t.Helper()
	for encoding := range EncodingBase64 + 1 {
		e := Encoder{Encoding: encoding}
		written := e.Append(nil, "orders", 0, &broker.Record{Event: event}, 0)
		var read struct {
			Key       *string        `json:"key"`
			KeyBase64 []byte         `json:"key_base64"`
			Value     jsontext.Value `json:"value"`
			Text      *string        `json:"text"`
			Base64    []byte         `json:"base64"`
		}
		if err := json.Unmarshal(written, &read, jsontext.AllowDuplicateNames(true)); err != nil {
			t.Fatalf("%s: %v", written, err)
		}
		key, value := read.KeyBase64, read.Base64
		if read.Key != nil {
			key = []byte(*read.Key)
		}
		if read.Text != nil {
			value = []byte(*read.Text)
		} else if read.Value != nil && !isNull(read.Value) {
			value = read.Value
		}
		if !reflect.DeepEqual(key, event.Key) || !reflect.DeepEqual(value, event.Value) {
			t.Fatalf("key %q and value %q were written as %s", event.Key, event.Value, written)
		}
	}
}

func FuzzEncoder(f *testing.F) {
	for _, seed := range []string{"", "null", order, " {} ", "\xff", "\u2028\x00", strings.Repeat("[", 2000)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text := string(data)
		checkRoundTrip(t, broker.Event{ID: text, Type: text, Key: data, Value: data, Headers: []broker.Header{{Name: text, Value: data}}})
	})
}

func BenchmarkEncode(b *testing.B) {
	now := time.Now()
	r := broker.Record{Offset: 1234567, Received: now, Event: broker.Event{
		ID: "0190b6a2-7c1e-7d3a-9f10-5b2c8e4a6d01", Time: now, Key: []byte("customer-42"), Value: []byte(order),
	}}
	var e Encoder
	var dst []byte
	b.ReportAllocs()
	for b.Loop() {
		dst = e.Append(dst[:0], "orders", 3, &r, 1)
	}
}
