// Package webhook turns a sender's request into an event: it verifies the
// signature, and finds the id, key and type in the headers or the body.
//
// The body is stored untouched, and is not parsed before it is verified. No
// error repeats the secret or the signature that was expected.
package webhook

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/eventweir/weir/broker"
)

// CodeInvalidSignature refuses a request that its sender did not sign, or not lately.
const CodeInvalidSignature broker.Code = "invalid_signature"

// DefaultDedupWindow outlasts the three days for which Stripe retries.
const DefaultDedupWindow = 4 * 24 * time.Hour

const (
	maxKeptHeaders = 32
	maxTextBytes   = 1024
)

// credentialHeaders are never stored: they may hold a token of Weir's own.
var credentialHeaders = []string{"authorization", "proxy-authorization", "cookie"}

// Setting is how a topic receives webhooks. Its JSON form holds the secret, and
// so is for storage, not for replies.
type Setting struct {
	// Verify names the sender's way of signing. If it is empty, nothing is verified.
	Verify Scheme `json:"verify,omitempty"`
	Secret string `json:"secret,omitempty"`
	// IDFrom, KeyFrom and TypeFrom default to where the scheme's senders put them.
	IDFrom   Source `json:"id_from,omitempty"`
	KeyFrom  Source `json:"key_from,omitempty"`
	TypeFrom Source `json:"type_from,omitempty"`
	// KeepHeaders names the request headers to store, which is done in lower case.
	KeepHeaders []string `json:"keep_headers,omitempty"`
}

// Validate returns a broker.CodeInvalidConfig error that names the field and the remedy.
func (s *Setting) Validate() error {
	_, known := senders[s.Verify]
	switch {
	case !known && s.Verify != "":
		return invalidSetting("verify is %.64q; use stripe, github or standard", s.Verify)
	case known && s.Secret == "":
		return invalidSetting("secret is missing; give the signing secret that the sender shows for this endpoint")
	case !known && s.Secret != "":
		return invalidSetting("secret is set but verify is not, so nothing would be checked; set verify to stripe, github or standard")
	case len(s.Secret) > maxTextBytes:
		return invalidSetting("secret is %d bytes long; the limit is %d", len(s.Secret), maxTextBytes)
	case s.Verify == Standard && !isStandardSecret(s.Secret):
		return invalidSetting(`secret is not a Standard Webhooks secret, which is "whsec_" and then base64; copy it whole from the sender`)
	case s.Verify == Stripe && strings.TrimSpace(s.Secret) != s.Secret:
		return invalidSetting("secret begins or ends with white space, which no Stripe secret does; remove it")
	case len(s.KeepHeaders) > maxKeptHeaders:
		return invalidSetting("keep_headers names %d headers; the limit is %d", len(s.KeepHeaders), maxKeptHeaders)
	}
	for _, name := range s.KeepHeaders {
		if err := checkHeader("keep_headers", name, "name a header, such as User-Agent"); err != nil {
			return err
		}
	}
	return cmp.Or(s.IDFrom.validate("id_from"), s.KeyFrom.validate("key_from"), s.TypeFrom.validate("type_from"))
}

func checkHeader(field, name, remedy string) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name) || len(name) > maxTextBytes:
		return invalidSetting("%s has %.64q; %s", field, name, remedy)
	case slices.Contains(credentialHeaders, strings.ToLower(name)):
		return invalidSetting("%s names %s, which holds credentials that every consumer could then read; remove it", field, name)
	}
	return nil
}

func invalidSetting(format string, args ...any) error {
	return broker.Errorf(broker.CodeInvalidConfig, "webhook."+format, args...)
}

// Receive verifies a request under a valid setting and returns its event, whose
// value is body. A key or type that the request lacks is left unset, since one
// endpoint receives events of many shapes. Lacking the id that IDFrom names is
// an error, since retries would then be stored twice.
func (s *Setting) Receive(header http.Header, body []byte, now time.Time) (broker.Event, error) {
	var from sender
	if s.Verify != "" {
		var known bool
		if from, known = senders[s.Verify]; !known {
			return broker.Event{}, s.Validate()
		}
		if err := from.verify(s.Secret, header, body, now); err != nil {
			return broker.Event{}, broker.Errorf(CodeInvalidSignature, "%w", err)
		}
	}

	e := broker.Event{
		ID:    cmp.Or(s.IDFrom, from.id).find(header, body),
		Type:  cmp.Or(s.TypeFrom, from.eventType).find(header, body),
		Value: body,
	}
	if e.ID == "" && s.IDFrom != "" {
		return broker.Event{}, broker.Errorf(broker.CodeInvalidEvent,
			"the request has no string or number at %q, where the topic's webhook.id_from expects its id; send one, or change that setting", s.IDFrom)
	}
	if body == nil {
		e.Value = []byte{} // an empty body is no tombstone
	}
	if key := s.KeyFrom.find(header, body); key != "" {
		e.Key = []byte(key)
	}
	for _, name := range s.KeepHeaders {
		for _, value := range header.Values(name) {
			e.Headers = append(e.Headers, broker.Header{Name: strings.ToLower(name), Value: []byte(value)})
		}
	}
	return e, nil
}
