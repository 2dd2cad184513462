package push

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http/httpguts"

	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/cloudevents"
)

// eventHeaderPrefix keeps a producer from setting a header that means something
// to the target or to HTTP.
const eventHeaderPrefix = "Weir-Header-"

// newRequest returns a binary-mode CloudEvent, signed if the setting has a secret.
func newRequest(ctx context.Context, group string, setting groups.Push, e *groups.Event, now time.Time) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, setting.URL, bytes.NewReader(e.Value))
	if err != nil {
		return nil, errors.New("push.url is not a URL") // err quotes it
	}
	header := cloudevents.Encode(e.Topic, &e.Event)
	header.Set("User-Agent", "Weir")
	header.Set("Weir-Group", group)
	header.Set("Weir-Topic", e.Topic)
	header.Set("Weir-Partition", strconv.Itoa(int(e.Partition)))
	header.Set("Weir-Offset", strconv.FormatInt(e.Offset, 10))
	header.Set("Weir-Attempt", strconv.Itoa(e.Attempt))
	if e.Value == nil {
		header.Set("Weir-Tombstone", "true")
	}
	if !utf8.Valid(e.Key) {
		header.Set("Weir-Key-Base64", base64.StdEncoding.EncodeToString(e.Key))
	}
	addEventHeaders(header, e)
	request.Header = header
	return request, sign(header, setting.Secret, e, now)
}

// addEventHeaders adds the event's headers that are not CloudEvents attributes,
// as far as HTTP can name them, and continues its trace.
func addEventHeaders(header http.Header, e *groups.Event) {
	for _, h := range e.Headers {
		if h.Value == nil || !httpguts.ValidHeaderFieldName(h.Name) {
			continue
		}
		value := string(h.Value)
		name := strings.TrimPrefix(strings.ToLower(h.Name), "ce_")
		if (name == "traceparent" || name == "tracestate") && httpguts.ValidHeaderFieldValue(value) {
			header.Set(name, value)
		} else if !cloudevents.Carries(h.Name) {
			header.Add(eventHeaderPrefix+h.Name, cloudevents.Escape(value))
		}
	}
}

func sign(header http.Header, secret string, e *groups.Event, now time.Time) error {
	id := messageID(e)
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if secret == "" {
		return nil
	}
	signer, err := newSigner(secret)
	if err != nil {
		return err
	}
	signature, err := signer.Sign(id, now, e.Value)
	header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return err
}

func newSigner(secret string) (*standardwebhooks.Webhook, error) {
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return nil, errors.New(`push.secret is not a Standard Webhooks secret; make one with: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return signer, nil
}

// messageID is the same for every delivery of a stored event, redriven or not,
// and differs between any two. The event's own id would not do: two topics or
// sources may share one, and a target drops what it takes for a repeat.
func messageID(e *groups.Event) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%d/%d/%s", e.Topic, e.Partition, e.Offset, e.Time.UnixMilli(), e.ID))
	return fmt.Sprintf("msg_%x", sum[:16])
}
