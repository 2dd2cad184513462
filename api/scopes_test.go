package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/site"
	"github.com/eventweir/weir/internal/webhook"
)

const billingScopes = `"publish": ["invoices"], "consume": ["orders*"], "groups": ["billing*"]`

// hides checks that a reply does not name something that is out of scope.
func (r reply) hides(name string) {
	r.t.Helper()
	if strings.Contains(r.body, name) {
		r.t.Errorf("%s reveals %q: %s", r.request, name, r.body)
	}
}

func TestACommitIsHeldToItsTopicsAndItsGroup(t *testing.T) {
	w := startGuarded(t)
	holder := w.issue(billingScopes)
	holder.do("POST /v1/commit", `{"events": [{"topic": "invoices", "value": 1}, {"topic": "salaries", "value": 1}]}`).fails(403, codeForbidden, "event 1", "salaries")
	holder.do("POST /v1/topics/salaries/events", goodEvent).fails(403, codeForbidden)
	holder.do("POST /v1/topics/invoices/events", `{"topic": "salaries", "value": 1}`).is(400)
	w.storedNothing()

	w.publish("orders", goodEvent)
	commit := func(group, receipt string) reply {
		return holder.do("POST /v1/commit", fmt.Sprintf(`{"events": [{"topic": "invoices", "value": 1}], "ack": {"group": %q, "receipt": %q}}`, group, receipt))
	}
	commit("shipping", w.poll("shipping", "topics=orders").Receipt).fails(403, codeForbidden, "shipping")
	commit("billing", holder.poll("billing", "topics=orders").Receipt).is(200)
	equal(t, w.stored("invoices"), 1)
	equal(t, w.group("shipping").Lag, 1)
}

func TestATransactionBelongsToItsToken(t *testing.T) {
	w := startGuarded(t)
	owner, other := w.issue(billingScopes), w.issue(billingScopes)
	begin := func(w *weir, body string) transaction {
		return as[transaction](w.do("POST /v1/transactions", body).is(201))
	}
	named, unnamed := begin(owner, `{"producer": "ledger"}`), begin(owner, "")
	begin(owner, "")
	equal(t, named.Producer+"|"+unnamed.Producer, "ledger|")
	equal(t, named.TokenID, owner.id())
	begin(other, `{"producer": "ledger"}`)
	begin(other, `{"producer": "token:`+owner.id()+`/ledger"}`)
	other.do("POST /v1/transactions", `{"group": "shipping"}`).fails(403, codeForbidden)
	for caller, want := range map[*weir]int{owner: 3, other: 2, w: 5} {
		equal(t, len(as[transactionList](caller.do("GET /v1/transactions", "").is(200)).Transactions), want)
	}

	for _, id := range []string{named.ID, unnamed.ID, "0000000000000001"} {
		for _, line := range []string{"GET /v1/transactions/%s", "POST /v1/transactions/%s/commit", "POST /v1/transactions/%s/abort"} {
			other.do(fmt.Sprintf(line, id), "").fails(404, broker.CodeTransactionNotFound, "this token has no")
		}
		for _, route := range []string{"events", "raw"} {
			other.do("POST /v1/topics/invoices/"+route+"?transaction="+id, goodEvent).fails(404, broker.CodeTransactionNotFound)
		}
	}
	owner.do("POST /v1/topics/invoices/events?transaction="+unnamed.ID, goodEvent).is(200)
	owner.do("POST /v1/transactions/"+unnamed.ID+"/commit", "").is(204)
	begin(owner, `{"producer": "ledger"}`)
	owner.do("POST /v1/transactions/"+named.ID+"/commit", "").fails(409, broker.CodeFenced)
}

func TestAGroupIsOutOfReachWhileItReadsATopicThatIs(t *testing.T) {
	w := startGuarded(t)
	holder := w.issue(billingScopes)
	holder.do("POST /v1/groups/billing/poll?topics=orders,salaries", "").fails(403, codeForbidden, "salaries")
	holder.do("PUT /v1/groups/billing", `{"topics": ["salaries"]}`).fails(403, codeForbidden, "salaries")
	w.storedNothing()

	w.publish("salaries", goodEvent)
	receipt := fmt.Sprintf(`{"receipt": %q}`, w.poll("billing", "topics=orders,salaries").Receipt)
	for line, body := range map[string]string{
		"GET /v1/groups/billing": "", "DELETE /v1/groups/billing": "", "PUT /v1/groups/billing": `{"topics": ["orders"]}`,
		"POST /v1/groups/billing/poll": "", "POST /v1/groups/billing/poll?topics=orders": "",
		"POST /v1/groups/billing/ack": receipt, "POST /v1/groups/billing/nack": receipt, "POST /v1/groups/billing/extend": receipt,
		"POST /v1/groups/billing/seek": `{"to": "latest"}`, "POST /v1/groups/billing/redrive": "",
		"POST /v1/transactions": `{"group": "billing"}`, "POST /v1/commit": `{"ack": {"group": "billing", ` + receipt[1:] + `}`,
	} {
		holder.do(line, body).fails(403, codeForbidden).hides("salaries")
	}
	equal(t, w.group("billing").Lag, 1)
}

func TestAWaitingPollTakesNothingFromATopicThatIsAddedMeanwhile(t *testing.T) {
	for _, commit := range []string{"ack", "auto"} {
		w := startGuarded(t)
		w.publish("salaries", goodEvent)
		waiting := w.issue(billingScopes).later("POST /v1/groups/billing/poll?topics=orders&wait=5m&commit=" + commit)
		w.awaitGroup("billing")
		w.do("PUT /v1/groups/billing", `{"topics": ["orders", "salaries"]}`).is(200)
		(<-waiting).fails(403, codeForbidden).hides("salaries")
		equal(t, w.group("billing").Lag, 1)
		equal(t, w.poll("billing", "").Events[0].Attempt, 1)
	}
}

func TestAGroupIsJudgedByItsPresentTopics(t *testing.T) {
	const put, get = "PUT /v1/groups/billing", "GET /v1/groups/billing"
	w := startGuarded(t)
	holder := w.issue(billingScopes)
	w.do(put, `{"topics": ["orders"]}`).is(201)
	holder.do(get, "").is(200)
	w.do(put, `{"topics": ["salaries"]}`).is(200)
	holder.do(get, "").is(403)
	w.do("DELETE /v1/groups/billing", "").is(204)
	holder.do(get, "").is(404)
}

func TestTheGroupsOfJobsAndPushesAreForAdministrators(t *testing.T) {
	w := startGuarded(t)
	w.do("PUT /v1/alerts/large", paymentsRule).is(201)
	w.do("PUT /v1/topics/users", `{"compact": true}`).is(201)
	w.do("PUT /v1/enrichers/e", `{"input": "in", "joins": [{"name": "user", "key": "value.id", "topic": "users"}], "output": "out"}`).is(201)
	w.awaitGroup("enricher.e")
	w.do("PUT /v1/groups/hooks", `{"topics": ["orders"], "push": {"url": "http://127.0.0.1:1/hunter2?key=hunter3"}}`).is(201)
	holder := w.issue(`"consume": ["*"], "groups": ["*"]`)
	for _, group := range []string{"alerts.large", "enricher.e", "hooks"} {
		for line, body := range map[string]string{
			"PUT /v1/groups/NAME": `{"paused": true}`, "DELETE /v1/groups/NAME": "", "POST /v1/groups/NAME/poll?wait=0s": "",
			"POST /v1/groups/NAME/seek": `{"to": "latest"}`, "POST /v1/groups/NAME/redrive": "", "POST /v1/transactions": `{"group": "NAME"}`,
		} {
			holder.do(strings.Replace(line, "NAME", group, 1), strings.Replace(body, "NAME", group, 1)).fails(403, codeForbidden, "administrator")
		}
		holder.do("GET /v1/groups/"+group, "").is(200).hides("hunter")
	}
	equal(t, *holder.group("hooks").Push.value.URL, "http://127.0.0.1:1")
	equal(t, *w.group("hooks").Push.value.URL, "http://127.0.0.1:1/hunter2?key=hunter3")
	holder.poll("alerts.mine", "topics=alerts&wait=0s")
}

func TestOnlyAPatternThatAsksForDeadLettersMayWriteThem(t *testing.T) {
	const dead, why = "orders-billing.dead", `ends in ".dead"`
	w := startGuarded(t)
	w.createTopic(dead)
	var copied site.Copy
	copied.Checkpoint.Topic = must(w.engine.Topic(t.Context(), dead)).ID
	copies := must(site.Encode([]site.Copy{copied}))
	holder := w.issue(`"publish": ["orders*", "*", "other*.dead"], "consume": ["orders"], "groups": ["shipping"]`)
	holder.do("POST /v1/topics/"+dead+"/events", goodEvent).fails(403, codeForbidden, why)
	holder.do("POST /v1/topics/"+dead+"/raw", "1").fails(403, codeForbidden, why)
	holder.do("POST /v1/commit", `{"events": [{"topic": "`+dead+`", "value": 1}]}`).fails(403, codeForbidden, why)
	holder.do("POST /v1/mirror/lanes/m/0", string(copies)).fails(403, codeForbidden, why)
	holder.do("PUT /v1/groups/shipping", `{"topics": ["orders"], "dead_letter": "`+dead+`"}`).fails(403, codeForbidden, why)
	proxied := holder.do("POST /kafka-rest/topics/"+dead, `{"records": [{"value": 1}]}`, "Content-Type: application/vnd.kafka.json.v2+json")
	equal(t, strings.Contains(proxied.is(403).body, "redrive"), true)
	equal(t, w.stored(dead), 0)

	for _, pattern := range []string{dead, "orders*.dead", "*.dead"} {
		asking := w.issue(`"publish": ["` + pattern + `"]`)
		asking.publish(dead, goodEvent)
		asking.do(toOrders, goodEvent).fails(403, codeForbidden).hides("redrive")
	}
}

func TestDeadLettersAndPushesStayInScope(t *testing.T) {
	const put = "PUT /v1/groups/billing"
	w := startGuarded(t)
	holder := w.issue(billingScopes)
	holder.do(put, `{"topics": ["orders"], "dead_letter": "salaries"}`).fails(403, codeForbidden, `"publish"`)
	holder.do(put, `{"topics": ["orders"], "push": {"url": "http://127.0.0.1:1/"}}`).fails(403, codeForbidden, "administrator")
	w.storedNothing()

	holder.do(put, `{"topics": ["orders"], "dead_letter": "billing.dead"}`).is(201)
	holder.do("POST /v1/groups/billing/redrive", "").fails(403, codeForbidden, "billing.dead")
	holder.do("GET /v1/topics/billing.dead/stream", "").fails(403, codeForbidden)
	w.issue(`"consume": ["orders", "billing.dead"], "groups": ["billing"]`).do("POST /v1/groups/billing/redrive", "").is(200)
	holder.do(put, `{"dead_letter": "invoices"}`).is(200)

	w.do(put, `{"dead_letter": "graveyard"}`).is(200)
	holder.do(put, `{"paused": true}`).is(200)
	w.do(put, `{"topics": ["orders", "orders.us"]}`).is(200)
	holder.do(put, `{"topics": ["orders.us", "orders"]}`).is(200)
	holder.do(put, `{"topics": ["orders"]}`).is(200)
	holder.do(put, `{"topics": ["orders.eu"]}`).fails(403, codeForbidden, "graveyard")

	w.do(put, `{"dead_letter": null, "push": {"url": "http://127.0.0.1:1/"}}`).is(200)
	holder.do(put, `{"topics": ["orders.eu"]}`).fails(403, codeForbidden, "administrator")
	equal(t, fmt.Sprint(*w.group("billing").Topics), "[orders]")
}

func TestListingsShowOnlyWhatIsInScopeOnFullPages(t *testing.T) {
	w := startGuarded(t)
	for _, name := range []string{"a", "b1", "b2", "c", "d1", "e"} {
		w.createTopic(name)
		w.do("PUT /v1/groups/"+name, `{"topics": ["b1"]}`).is(201)
	}
	holder := w.issue(`"publish": ["d*"], "consume": ["b*"], "groups": ["b*", "d*"]`)
	for query, want := range map[string]string{"max=2": "[b1 b2] b2", "max=2&after=b2": "[d1] ", "max=3": "[b1 b2 d1] "} {
		topics := as[topicList](holder.do("GET /v1/topics?"+query, "").is(200))
		equal(t, fmt.Sprintf("%s %s", convert(topics.Topics, func(t topicSummary) string { return t.Name }), topics.Next), want)
		groups := as[groupList](holder.do("GET /v1/groups?"+query, "").is(200))
		equal(t, fmt.Sprintf("%s %s", convert(groups.Groups, func(g groupSummary) string { return g.Name }), groups.Next), want)
	}
	equal(t, holder.do("GET /v1/topics/a", "").is(403).body, holder.do("GET /v1/topics/absent", "").is(403).body)
}

func TestASignatureStandsForATokenOnItsOwnRouteAlone(t *testing.T) {
	w := startGuarded(t)
	w.do(putHooks, fromGitHub).is(201)
	sender, signature := w.with(""), "X-Hub-Signature-256: sha256="+hexHMAC("{}")
	sender.deliverFromGitHub("d1", "{}").is(200)
	sender.do(toHooks, "{}").fails(401, webhook.CodeInvalidSignature)
	sender.do("POST /v1/topics/hooks/events", "{}", signature).fails(401, access.CodeUnauthorized)
	open := as[transaction](w.do("POST /v1/transactions", "").is(201))
	sender.do(toHooks+"?transaction="+open.ID, "{}", signature, "X-GitHub-Delivery: d2").fails(404, broker.CodeTransactionNotFound)

	w.do(putHooks, `{"webhook": null}`).is(200)
	sender.deliverFromGitHub("d3", "{}").fails(401, access.CodeUnauthorized)
	equal(t, w.stored("hooks"), 1)
}

func TestACustomersTokenReachesTheirOwnAlertsAndNoDiagnosis(t *testing.T) {
	w := startGuarded(t)
	w.do("PUT /v1/alerts/large", paymentsRule).is(201)
	ann := w.issue(`"customer": "ann/b"`)
	ann.do("PUT /v1/customers/ann%2Fb/thresholds/EUR", `{"amount": "5"}`).is(200)
	ann.do("GET /v1/customers/ann%2Fb/alerts", "").is(200)
	for _, other := range []string{"ann", "Ann%2Fb", "ann%252Fb"} {
		ann.do("GET /v1/customers/"+other+"/alerts", "").fails(403, codeForbidden)
	}

	w.do("PUT /v1/alerts/inline", strings.Replace(paymentsRule, "{", `{"threshold": "value.limit", `, 1)).is(201)
	const unusable = "GET /v1/customers/ann%2Fb/thresholds/EUR?rule=inline"
	equal(t, strings.Contains(w.do(unusable, "").is(422).body, "table"), true)
	ann.do(unusable, "").is(422).hides("table")
}

func TestAPlusInACustomersIDIsNoSpace(t *testing.T) {
	w := startGuarded(t)
	w.do("PUT /v1/alerts/large", paymentsRule).is(201)
	holder := w.issue(`"customer": "a+b/c%"`)
	for _, spelling := range []string{"a+b%2Fc%25", "a%2Bb%2Fc%25"} {
		set := holder.do("PUT /v1/customers/"+spelling+"/thresholds/EUR", `{"amount": "5"}`).is(200)
		equal(t, as[alerts.Threshold](set).Customer, "a+b/c%")
	}
	w.issue(`"customer": "50%25"`).do("GET /v1/customers/50%2525/alerts", "").is(200)
}

func TestACustomerIsNotToldWhyTheirStreamOrTheDatabaseFailed(t *testing.T) {
	x := &exchange{request: &http.Request{}, caller: &access.Principal{Token: access.Token{Scopes: access.Scopes{Customer: "7"}}}}
	for _, err := range []error{
		invalidRequest(`%w: relation "limits" violates a check`, alerts.ErrThresholdRefused),
		broker.Errorf(broker.CodeDataDamaged, "limits/0.log is damaged"),
	} {
		p := x.problemFor(err)
		equal(t, p.Code, string(broker.CodeOf(err)))
		equal(t, strings.Contains(p.Detail, "limits"), false)
	}
}
