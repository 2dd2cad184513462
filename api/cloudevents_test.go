package api

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"

	"github.com/eventweir/weir/broker"
)

var orderedAt = time.Date(2026, 3, 1, 9, 30, 0, 250e6, time.UTC)

func cloudEvent(source string) event.Event {
	e := event.New()
	e.SetID("order-1")
	e.SetSource(source)
	e.SetType("order.created")
	e.SetSubject("alice")
	e.SetTime(orderedAt)
	e.SetExtension("partitionkey", "eu")
	e.SetExtension("tenant", "acme")
	e.SetDataContentType(event.ApplicationJSON)
	e.DataEncoded = []byte(`{"total":10.50}`)
	return e
}

func TestTheCloudEventsSDKPublishesInEveryMode(t *testing.T) {
	single := func(mode func(context.Context) context.Context) func(string, event.Event) (*http.Request, error) {
		return func(url string, e event.Event) (*http.Request, error) {
			return cehttp.NewHTTPRequestFromEvent(mode(t.Context()), url, e)
		}
	}
	for mode, request := range map[string]func(string, event.Event) (*http.Request, error){
		"binary":     single(binding.WithForceBinary),
		"structured": single(binding.WithForceStructured),
		"batch": func(url string, e event.Event) (*http.Request, error) {
			return cehttp.NewHTTPRequestFromEvents(t.Context(), url, []event.Event{e, e})
		},
	} {
		t.Run(mode, func(t *testing.T) {
			w := withOrders(t, 0)
			isDuplicate := func(source string) bool {
				response, err := w.client.Do(must(request("http://"+w.address+"/v1/topics/orders/events", cloudEvent(source))))
				return as[publishReply](w.replyTo(mode, response, err).is(200)).Results[0].Duplicate
			}
			equal(t, [3]bool{isDuplicate("/shop"), isDuplicate("/till"), isDuplicate("/shop")}, [3]bool{false, false, true})

			events := w.poll("billing", "topics=orders").Events
			hasValues(t, events, `{"total":10.50}`, `{"total":10.50}`)
			e := events[1]
			equal(t, [3]string{e.ID, e.Type, *e.Key}, [3]string{"order-1", "order.created", "eu"})
			equal(t, time.Time(e.Time).Equal(orderedAt), true)
			for name, want := range map[string]string{"ce_source": "/till", "ce_subject": "alice", "ce_tenant": "acme", "content-type": "application/json"} {
				equal(t, headerOf(e, name), want)
			}
		})
	}
}

func TestABinaryCloudEventCarriesAnyContentType(t *testing.T) {
	w := withOrders(t, 0)
	w.publish("orders", "a,b", "Content-Type: text/csv", "ce-specversion: 1.0", "ce-id: 1", "ce-source: /shop", "ce-type: report")
	equal(t, *w.read("orders", "").Events[0].Text, "a,b")
}

func TestBadCloudEventsAreRefused(t *testing.T) {
	w := start(t, func(s *setup) { s.api.MaxRequestEvents = 2 })
	const structured, batch = "Content-Type: application/cloudevents+json", "Content-Type: application/cloudevents-batch+json"
	const good = `{"specversion": "1.0", "id": "1", "source": "/shop", "type": "t"}`
	w.do(toOrders, "{}", "ce-specversion: 1.0", "ce-id: 1", "ce-type: t").fails(400, broker.CodeInvalidEvent, "source")
	w.do(toOrders, `{"id": `, structured).fails(400, broker.CodeInvalidEvent)
	w.do(toOrders, `[`+good+`, {"specversion": "1.0"}]`, batch).fails(400, broker.CodeInvalidEvent, "event 1")
	w.do(toOrders, `[`+good+`,`+good+`,`+good+`]`, batch).fails(413, broker.CodeTooLarge)
	w.storedNothing()
}
