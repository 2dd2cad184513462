package push

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

var secret = "whsec_" + base64.StdEncoding.EncodeToString([]byte("only a test"))

func TestTheSDKReceivesAndTheLibraryVerifiesEveryAttempt(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	target := f.target()
	f.put(func(s *groups.Settings) { s.Push = groups.Push{URL: target.url, Secret: secret} })
	sent := broker.Event{
		ID: "payment-1", Type: "paid", Key: []byte("alice"), Time: time.UnixMilli(1_800_000_000_250), Value: []byte(`{"total":10.50}`),
		Headers: []broker.Header{{Name: "ce_subject", Value: []byte("accounts/7")}},
	}
	f.publish(sent)
	verifier, err := standardwebhooks.NewWebhook(secret)
	f.check(err)

	ids := make(map[string]bool)
	for i, status := range []int{http.StatusInternalServerError, http.StatusNoContent} {
		c := target.expect(sent.ID, i+1)
		f.check(verifier.Verify(c.body, c.header))
		e, err := binding.ToEvent(t.Context(), cehttp.NewMessage(c.header, io.NopCloser(bytes.NewReader(c.body))))
		f.check(err)
		f.check(e.Validate())
		if e.Type() != "paid" || e.Source() != "/topics/orders" || e.Subject() != "accounts/7" || !e.Time().Equal(sent.Time) ||
			e.Extensions()["partitionkey"] != "alice" || e.DataContentType() != "application/json" || !bytes.Equal(e.Data(), sent.Value) {
			t.Errorf("received %s", e)
		}
		ids[c.header.Get("webhook-id")] = true
		c.answer(status)
	}
	if f.awaitCaughtUp(); len(ids) != 1 {
		t.Errorf("the attempts had the ids %v", ids)
	}
}

func TestAProducersHeadersArriveButCannotSteerTheRequest(t *testing.T) {
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	f := newFixture(t, Options{Allow: loopback})
	target := f.target()
	f.pushTo(target.url)
	f.publish(broker.Event{ID: "1", Key: []byte{0xff}, Headers: []broker.Header{
		{Name: "traceparent", Value: []byte(trace)},
		{Name: "Authorization", Value: []byte("x")},
		{Name: "note", Value: []byte("Zoë\r\n")},
		{Name: "not a name", Value: []byte("x")},
		{Name: "null"},
	}})
	c := target.next()
	for name, want := range map[string]string{
		"traceparent": trace, "Authorization": "", "Weir-Header-Authorization": "x", "Weir-Header-Note": "Zo%C3%AB%0D%0A",
		"Weir-Key-Base64": "/w==", "Weir-Tombstone": "true", "Content-Type": "", "webhook-signature": "",
		"Weir-Group": group, "Weir-Topic": topic, "Weir-Offset": "0",
	} {
		if got := c.header.Get(name); got != want {
			t.Errorf("%s is %q; want %q", name, got, want)
		}
	}
}

func TestEventsThatShareAnIDDoNotShareAWebhookID(t *testing.T) {
	if messageID(&groups.Event{Topic: "orders"}) == messageID(&groups.Event{Topic: "refunds"}) {
		t.Fatal("a target would drop one as a repeat")
	}
}

func TestCheckRefusesWhatCouldNotDeliverAndRepeatsNoSecret(t *testing.T) {
	f := newFixture(t, Options{Allow: loopback})
	f.check(f.service.Check(t.Context(), groups.Push{URL: "https://user:sesame@127.0.0.1/hook", Secret: secret}))
	for _, c := range []struct {
		setting groups.Push
		want    string
	}{
		{groups.Push{URL: "127.0.0.1/sesame"}, "not an HTTP URL"},
		{groups.Push{URL: "ftp://127.0.0.1/sesame"}, "not an HTTP URL"},
		{groups.Push{URL: "http://user:sesame%@127.0.0.1"}, "not an HTTP URL"},
		{groups.Push{URL: "http://127.0.0.1:70000"}, "not an HTTP URL"},
		{groups.Push{URL: "http://127.0.0.1", Secret: "sesame!"}, "openssl rand"},
		{groups.Push{URL: "http://127.0.0.1", Concurrency: maxConcurrency + 1}, "from 1 to 1000"},
		{groups.Push{URL: "http://user:sesame@127.0.0.2"}, "--push-allow 127.0.0.2/32"},
		{groups.Push{URL: "http://[::1]"}, "--push-allow ::1/128"},
	} {
		err := f.service.Check(t.Context(), c.setting)
		if broker.CodeOf(err) != broker.CodeInvalidConfig || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s:\ngot  %v\nwant %s", c.setting.URL, err, c.want)
		}
	}
}
