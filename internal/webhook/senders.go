package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// Scheme names a way of signing requests.
type Scheme string

// The schemes.
const (
	Stripe   Scheme = "stripe"
	GitHub   Scheme = "github"
	Standard Scheme = "standard" // Standard Webhooks, with a symmetric secret
)

// tolerance is how far a signed timestamp may be from now: the default of both
// Stripe's libraries and those of Standard Webhooks.
const tolerance = 5 * time.Minute

// sender is what a scheme prescribes.
type sender struct {
	verify        func(secret string, header http.Header, body []byte, now time.Time) error
	id, eventType Source
}

var senders = map[Scheme]sender{
	Stripe:   {verifyStripe, "/id", "/type"},
	GitHub:   {verifyGitHub, "X-GitHub-Delivery", "X-GitHub-Event"},
	Standard: {verifyStandard, Source(standardwebhooks.HeaderWebhookID), "/type"},
}

var errMismatch = errors.New("the signature does not match; check that the topic's webhook.secret is this endpoint's, and that no proxy alters the body")

// verifyStripe checks "t=TIME,v1=HEX,v1=HEX", which has a v1 for each secret in
// use. Other versions are ignored, so that none can be used to downgrade. The
// key is the whole secret, its prefix included.
func verifyStripe(secret string, header http.Header, body []byte, now time.Time) error {
	var timestamp string
	var signatures []string
	for element := range strings.SplitSeq(header.Get("Stripe-Signature"), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(element), "="); name {
		case "t":
			timestamp = value
		case "v1":
			signatures = append(signatures, value)
		}
	}
	if timestamp == "" || signatures == nil {
		return errors.New(`the topic takes only requests that Stripe signed, with the header "Stripe-Signature: t=…,v1=…"`)
	}
	if !slices.ContainsFunc(signatures, matcher(secret, timestamp+".", body)) {
		return errMismatch
	}
	return checkTimestamp(timestamp, now)
}

// verifyGitHub checks "sha256=HEX". GitHub signs the body alone, with no time.
func verifyGitHub(secret string, header http.Header, body []byte, _ time.Time) error {
	signature, ok := strings.CutPrefix(header.Get("X-Hub-Signature-256"), "sha256=")
	if !ok {
		return errors.New(`the topic takes only requests that GitHub signed, with the header "X-Hub-Signature-256: sha256=…"; give the webhook a secret on GitHub`)
	}
	if !matcher(secret, "", body)(signature) {
		return errMismatch
	}
	return nil
}

func verifyStandard(secret string, header http.Header, body []byte, now time.Time) error {
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err == nil {
		err = verifier.VerifyIgnoringTimestamp(body, header) // the library would read the clock itself
	}
	switch {
	case errors.Is(err, standardwebhooks.ErrRequiredHeaders), errors.Is(err, standardwebhooks.ErrInvalidHeaders):
		return errors.New("the topic takes only Standard Webhooks, with the headers webhook-id, webhook-timestamp (in seconds) and webhook-signature")
	case err != nil:
		return errMismatch
	}
	return checkTimestamp(header.Get(standardwebhooks.HeaderWebhookTimestamp), now)
}

func isStandardSecret(secret string) bool {
	_, err := standardwebhooks.NewWebhook(secret)
	return err == nil
}

// matcher returns a constant-time test for the hexadecimal HMAC-SHA256 of prefix
// and body.
func matcher(secret, prefix string, body []byte) func(signature string) bool {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(prefix))
	mac.Write(body)
	expected := mac.Sum(nil)
	return func(signature string) bool {
		given, err := hex.DecodeString(signature)
		return err == nil && hmac.Equal(given, expected)
	}
}

func checkTimestamp(text string, now time.Time) error {
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seconds < now.Add(-tolerance).Unix() || seconds > now.Add(tolerance).Unix() {
		return fmt.Errorf("the signed timestamp %.32q is more than %.0f minutes from this server's, %d; the request is a replay, or a clock is wrong",
			text, tolerance.Minutes(), now.Unix())
	}
	return nil
}
