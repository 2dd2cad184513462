package alerts

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

func TestWebhooksAreSignedAndOneCustomersFailureDelaysNobody(t *testing.T) {
	f := newFixture(t)
	const secret = "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0cw=="
	verifier, err := standardwebhooks.NewWebhook(secret)
	f.check(err)
	var refusals atomic.Int32
	accepted := make(chan string, 100)
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		payload, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(payload, r.Header); err != nil {
			t.Error(err)
		}
		if id := r.Header.Get("Ce-Id"); id != alertID(name, "2") {
			accepted <- id
		} else {
			refusals.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer target.Close()

	f.onePartition()
	f.put("other", plain())
	f.put(name, plain())
	f.feed(payment(8, 1, "900"))
	d := plain()
	d.Webhook = &Webhook{URL: target.URL, Secret: secret}
	f.put(name, d)
	f.feed(payment(7, 2, "900"), payment(8, 3, "900"), payment(8, 4, "900"))
	f.await("the other customer's alerts", func() bool { return len(accepted) == 2 && refusals.Load() > 0 })

	f.tune(webhookGroup(name), impatient)
	f.drain(inputGroup("other"))
	f.drain(webhookGroup(name))
	if got := f.deadReasons(webhookGroup(name)); !slices.Equal(got, []string{"HTTP 500 Internal Server Error"}) {
		t.Errorf("dead letters: %q", got)
	}
	if <-accepted != alertID(name, "3") || <-accepted != alertID(name, "4") || len(accepted) > 0 {
		t.Error("the target got alerts that are old, out of order or another rule's")
	}

	f.put(name, plain())
	_, err = f.groups.Describe(t.Context(), webhookGroup(name))
	f.refused(err, groups.CodeGroupNotFound, "")
	d.Webhook = &Webhook{URL: target.URL, Secret: "not base64!"}
	_, err = f.Put(t.Context(), name, d)
	f.refused(err, broker.CodeInvalidConfig, "webhook: secret is not")
}

// onePartition puts every customer's alerts in one line.
func (f *fixture) onePartition() {
	config := broker.DefaultTopicConfig()
	config.Partitions = 1
	_, err := f.engine.CreateTopic(f.Context(), defaultOutput, config)
	f.check(err)
}

func impatient(s *groups.Settings) {
	s.MaxAttempts, s.Backoff = 3, groups.Backoff{Min: time.Millisecond, Max: time.Millisecond}
}
