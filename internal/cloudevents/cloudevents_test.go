package cloudevents

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

const required = `"specversion":"1.0","id":"1","source":"/s","type":"t"`

func contentType(value string) http.Header { return http.Header{"Content-Type": {value}} }

func binaryHeader(pairs ...string) http.Header {
	header := http.Header{"Ce-Specversion": {"1.0"}, "Ce-Id": {"1"}, "Ce-Source": {"/s"}, "Ce-Type": {"t"}}
	for i := 0; i < len(pairs); i += 2 {
		header.Add(pairs[i], pairs[i+1])
	}
	return header
}

func must[T any](value T, err error) T { return expect.Value(value, err) }

// receivedBySDK returns what the CloudEvents SDK makes of an encoded event.
func receivedBySDK(t *testing.T, e *broker.Event) *event.Event {
	t.Helper()
	received, err := binding.ToEvent(t.Context(), cehttp.NewMessage(Encode("orders", e), io.NopCloser(bytes.NewReader(e.Value))))
	if err == nil {
		err = received.Validate()
	}
	if err != nil {
		t.Fatal(err)
	}
	return received
}

func TestWhatTheSDKSendsInAnyModeItReceivesUnchanged(t *testing.T) {
	sent := event.New()
	sent.SetID("payment 1")
	sent.SetSource("https://bank.example/ledger")
	sent.SetType("payment.settled")
	sent.SetSubject("accounts/7")
	sent.SetDataSchema("https://bank.example/payment.json")
	sent.SetTime(time.Date(2026, 3, 1, 9, 30, 0, 250e6, time.UTC))
	sent.SetExtension("partitionkey", "alice")
	sent.SetExtension("region", "eu")
	sent.SetDataContentType("application/json")
	sent.DataEncoded = []byte(`{"total":10.50,"account":9007199254740993}`)

	binary, structured := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRequest(http.MethodPost, "/", nil)
	must(0, cehttp.WriteRequest(binding.WithForceBinary(t.Context()), binding.ToMessage(&sent), binary))
	must(0, cehttp.WriteRequest(binding.WithForceStructured(t.Context()), binding.ToMessage(&sent), structured))
	batch := must(cehttp.NewHTTPRequestFromEvents(t.Context(), "/", []event.Event{sent}))

	for mode, request := range map[string]*http.Request{"binary": binary, "structured": structured, "batch": batch} {
		messages, err := Decode(request.Header, must(io.ReadAll(request.Body)), "orders", 1)
		if !Detect(request.Header) || err != nil || len(messages) != 1 || string(messages[0].Event.Key) != "alice" {
			t.Fatalf("%s: %+v, %v", mode, messages, err)
		}
		if got := receivedBySDK(t, &messages[0].Event); got.String() != sent.String() || !bytes.Equal(got.Data(), sent.Data()) {
			t.Errorf("%s: sent %s\nreceived %s", mode, sent, got)
		}
	}
}

func TestDataIsStoredAsItsContentTypeSays(t *testing.T) {
	for members, want := range map[string][]byte{
		`,"data": { "a": 1.10, "a": "\u00e9", "b": 1e400 }`: []byte(`{"a":1.10,"a":"\u00e9","b":1e400}`),
		`,"data":"hi"`: []byte(`"hi"`),
		`,"data":"hi","datacontenttype":"Application/X+JSON; v=1"`: []byte(`"hi"`),
		`,"data":"<a b=\"c\"/>","datacontenttype":"text/xml"`:      []byte(`<a b="c"/>`),
		`,"data":"","datacontenttype":"text/plain"`:                {},
		`,"data_base64":"AP8=","data":null`:                        {0, 0xff},
		`,"data_base64":""`:                                        {},
		`,"data":null,"subject":null`:                              nil,
		`,"retries":3,"urgent":true`:                               nil,
	} {
		messages, err := Decode(contentType(structuredType+"; charset=UTF-8"), []byte("{"+required+members+"}"), "orders", 1)
		if err != nil || !reflect.DeepEqual(messages[0].Event.Value, want) {
			t.Errorf("%s: %+v, %v", members, messages, err)
		}
	}
}

func TestMistakesNameTheEventAndTheAttribute(t *testing.T) {
	one, many := contentType(structuredType), contentType(batchType)
	valid := "{" + required + "}"
	with := func(members string) string { return "{" + required + "," + members + "}" }
	for _, c := range []struct {
		header     http.Header
		body, want string
	}{
		{many, "[" + valid + `,{"specversion":"1.0","id":"2","type":"t"}]`, `event 1: attribute "source" is missing`},
		{many, "[" + valid + ",\n{,", "event 1: line 2, column 2"},
		{many, "[" + valid, "ends before it is complete"},
		{many, "[" + valid + "," + valid + "," + valid + "]", "more than 2 events"},
		{many, valid, "a batch is a JSON array"},
		{one, "", "a CloudEvent is a JSON object"},
		{one, valid + valid, "more follows"},
		{one, `{"specversion":"0.3"}`, `attribute "specversion": it is "0.3"`},
		{one, `{"id":7}`, `attribute "id" must be a string`},
		{one, with(`"id":"2"`), `"id" appears twice`},
		{one, with(`"time":"noon"`), `attribute "time": "noon" is not a time`},
		{one, with(`"myField":"x"`), `attribute "myField": a CloudEvents attribute is named with a to z`},
		{one, with(`"rate":0.5`), `attribute "rate" must be a string, an integer or a boolean`},
		{one, with(`"data":1,"data_base64":""`), "keep one"},
		{one, with(`"data_base64":7`), "standard base64"},
		{one, with(`"data":` + strings.Repeat("[", 1001) + strings.Repeat("]", 1001)), "nested more than 1000"},
		{contentType("application/cloudevents+avro"), "", "does not read the CloudEvents format"},
		{http.Header{"Ce-Id": {"1"}}, "", `attribute "specversion" is missing`},
		{binaryHeader("ce-id", "2"), "", `attribute "id" is given 2 times`},
		{binaryHeader("ce-subject", "%C0%A0"), "", `attribute "subject": it is not UTF-8`},
		{binaryHeader("ce-datacontenttype", "text/plain"), "", "remove ce-datacontenttype"},
	} {
		if _, err := Decode(c.header, []byte(c.body), "orders", 2); broker.CodeOf(err) == "" || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80s:\ngot  %v\nwant %s", c.body, err, c.want)
		}
	}
}

func TestHeaderValuesAreDecodedWhetherOrNotTheSenderEncodes(t *testing.T) {
	for value, want := range map[string]string{
		"Euro%20%e2%82%AC": "Euro €", "100% a+b 5%": "100% a+b 5%", "%2541": "%41", "%4": "%4",
		`"a \"b\" %41"`: `a "b" A`, `"a" and "b"`: `"a" and "b"`, `"`: `"`,
	} {
		if got := unescape(value); got != want {
			t.Errorf("%s gives %q; want %q", value, got, want)
		}
	}
}

func TestAnyEventEncodesAsAValidCloudEvent(t *testing.T) {
	stored := func(name, value string) []broker.Header { return []broker.Header{{Name: name, Value: []byte(value)}} }
	for _, c := range []struct {
		event       broker.Event
		contentType string
	}{
		{broker.Event{Value: []byte(`{"a":1}`)}, "application/json"},
		{broker.Event{Value: []byte("hello"), Headers: stored("content-type", "text/plain\r\nHost: x")}, "text/plain; charset=utf-8"},
		{broker.Event{Value: []byte{0xff}, Key: []byte{0xff}, Headers: stored("ce_Not-A-Name", "x")}, "application/octet-stream"},
		{broker.Event{Value: []byte(`{}`), Headers: stored("content-type", structuredType)}, "application/json"},
		{broker.Event{Headers: stored("ce_source", "")}, ""},
	} {
		c.event.ID = "1"
		got := receivedBySDK(t, &c.event)
		if got.Source() != "/topics/orders" || got.Type() != defaultType || got.DataContentType() != c.contentType || len(got.Extensions()) > 0 {
			t.Errorf("%+v gives %s", c.event, got)
		}
	}
}

func FuzzAnyTextSurvivesAHeader(f *testing.F) {
	for _, seed := range []string{" Zoë \"😀\" ", "a\r\nHost: x", "%41", `"quoted"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value := Escape(text)
		if unescape(strings.TrimSpace(value)) != text || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r >= utf8.RuneSelf }) {
			t.Fatalf("%q is sent as %q", text, value)
		}
	})
}
