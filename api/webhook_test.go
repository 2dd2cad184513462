package api

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/webhook"
)

const (
	putHooks, toHooks = "PUT /v1/topics/hooks", "POST /v1/topics/hooks/raw"
	hookSecret        = "hush-hush"
	fromGitHub        = `{"partitions": 1, "webhook": {"verify": "github", "secret": "` + hookSecret + `"}}`
)

func hexHMAC(text string) string {
	mac := hmac.New(sha256.New, []byte(hookSecret))
	mac.Write([]byte(text))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func (w *weir) deliverFromGitHub(id, body string) reply {
	return w.do(toHooks, body, "X-Hub-Signature-256: sha256="+hexHMAC(body), "X-GitHub-Delivery: "+id, "X-GitHub-Event: push")
}

func TestOnlySignedWebhooksAreStoredAndEachOnce(t *testing.T) {
	w := start(t)
	w.do(putHooks, fromGitHub).is(201)
	w.do(toHooks, "{}").fails(401, webhook.CodeInvalidSignature)
	w.do(toHooks, "{}", "X-Hub-Signature-256: sha256="+hexHMAC("[]")).fails(401, webhook.CodeInvalidSignature)
	equal(t, w.stored("hooks"), 0)
	w.deliverFromGitHub("d1", `{"try": 1}`).is(200)
	equal(t, as[publishReply](w.deliverFromGitHub("d1", `{"try": 2}`).is(200)).Results[0].Duplicate, true)
	hasValues(t, w.read("hooks", "").Events, `{"try": 1}`)
}

func TestAWebhookSettingChangesFieldByFieldAndKeepsItsSecret(t *testing.T) {
	dir := t.TempDir()
	sameDir := func(s *setup) { s.local.Dir = dir }
	w := start(t, sameDir)
	w.do(putHooks, fromGitHub).is(201)
	w.do(putHooks, `{"webhook": {"verify": "stripe", "key_from": "/customer", "keep_headers": ["X-Trace"]}}`).is(200)
	w.stop()

	w = start(t, sameDir)
	described := w.do(putHooks, `{"retention": "30d"}`).is(200).body
	equal(t, strings.Contains(described, `"webhook":{"verify":"stripe","id_from":null,"key_from":"/customer","type_from":null,"keep_headers":["X-Trace"]}`), true)
	equal(t, strings.Contains(described+w.do("GET /v1/topics", "").body, hookSecret), false)
	body, now := `{"id":"evt_1","type":"charge.succeeded","customer":"alice"}`, time.Now().Unix()
	w.do(toHooks, body, fmt.Sprintf("Stripe-Signature: t=%d,v1=%s", now, hexHMAC(fmt.Sprint(now, ".", body))), "X-Trace: 7").is(200)
	e := w.read("hooks", "").Events[0]
	equal(t, [4]string{e.ID, e.Type, *e.Key, headerOf(e, "x-trace")}, [4]string{"evt_1", "charge.succeeded", "alice", "7"})
}

func TestAWebhookSettingEndsWithNullOrWithItsTopic(t *testing.T) {
	w := start(t)
	for _, end := range []func(){
		func() { w.do(putHooks, `{"webhook": null}`).is(200) },
		func() { w.do("DELETE /v1/topics/hooks", "").is(204) },
	} {
		w.do(putHooks, fromGitHub)
		w.do(toHooks, "{}").is(401)
		end()
		w.do(toHooks, "{}").is(200)
		equal(t, len(must(w.engine.State(t.Context(), "webhook/"))), 0)
	}

	// A crash before the setting is removed must not pass it to the next topic.
	w.do(putHooks, `{"webhook": {"verify": "github", "secret": "s"}}`).is(200)
	equal(t, w.engine.DeleteTopic(t.Context(), must(w.engine.Topic(t.Context(), "hooks")).ID), nil)
	w.do(toHooks, "{}").is(200)
	equal(t, w.topic("hooks").Webhook.value, nil)
}

// crashingEngine creates a topic, but its caller gets no further.
type crashingEngine struct{ broker.Engine }

func (e crashingEngine) CreateTopic(ctx context.Context, name string, config broker.TopicConfig) (broker.Topic, error) {
	must(e.Engine.CreateTopic(ctx, name, config))
	return broker.Topic{}, broker.Errorf(broker.CodeOutcomeUnknown, "the power failed")
}

func TestANewReceiverIsNeverUnverified(t *testing.T) {
	w := start(t, func(s *setup) { s.wrap = func(e broker.Engine) broker.Engine { return crashingEngine{e} } })
	w.do(putHooks, fromGitHub).fails(500, broker.CodeOutcomeUnknown)
	w.do(toHooks, "{}").fails(401, webhook.CodeInvalidSignature)
	w.deliverFromGitHub("d1", "{}").is(200)
	w.do(putHooks, fromGitHub).is(200)
	equal(t, len(must(w.engine.State(t.Context(), "webhook/"))), 1)
}

func TestBadWebhookSettingsLeaveNothingBehind(t *testing.T) {
	w := start(t)
	w.do(putHooks, `{"webhook": {"secrets": "s"}}`).fails(400, broker.CodeInvalidRequest, `did you mean "secret"?`)
	w.do(putHooks, `{"webhook": {"keep_headers": "X-Trace"}}`).fails(400, broker.CodeInvalidRequest, "must be an array")
	w.do(putHooks, `{"webhook": {"verify": "github"}}`).fails(400, broker.CodeInvalidConfig, "webhook.secret")
	w.do(putHooks, `{"partitions": 0, "webhook": {"verify": "github", "secret": "s"}}`).fails(400, broker.CodeInvalidConfig, "partitions")
	w.storedNothing()
	w.do(toHooks, "{}").is(200)
}

func TestAWebhookSettingGuardsOnlyTheRawRoute(t *testing.T) {
	w := start(t)
	w.do("PUT /v1/topics/orders", `{"webhook": {"verify": "github", "secret": "a secret"}}`).is(201)
	w.do("POST /v1/topics/orders/raw", "{}").is(401)
	w.publish("orders", goodEvent)
	w.do("POST /v1/commit", `{"events": [{"topic": "orders", "value": 1}]}`).is(200)
}

func TestOnlyASignatureGetsAForeignHostPastTheGuard(t *testing.T) {
	const public = "Host: hooks.example.com"
	signature := "X-Hub-Signature-256: sha256=" + hexHMAC("{}")
	w := start(t)
	w.do(toHooks, "{}", public, signature).fails(403, codeForbidden)
	w.do(putHooks, `{"partitions": 1, "webhook": {"id_from": "X-GitHub-Delivery"}}`).is(201)
	w.do(toHooks, "{}", public, signature, "X-GitHub-Delivery: d1").fails(403, codeForbidden)
	w.do(putHooks, fromGitHub).is(200)
	w.do(toHooks, "{}", public).fails(401, webhook.CodeInvalidSignature)
	w.do("POST /v1/topics/hooks/events", `{"value": 1}`, public, signature).fails(403, codeForbidden)
	w.do(toHooks, "{}", public, signature, "X-GitHub-Delivery: d1").is(200)
	equal(t, w.stored("hooks"), 1)
}
