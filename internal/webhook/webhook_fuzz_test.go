package webhook

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

func FuzzOnlyTheRightSignaturePasses(f *testing.F) {
	const secret, timestamp = "whsec_c2VjcmV0", "1700000000"
	now := time.Unix(1_700_000_000, 0)
	signature := func(text string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(text))
		return hex.EncodeToString(mac.Sum(nil))
	}
	f.Add("t="+timestamp+",v0=00,v1="+signature(timestamp+".{}"), "{}")
	f.Add("sha256="+signature("{}"), "{}")
	f.Fuzz(func(t *testing.T, header, body string) {
		passes := func(scheme Scheme, header string) bool {
			return senders[scheme].verify(secret, http.Header{"Stripe-Signature": {header}, "X-Hub-Signature-256": {header}}, []byte(body), now) == nil
		}
		stripe, github := signature(timestamp+"."+body), signature(body)
		if passes(Stripe, header) && !strings.Contains(strings.ToLower(header), stripe) || passes(GitHub, header) && !strings.EqualFold(header, "sha256="+github) {
			t.Fatalf("%q passed for %q", header, body)
		}
		if !passes(Stripe, header+",t="+timestamp+",v1="+stripe) || !passes(GitHub, "sha256="+github) {
			t.Fatalf("the right signature of %q failed after %q", body, header)
		}
	})
}

func FuzzPointersAgreeWithDecoding(f *testing.F) {
	f.Add("/data/a~1b/1", []byte(`{"x": [{}], "data": {"a/b": ["no", 1.50]}}`))
	f.Fuzz(func(t *testing.T, pointer string, body []byte) {
		source := Source(pointer)
		if !source.isPointer() || source.validate("id_from") != nil {
			return
		}
		got := source.find(nil, body)
		if !jsontext.Value(body).IsValid() { // which also rules out repeated names
			return
		}
		at := json.RawMessage(bytes.TrimSpace(body))
		for step := range jsontext.Pointer(pointer).Tokens() {
			var object map[string]json.RawMessage
			var array []json.RawMessage
			_, _ = json.Unmarshal(at, &object), json.Unmarshal(at, &array) // it is at most one of them
			at = object[step]
			for i, element := range array {
				if index, _ := json.Marshal(i); string(index) == step {
					at = element
				}
			}
		}
		var want string
		if json.Unmarshal(at, &want) != nil && jsontext.Value(at).Kind() == '0' {
			want = string(at)
		}
		if got != want {
			t.Fatalf("%q in %q is %q, want %q", pointer, body, got, want)
		}
	})
}
