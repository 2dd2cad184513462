package api

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

// startBound has the topic "orders" bound to a subject with the given schema.
func startBound(t *testing.T, schema string, members ...string) *weir {
	t.Parallel()
	w := start(t, alone)
	w.register("orders-value", schema, members...).says(`{"id":1}`)
	w.do("PUT /v1/topics/orders", `{"partitions": 1, "subject": "orders-value"}`).is(201).holds(`"subject":"orders-value"`)
	return w
}

const (
	anOrder       = `{"id":9007199254740993,"total":123456789012345678.90}`
	anOrderStored = "\x00\x00\x00\x00\x01\x82\x80\x80\x80\x80\x80\x80\x20\x12\x00\xab\x54\xa9\x8c\xeb\x1f\x0a\xd2"
)

func TestEveryPublishToABoundTopicIsCheckedAndEncoded(t *testing.T) {
	w := startBound(t, order(totalField))
	txn := as[transaction](w.do("POST /v1/transactions", "").is(201)).ID
	routes := func(value string) []reply {
		return []reply{
			w.do("POST /v1/topics/orders/events", `{"value": `+value+`}`),
			w.do("POST /v1/topics/orders/raw", value),
			w.do("POST /v1/commit", `{"events": [{"topic": "orders", "value": `+value+`}]}`),
			w.do("POST /v1/topics/orders/events", value, "Ce-Specversion: 1.0", "Ce-Id: 1", "Ce-Source: s", "Ce-Type: t", "Content-Type: application/json"),
			w.do("POST /v1/topics/orders/events?transaction="+txn, `{"value": `+value+`}`),
		}
	}
	for _, r := range routes(`{"id": 1, "total": 0.001}`) {
		r.fails(400, broker.CodeInvalidEvent, "event 0", `field "total"`, "decimal places")
	}
	w.do("POST /v1/commit", `{"events": [{"topic": "other", "value": 1}, {"topic": "orders", "text": "?"}]}`).fails(400, broker.CodeInvalidEvent, "event 1", "not JSON")
	equal(t, w.stored("orders")+w.stored("other"), 0)

	for _, r := range routes(anOrder) {
		r.is(200)
	}
	w.do("POST /v1/transactions/"+txn+"/commit", "").is(204)
	w.do("POST /v1/topics/orders/raw", anOrderStored).is(200)
	w.do("POST /v1/topics/orders/raw", anOrderStored[:9]).fails(400, broker.CodeInvalidEvent, "not Avro")
	w.do("POST /v1/topics/orders/raw", "\x00\x00\x00\x00\x09").fails(400, broker.CodeInvalidEvent, "schema 9 not found")
	events := w.read("orders", "encoding=base64&wait=10s").Events
	equal(t, len(events), 6)
	for _, e := range events {
		equal(t, string(e.Base64), anOrderStored)
	}
}

func TestEveryReadOfABoundTopicIsDecodedOrElseDeliveredAsItIs(t *testing.T) {
	w := startBound(t, order(totalField))
	stream := w.listen("start=earliest")
	w.publish("orders", `{"value": `+anOrder+`} {"key": "k", "value": null} {"value": {"id": 2, "total": "7"}}`)
	const second = `{"id":2,"total":7.00}`
	stream.hears(anOrder, "null", second)
	hasValues(t, w.read("orders", "").Events, anOrder, "null", second)
	equal(t, string(w.poll("raw", "topics=orders&encoding=base64").Events[0].Base64), anOrderStored)

	w.do("PUT /v1/groups/small", `{"topics": ["orders"], "filter": "value != null && value.total < 10"}`).is(201)
	d := w.poll("small", "")
	hasValues(t, d.Events, second)
	w.do("POST /v1/groups/small/ack", fmt.Sprintf(`{"receipt": %q, "reject": [{"topic": "orders", "partition": 0, "offset": %d}]}`, d.Receipt, d.Events[0].Offset)).is(204)
	hasValues(t, w.read("small.dead", "wait=10s").Events, second)

	// As a Kafka client could write them: cut short, of an unknown schema, and of none.
	foreign := []string{anOrderStored[:9] + "\xff", "\x00\x7f\x00\x00\x00\xff", "\xff"}
	orders := broker.Partition{Topic: must(w.engine.Topic(t.Context(), "orders")).ID}
	for _, value := range foreign {
		placed := must(w.engine.Commit(t.Context(), broker.Commit{Appends: []broker.Append{{Partition: orders, Event: broker.Event{ID: "x", Time: time.Now(), Value: []byte(value)}}}}))
		equal(t, string(w.read("orders", fmt.Sprint("wait=10s&offset=", placed[0].Offset)).Events[0].Base64), value)
	}
}

func TestEnrichersAndRulesReadBoundTopics(t *testing.T) {
	w := startBound(t, order(totalField))
	w.register("names", `{"type": "map", "values": "string"}`).is(200)
	w.do("PUT /v1/topics/names", `{"compact": true, "subject": "names"}`).is(201)
	w.publish("names", `{"key": "1", "value": {"name": "Ann"}}`)
	w.createTopic("out")
	w.createTopic("alerts")
	w.do("PUT /v1/enrichers/e", `{"input": "orders", "output": "out", "joins": [{"name": "who", "key": "value.id", "topic": "names"}]}`).is(201)
	w.do("PUT /v1/alerts/r", `{"input": "orders", "customer": "'ann'", "id": "value.id", "amount": "value.total", "currency": "'EUR'", "default_threshold": "100"}`).is(201)
	w.publish("orders", `{"value": {"id": 1, "total": 123456789012345678.90}}`)
	hasValues(t, w.read("out", "wait=10s").Events, `{"id":1,"total":123456789012345678.90,"joins":{"who":{"name":"Ann"}}}`)
	w.do("GET /v1/topics/alerts/partitions/0/events?wait=10s", "").holds(`"123456789012345678.90"`)
}

func TestARetryIsADuplicateAfterTheSchemaHasEvolved(t *testing.T) {
	w := startBound(t, order(totalField))
	const first, second = `{"id": "a", "value": {"id": 1, "total": 1}}`, `{"id": "b", "value": {"id": 2, "total": 2}}`
	w.publish("orders", first)
	w.register("orders-value", order(totalField, noteField)).is(200)
	results := w.publish("orders", first+second)
	equal(t, results[0].Duplicate && !results[1].Duplicate, true)
	w.do("POST /v1/topics/orders/events", `{"id": "a", "value": {"id": 1, "total": 9}}`).fails(409, broker.CodeIDConflict)
	w.do("POST /v1/topics/orders/events", `{"id": "a", "value": {"id": 1, "total": 1, "note": "n"}}`).fails(409, broker.CodeIDConflict)

	w.publish("input", goodEvent)
	ack := fmt.Sprintf(`"ack": {"group": "g", "receipt": %q}`, w.poll("g", "topics=input").Receipt)
	w.do("POST /v1/commit", `{"events": [{"topic": "orders", `+first[1:]+`], `+ack+`}`).is(200).holds(`"duplicate":true`)
	equal(t, w.group("g").Lag, 0)

	w.register("orders-value", order()).is(200) // which neither event fits
	results = w.publish("orders", second+first)
	equal(t, results[0].Duplicate && results[1].Duplicate, true)
	w.do("POST /v1/topics/orders/events", `{"id": "c", "value": {"id": 1, "total": 1}}`).fails(400, broker.CodeInvalidEvent, "version 3", `field "total"`)
	hasValues(t, w.read("orders", "").Events, `{"id":1,"total":1.00}`, `{"id":2,"total":2.00,"note":null}`)
}

func TestABindingBelongsToOneTopicAndKeepsItsSubject(t *testing.T) {
	w := startBound(t, `{"type": "object", "required": ["n"]}`, `"schemaType": "JSON"`)
	w.do("PUT /v1/topics/other", `{"subject": "typo"}`).fails(400, broker.CodeInvalidConfig, "typo")
	w.do("GET /v1/topics/other", "").is(404)
	w.do("POST /v1/topics/orders/events", goodEvent).is(400)
	w.publish("orders", `{"value": {"n":10.50}}`)
	hasValues(t, w.read("orders", "").Events, `{"n":10.50}`)
	equal(t, string(w.read("orders", "encoding=base64").Events[0].Base64), "\x00\x00\x00\x00\x01"+`{"n":10.50}`)
	w.do("PUT /v1/topics/orders", `{"retention": "1d"}`).holds(`"subject":"orders-value"`)
	w.do("DELETE /registry/subjects/orders-value", "").refuses(42205, "is bound")

	const unchecked = `{"id": "early", "value": 1}`
	w.do("PUT /v1/topics/orders", `{"subject": null}`).holds(`"subject":null`)
	w.publish("orders", unchecked)
	w.do("PUT /v1/topics/orders", `{"subject": "orders-value"}`).is(200)
	equal(t, w.publish("orders", unchecked)[0].Duplicate, true)

	w.do("DELETE /v1/topics/orders", "").is(204)
	w.publish("orders", unchecked)
	w.do("DELETE /registry/subjects/orders-value", "").is(200)
}

func TestAGatewayThatHearsNothingStillFindsANewVersion(t *testing.T) {
	g := startTrio(t)
	g.entry.register("s", order()).is(200)
	g.entry.do("PUT /v1/topics/orders", `{"subject": "s"}`).is(200)
	far := startOn(t, deaf{g.Gateway("far")}, setup{}, must(net.Listen("tcp", "127.0.0.1:0")))
	g.entry.register("s", order(noteField)).is(200)
	g.owner.publish("orders", `{"value": {"id": 1, "note": "new"}}`)
	hasValues(t, far.read("orders", "").Events, `{"id":1,"note":"new"}`)
}
