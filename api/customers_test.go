package api

import (
	"fmt"
	"strings"
	"testing"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
)

const paymentsRule = `{"input": "payments", "customer": "value.who", "id": "value.n", "amount": "value.sum", "currency": "'EUR'", "default_threshold": "100"}`

func (w *weir) pay(who string, n int, sum string) {
	w.t.Helper()
	w.publish("payments", fmt.Sprintf(`{"key": %q, "value": {"who": %[1]q, "n": %d, "sum": %s}}`, who, n, sum))
}

func TestThresholdKeepsItsDigitsAndNamesItsRule(t *testing.T) {
	const path = "/v1/customers/ann%2Fb/thresholds/EUR"
	w := start(t)
	w.do("GET "+path, "").fails(404, supervise.CodeNotFound, "no alert rule")
	equal(t, as[ruleDescription](w.do("PUT /v1/alerts/large", paymentsRule).is(201)).Definition.Input, "payments")
	w.do("GET "+path, "").fails(404, alerts.CodeThresholdNotFound)

	want := alerts.Threshold{Rule: "large", Customer: "ann/b", Currency: "EUR", Amount: "900000000000000.0001"}
	equal(t, as[alerts.Threshold](w.do("PUT "+path, `{"amount": 900000000000000.0001}`).is(200)), want)
	for _, body := range []string{``, `{"amount": null}`, `{"amount": "1,5"}`, `{"amount": -1}`, `{"amount": true}`, `{"amuont": "1"}`} {
		w.do("PUT "+path, body).is(400)
	}

	w.do("PUT /v1/alerts/other", paymentsRule).is(201)
	equal(t, len(as[ruleList](w.do("GET /v1/alerts", "").is(200)).Rules), 2)
	w.do("GET "+path, "").fails(400, broker.CodeInvalidRequest, "large, other")
	equal(t, as[alerts.Threshold](w.do("GET "+path+"?rule=large", "").is(200)), want)
	w.do("DELETE "+path+"?rule=large", "").is(204)
	w.do("GET "+path+"?rule=large", "").fails(404, alerts.CodeThresholdNotFound)
}

func TestCustomerSeesOnlyTheirOwnAlertsPagedAndStreamed(t *testing.T) {
	w := start(t)
	w.createTopic("alerts")
	w.do("PUT /v1/alerts/large", paymentsRule).is(201)
	stream := w.listenTo("GET /v1/customers/ann/alerts/stream")
	for n := range 5 {
		w.pay("bo", 100+n, "500")
		w.pay("ann", 200+n, "99.99")
		w.pay("ann", n, "100")
	}
	isAlert := func(value string, n int) {
		t.Helper()
		if !strings.Contains(value, fmt.Sprintf(`"transaction_id":%d,`, n)) {
			t.Fatalf("got %s; want ann's transaction %d", value, n)
		}
	}
	for n := range 5 {
		isAlert(stream.next(), n)
	}

	var listed []storedEvent
	for after, more := "", true; more; more = after != "" {
		found := as[alertPage](w.do("GET /v1/customers/ann/alerts?max=2&after="+after, "").is(200))
		listed, after = append(listed, found.Alerts...), found.Next
	}
	equal(t, len(listed), 5)
	for i, e := range listed {
		isAlert(string(e.Value), 4-i)
	}
	equal(t, w.do("GET /v1/customers/cy/alerts", "").is(200).body, `{"alerts":[]}`+"\n")
	w.do("GET /v1/customers/ann/alerts?after=nonsense", "").fails(400, broker.CodeInvalidRequest)
}
