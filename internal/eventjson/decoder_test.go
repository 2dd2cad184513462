package eventjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
)

func decode(body string) ([]broker.Message, error) {
	d := Decoder{MaxEvents: 100}
	return d.Events([]byte(body), "orders")
}

func TestFieldsAreRead(t *testing.T) {
	one, empty := []byte("1"), []byte{}
	at := time.Date(2026, 3, 1, 9, 30, 0, 250e6, time.UTC)
	for body, want := range map[string]broker.Event{
		`{"value":null}`:   {},
		`{"value":"null"}`: {Value: []byte(`"null"`)},
		`{"text":"null"}`:  {Value: []byte("null")},
		`{"text":""}`:      {Value: empty},
		`{"base64":""}`:    {Value: empty},

		`{"text":"a\n\u00e9"}`:  {Value: []byte("a\né")},
		`{"base64":"+/8="}`:     {Value: []byte{0xfb, 0xff}},
		`{"base64":"-_8"}`:      {Value: []byte{0xfb, 0xff}},
		`{"base64":"+/\n8=\n"}`: {Value: []byte{0xfb, 0xff}},
		`{"v\u0061lue":1}`:      {Value: one},

		`{"value": { "a b" : [ 10.0, 1E+2, "\u00e9\/" ], "a b": 9007199254740993 } }`: {Value: []byte(`{"a b":[10.0,1E+2,"\u00e9\/"],"a b":9007199254740993}`)},

		`{"value":1,"key":""}`:               {Value: one, Key: empty},
		`{"value":1,"key":9007199254740993}`: {Value: one, Key: []byte("9007199254740993")},
		`{"value":1,"key_base64":"/w=="}`:    {Value: one, Key: []byte{0xff}},
		`{"value":1,"id":7,"type":"paid"}`:   {Value: one, ID: "7", Type: "paid"},

		`{"value":1,"text":null,"key":null,"id":null,"time":null,"headers":null,"partition":null}`: {Value: one},

		`{"value":1,"time":1772357400250}`:                    {Value: one, Time: at},
		`{"value":1,"time":"2026-03-01T10:30:00.2509+01:00"}`: {Value: one, Time: at},
		`{"value":1,"time":"2026-03-01 09:30:00.25z"}`:        {Value: one, Time: at},

		`{"value":1,"headers":{"a":"1","b":[null,"",{"base64":"/w=="}],"c":[]}}`: {Value: one, Headers: []broker.Header{
			{Name: "a", Value: one}, {Name: "b"}, {Name: "b", Value: empty}, {Name: "b", Value: []byte{0xff}},
		}},
	} {
		got, err := decode(body)
		want.JSON = want.Value != nil && strings.Contains(body, `lue":`) && !strings.Contains(body, `lue":null`)
		if want := []broker.Message{{Topic: "orders", Partition: broker.AnyPartition, Event: want}}; err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s\n got %+v, %v\nwant %+v", body, got, err, want)
		}
	}
}

func TestErrorsNameEventFieldAndLine(t *testing.T) {
	const good = `{"value":0}` + "\n"
	for body, want := range map[string]string{
		"\r\n":                                "the body is empty",
		good + `{"value":1,"kye":"a"}`:        `event 1, line 2: unknown field "kye"; did you mean "key"?`,
		good + `{"value":1,"":1}`:             `event 1, line 2: unknown field ""; the known ones are value, key,`,
		good + `{"value":1,"topic":"a"}`:      "POST /v1/commit",
		good + "{\"key\":null,\n\"key\":2}":   `event 1, line 3: field "key" appears twice`,
		good + `{"value":1,"text":"1"}`:       "more than one of",
		`{"value":1,"key":1,"key_base64":""}`: `both "key" and "key_base64"`,
		`{"value":1,"key":{}}`:                `field "key": it must be a string or a number, not an object`,
		`{"text":5}`:                          `field "text": it must be a string, not a number`,
		`{"base64":"a*"}`:                     `field "base64": illegal base64 data at input byte 1`,
		`{"value":1,"id":""}`:                 `field "id": it is empty`,
		`{"value":1,"partition":-1}`:          `field "partition": -1 is not a partition`,
		`{"value":1,"partition":4294967296}`:  "is not a partition",
		`{"value":1,"time":"2026-03-01"}`:     "is not a time",
		`{"value":1,"time":1772357400.25}`:    "is not a time",
		`{"value":1,"time":1772357400250000}`: "outside the years",

		`{"value":1,"headers":[]}`:                                      "must be an object",
		`{"value":1,"headers":{"a":1}}`:                                 `header "a": a header's value is`,
		`{"value":1,"headers":{"a":[[]]}}`:                              `header "a": a header's value is`,
		`{"value":1,"headers":{"a":{}}}`:                                `header "a": a header's value is`,
		`{"value":1,"headers":{"a":"","a":""}}`:                         `header "a" appears twice`,
		`{"value":1,"headers":{"a":[` + repeat(`""`, 1001, ",") + `]}}`: "too many",

		good + `{"value":{"a":tru}}`:            `event 1, line 2, column 18 (at "/value/a"): malformed JSON: invalid character '}'`,
		good + `{"value":{"a":`:                 "the JSON ends before it is complete",
		"[" + good + ",]":                       "event 1, line 2, column 2",
		good + "{\"text\":\"\xff\"}":            "invalid UTF-8",
		good + `{"value":"\ud83d"}`:             "surrogate",
		good + "\x00":                           "event 1, line 2, column 1: malformed JSON",
		good + `{"value":` + nested(1001) + `}`: `event 1, line 2: field "value": JSON is nested more than 1000 levels deep`,
	} {
		_, err := decode(body)
		if broker.CodeOf(err) != broker.CodeInvalidEvent || !strings.Contains(err.Error(), want) || errors.Is(err, ErrBareObject) {
			t.Errorf("%.80q\n got %v\nwant %s", body, err, want)
		}
	}
}

func repeat(s string, n int, separator string) string {
	return strings.Join(slices.Repeat([]string{s}, n), separator)
}

func TestBareJSONIsRecognised(t *testing.T) {
	for _, body := range []string{`{}`, `{"total":5}`, `{"vaule":5}`, `{"id":[],"time":"noon"}`, `5`, `"a"`, `[1,2]`, `[[]]`} {
		if _, err := decode(body); !errors.Is(err, ErrBareObject) {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestEventsAreCounted(t *testing.T) {
	if _, err := decode(repeat(`{"value":1}`, 100, "")); err != nil {
		t.Error(err)
	}
	if _, err := decode(repeat(`{"value":1}`, 101, "")); broker.CodeOf(err) != broker.CodeTooLarge {
		t.Errorf("one event too many: %v", err)
	}
}

func TestCommitBodyHasTopicsAndAnAck(t *testing.T) {
	d := Decoder{MaxEvents: 100}
	messages, ack, err := d.Commit([]byte(`{"ack": {"group": "g"}, "events": [{"topic":"a","value":1},{"topic":"b","value":2}]}`))
	if err != nil || string(ack) != `{"group": "g"}` || len(messages) != 2 || messages[0].Topic != "a" || messages[1].Topic != "b" {
		t.Fatalf("got %+v, %s, %v", messages, ack, err)
	}
	for body, want := range map[string]string{
		`[]`:                                   "must be an object",
		`{"event":[]}`:                         `did you mean "events"?`,
		`{"events":{}}`:                        "must be an array",
		`{"ack":null,"ack":{}}`:                "appears twice",
		`{"events":[]} {}`:                     "goes on after",
		`{"events":[{"value":1}]}`:             `event 0, line 1: it has no "topic"`,
		`{"events":[{"value":1,"topic":"/"}]}`: `event 0, line 1: field "topic"`,
	} {
		if _, _, err := d.Commit([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", body, err, want)
		}
	}
}

// FuzzDecoder checks that a refusal has a code and a cause, that the body is
// left alone, and that what is accepted is JSON and survives being written out.
func FuzzDecoder(f *testing.F) {
	f.Add([]byte(`{"id":"a","key":5,"type":"t","time":1,"partition":1,"value": {"a": [1.0, "\n"]}}`))
	f.Add([]byte("[{\"text\":\"\\u00e9\",\"key_base64\":\"/w\"}]\r\n\ufeff{\"base64\":\"AA==\"}"))
	f.Add([]byte(`{"value":null,"headers":{"a":["b",null,{"base64":"/w=="}],"c":""}}`))
	f.Add([]byte(`{"events":[{"topic":"a","value":1}],"ack":{"group":"g"}}`))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	d := Decoder{MaxEvents: 100}
	f.Fuzz(func(t *testing.T, file []byte) {
		body, err := ToUTF8(file)
		if err != nil {
			return
		}
		original := bytes.Clone(body)
		_, _, commitErr := d.Commit(body)
		messages, err := d.Events(body, "orders")
		for _, err := range []error{commitErr, err} {
			if err != nil && (broker.CodeOf(err) == "" || errors.Is(err, errSyntax)) {
				t.Fatalf("%q: unexplained: %v", body, err)
			}
		}
		if !bytes.Equal(body, original) {
			t.Fatalf("%q became %q", original, body)
		}
		if err != nil {
			return
		}
		values := jsontext.NewDecoder(bytes.NewBuffer(bytes.ReplaceAll(body, []byte(byteOrderMark), nil)), jsontext.AllowDuplicateNames(true))
		for err == nil {
			_, err = values.ReadValue()
		}
		if !errors.Is(err, io.EOF) {
			t.Fatalf("%q was accepted: %v", body, err)
		}
		for _, m := range messages {
			checkRoundTrip(t, m.Event)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	const events = 100
	var body []byte
	for i := range events {
		body = fmt.Appendf(body, `{"key":"customer-%d","value":%s}`+"\n", i, order)
	}
	d := Decoder{MaxEvents: events}
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := d.Events(body, "orders"); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*events), "ns/event")
}
