package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

const body = `{"data": {"id": "inner", "items": [{"n": 1}, {"n": 10.50}], "a/b": "x\u00e9"}, "id": "evt_1", "type": "paid"}`

var (
	now    = time.Unix(1_800_000_000, 0)
	key    = "only a test"
	secret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(key))
)

func mac(key, text string) []byte {
	h := hmac.New(sha256.New, []byte(key))
	h.Write([]byte(text))
	return h.Sum(nil)
}

func headers(pairs ...string) http.Header {
	header := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		header.Add(pairs[i], pairs[i+1])
	}
	return header
}

// stripe fills a format with a timestamp and its signature.
func stripe(format string, age time.Duration) http.Header {
	at := now.Add(-age).Unix()
	return headers("Stripe-Signature", fmt.Sprintf(format, at, mac(secret, fmt.Sprintf("%d.%s", at, body))))
}

func standard(format string, age time.Duration) http.Header {
	at := strconv.FormatInt(now.Add(-age).Unix(), 10)
	signature := base64.StdEncoding.EncodeToString(mac(key, "msg_1."+at+"."+body))
	return headers("webhook-id", "msg_1", "webhook-timestamp", at, "webhook-signature", fmt.Sprintf(format, signature))
}

func github(format string) http.Header {
	return headers("X-Hub-Signature-256", fmt.Sprintf(format, mac(secret, body)), "X-GitHub-Delivery", "d-1", "X-GitHub-Event", "push")
}

func TestSignedRequestsAreReceivedUnlessTheirBodyChanges(t *testing.T) {
	for _, c := range []struct {
		scheme        Scheme
		header        http.Header
		id, eventType string
	}{
		{Stripe, stripe("t=%d,v1=%x", 0), "evt_1", "paid"},
		{Stripe, stripe("t=%d,v1=00,v1=zz,v1=%x,v0=00", tolerance), "evt_1", "paid"},
		{GitHub, github("sha256=%x"), "d-1", "push"},
		{Standard, standard("v1,%s", 0), "msg_1", "paid"},
		{Standard, standard("v1a,AAAA v1,AAAA v1,%s", -tolerance), "msg_1", "paid"},
	} {
		s := Setting{Verify: c.scheme, Secret: secret}
		e, err := s.Receive(c.header, []byte(body), now)
		if want := (broker.Event{ID: c.id, Type: c.eventType, Value: []byte(body)}); err != nil || !reflect.DeepEqual(e, want) {
			t.Errorf("%v: %+v, %v", c.header, e, err)
		}
		if _, err := s.Receive(c.header, []byte(body+"\n"), now); broker.CodeOf(err) != CodeInvalidSignature {
			t.Errorf("%v with another body: %v", c.header, err)
		}
	}
}

func TestTheExampleInGitHubsDocumentationVerifies(t *testing.T) {
	s := Setting{Verify: GitHub, Secret: "It's a Secret to Everybody"}
	header := headers("X-Hub-Signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")
	if _, err := s.Receive(header, []byte("Hello, World!"), now); err != nil {
		t.Fatal(err)
	}
}

func TestUnsignedAndStaleRequestsAreRefused(t *testing.T) {
	const stale = tolerance + time.Second
	for _, c := range []struct {
		scheme Scheme
		header http.Header
		want   string
	}{
		{Stripe, nil, "Stripe-Signature"},
		{Stripe, stripe("t=%d,v0=%x", 0), "Stripe-Signature"},
		{Stripe, stripe("t=%d,v1=%.8x", 0), "does not match"},
		{Stripe, stripe("t=%d,v1=%x,t=1800000000", time.Hour), "does not match"},
		{Stripe, stripe("t=%d,v1=%x", stale), "more than 5 minutes"},
		{Stripe, stripe("t=%d,v1=%x", -stale), "more than 5 minutes"},
		{GitHub, github("sha1=%x"), "X-Hub-Signature-256"},
		{GitHub, github("sha256=%.0x"), "does not match"},
		{Standard, nil, "webhook-signature"},
		{Standard, standard("v2,%s", 0), "does not match"},
		{Standard, standard("v1,%s", stale), "more than 5 minutes"},
	} {
		s := Setting{Verify: c.scheme, Secret: secret}
		if _, err := s.Receive(c.header, []byte(body), now); broker.CodeOf(err) != CodeInvalidSignature || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s, %v:\ngot  %v\nwant %s", c.scheme, c.header, err, c.want)
		}
	}
}

func TestASourceIsAHeaderOrAPointer(t *testing.T) {
	for source, want := range map[Source]string{
		"x-shop": "acme", "/id": "evt_1", "/data/id": "inner", "/data/items/1/n": "10.50", "/data/a~1b": "xé",
		"x-other": "", "/data": "", "/data/items/2/n": "", "/data/items/01/n": "", "/id/0": "", "/": "",
	} {
		if got := source.find(headers("X-Shop", "acme"), []byte(body)); got != want {
			t.Errorf("%s gives %q; want %q", source, got, want)
		}
	}
	for _, broken := range []string{"", "id=1", `{"a":`, `{"a" 1}`, `[`} {
		if got := Source("/id").find(nil, []byte(broken)); got != "" {
			t.Errorf("%s gives %q", broken, got)
		}
	}
}

func TestOnlyTheNamedIDIsRequiredAndOnlyNamedHeadersAreKept(t *testing.T) {
	s := Setting{IDFrom: "X-Id", KeyFrom: "/absent", KeepHeaders: []string{"X-Tag", "X-Absent"}}
	e, err := s.Receive(headers("X-Id", "7", "x-tag", "a", "x-tag", "b", "Authorization", "Bearer test"), nil, now)
	want := broker.Event{ID: "7", Value: []byte{}, Headers: []broker.Header{{Name: "x-tag", Value: []byte("a")}, {Name: "x-tag", Value: []byte("b")}}}
	if err != nil || !reflect.DeepEqual(e, want) {
		t.Errorf("got %+v, %v", e, err)
	}
	if _, err := s.Receive(nil, nil, now); broker.CodeOf(err) != broker.CodeInvalidEvent {
		t.Errorf("with no id: %v", err)
	}
}

func TestMistakenSettingsAreRefusedWithoutRepeatingTheSecret(t *testing.T) {
	for want, s := range map[string]Setting{
		"use stripe, github or standard": {Verify: "paypal", Secret: "sesame"},
		"secret is missing":              {Verify: GitHub},
		"nothing would be checked":       {Secret: "sesame"},
		"and then base64":                {Verify: Standard, Secret: "whsec_sesame!"},
		"white space":                    {Verify: Stripe, Secret: "sesame\n"},
		"write a JSON pointer":           {IDFrom: "data/id"},
		`write "~" as "~0"`:              {KeyFrom: "/a~b"},
		"type_from names Cookie":         {TypeFrom: "Cookie"},
		"holds credentials":              {KeepHeaders: []string{"Authorization"}},
	} {
		err := s.Validate()
		if broker.CodeOf(err) != broker.CodeInvalidConfig || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}
