package api

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/testfleet"
)

// trio is three gateways whose ownership the test moves. At first owner has it all.
type trio struct {
	*testfleet.Fleet
	entry, owner, heir *node
}

type node struct {
	*weir
	url   string
	peers net.Listener
	// onCommit, if set, runs after each commit with events has been stored.
	onCommit atomic.Pointer[func()]
	cutOff   atomic.Bool // from its engine's store
}

type hookedEngine struct {
	broker.Engine
	m *node
}

func (e hookedEngine) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	placements, err := e.Engine.Commit(ctx, c)
	if hook := e.m.onCommit.Load(); hook != nil && len(c.Appends) > 0 {
		(*hook)()
	}
	return placements, err
}

func (e hookedEngine) Health() error {
	if e.m.cutOff.Load() {
		return broker.Errorf(broker.CodeUnavailable, "the store is out of reach")
	}
	return e.Engine.Health()
}

func startTrio(t *testing.T) *trio {
	t.Parallel()
	store := must(local.Open(local.Options{Dir: t.TempDir(), JournalFileBytes: 1 << 20}))
	t.Cleanup(func() { _ = store.Close() })
	g := &trio{Fleet: testfleet.New(store), entry: &node{}, owner: &node{}, heir: &node{}}
	for _, m := range []*node{g.owner, g.entry, g.heir} {
		m.peers = must(net.Listen("tcp", "127.0.0.1:0"))
		if m.url = "https://" + m.peers.Addr().String(); m == g.owner {
			g.MoveTo(m.url)
		}
		s := setup{access: access.Options{AdminToken: adminToken}, api: Options{Metrics: &countedRequests{}}}
		m.weir = startOn(t, hookedEngine{g.Gateway(m.url), m}, s, m.peers).with(adminToken)
	}
	g.entry.createTopic("orders")
	return g
}

// die cuts the node off from the other gateways, as a kill would.
func (m *node) die() { _ = m.server.peers.Close() }

// acknowledgeAndWait sends a poll that acknowledges an event, and returns once it
// waits at the owner and entry has heard that the acknowledgement is stored.
func (g *trio) acknowledgeAndWait() <-chan reply {
	w := g.entry
	w.publish("orders", numbered(0, 1))
	target := "/v1/groups/billing/poll?wait=5m&ack=" + w.poll("billing", "topics=orders").Receipt
	var heard atomic.Bool
	ctx := httptrace.WithClientTrace(w.t.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(int, textproto.MIMEHeader) error { heard.Store(true); return nil },
	})
	request, recorder := httptest.NewRequestWithContext(ctx, http.MethodPost, target, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+w.token)
	replied := make(chan reply, 1)
	go func() {
		w.server.http.Handler.ServeHTTP(recorder, request)
		replied <- reply{t: w.t, request: target, status: recorder.Code, header: recorder.Header(), body: recorder.Body.String()}
	}()
	eventually(w.t, "the acknowledgement is known to be stored", heard.Load)
	g.owner.awaitPolls(1)
	return replied
}

func TestAReceiptAndATransactionWorkAtAnyGateway(t *testing.T) {
	g := startTrio(t)
	g.entry.publish("orders", numbered(0, 3))
	first := g.entry.poll("billing", "topics=orders&max=1")
	g.heir.settle("ack", first.Receipt).is(204)

	second := g.heir.poll("billing", "max=1")
	g.entry.do("POST /v1/commit", fmt.Sprintf(`{"events": [{"topic": "out", "key": "k", "value": 1}], "ack": {"group": "billing", "receipt": %q}}`, second.Receipt)).is(200)

	third := g.owner.poll("billing", "max=1")
	id := as[transaction](g.entry.do("POST /v1/transactions", `{"group": "billing"}`).is(201)).ID
	g.heir.do("POST /v1/topics/out/events?transaction="+id, `{"key": "k", "value": 2}`).is(200)
	g.entry.do("POST /v1/transactions/"+id+"/commit", fmt.Sprintf(`{"ack": {"group": "billing", "receipt": %q}}`, third.Receipt)).is(204)
	equal(t, g.heir.group("billing").Lag, 0)
	equal(t, len(g.entry.poll("audit", "topics=out").Events), 2)
}

func TestAWaitingPollFollowsItsGroupAndAcknowledgesOnce(t *testing.T) {
	for name, lose := range map[string]func(*node){"handover": func(*node) {}, "death": (*node).die} {
		t.Run(name, func(t *testing.T) {
			g := startTrio(t)
			waiting := g.acknowledgeAndWait()
			lose(g.owner)
			g.MoveTo("")
			g.MoveTo(g.heir.url)
			g.heir.awaitPolls(1)
			g.entry.publish("orders", numbered(1, 2))
			hasValues(t, as[pollReply]((<-waiting).is(200)).Events, "1")
		})
	}
}

func TestAPollThatLosesItsOwnerDoesNotDenyItsAcknowledgement(t *testing.T) {
	g := startTrio(t)
	waiting := g.acknowledgeAndWait()
	g.entry.cutOff.Store(true)
	g.MoveTo("")
	(<-waiting).fails(503, broker.CodeUnavailable, "the acknowledgement is stored")
}

func TestAForwardedPollEndsWhenItsClientLeavesOrItsGatewayStops(t *testing.T) {
	g := startTrio(t)
	conn := g.entry.dial("POST /v1/groups/billing/poll?topics=orders&wait=5m", g.entry.bearer(), "Content-Length: 0")
	g.owner.awaitPolls(1)
	conn.Close()
	g.owner.awaitPolls(0)

	waiting := g.entry.later("POST /v1/groups/billing/poll?wait=5m")
	g.owner.awaitPolls(1)
	g.entry.stop()
	hasValues(t, as[pollReply]((<-waiting).is(200)).Events)
}

func TestAPublishThatNeverReachedTheOwnerWaitsForTheNext(t *testing.T) {
	g := startTrio(t)
	g.owner.die()
	published := make(chan reply)
	go func() { published <- g.heir.do("POST /v1/topics/orders/events", `{"value": 0}`) }()
	eventually(t, "the body is held", func() bool { return g.heir.server.publishMemory.usedBytes.Load() > 0 })
	g.MoveTo(g.entry.url)
	(<-published).is(200)
	hasValues(t, g.heir.read("orders", "offset=0").Events, "0")
}

func TestAPublishThatTheOwnerMayHaveStoredIsNeitherRepeatedNorDenied(t *testing.T) {
	for _, fate := range []string{"dies", "pauses"} {
		t.Run(fate, func(t *testing.T) {
			g := startTrio(t)
			resume := make(chan struct{})
			defer close(resume)
			g.owner.onCommit.Store(new(func() {
				if fate == "dies" {
					g.owner.die()
				}
				g.MoveTo(g.heir.url)
				<-resume
			}))
			g.entry.do("POST /v1/topics/orders/events", `{"value": 0}`).fails(500, broker.CodeOutcomeUnknown, g.owner.url)
			hasValues(t, g.entry.read("orders", "offset=0").Events, "0")
		})
	}
}

func TestAForwardedRequestIsScopedChargedObservedAndAuditedOnce(t *testing.T) {
	g := startTrio(t)
	g.entry.do("PUT /v1/groups/secret", `{"topics": ["salaries"]}`).is(201)
	worker := g.entry.issue(`"consume": ["orders"], "groups": ["*"], "quota": {"requests_per_second": 1}`)
	worker.do("DELETE /v1/groups/secret", "", remoteHeader+": forged").fails(403, codeForbidden, "reads a topic")
	g.owner.with(worker.token).do("PUT /v1/groups/billing", `{"topics": ["orders"]}`).is(201) // its quota there is untouched

	var deletes []auditEntry
	for _, e := range as[auditList](g.heir.do("GET /v1/audit", "").is(200)).Entries {
		if e.Method == http.MethodDelete {
			deletes = append(deletes, e)
		}
	}
	if len(deletes) != 1 || deletes[0].Actor != "test" || deletes[0].Status != 403 || !strings.HasPrefix(deletes[0].Remote, "127.0.0.1:") {
		t.Errorf("audited %+v", deletes)
	}
	equal(t, strings.Count(g.entry.do("GET /metrics", "").body+g.owner.do("GET /metrics", "").body, "DELETE"), 1)
}

func TestAPollOverItsQuotaStillAcknowledgesAtTheOwner(t *testing.T) {
	g := startTrio(t)
	g.entry.publish("orders", numbered(0, 100))
	worker := g.entry.issue(`"consume": ["orders"], "groups": ["billing"], "quota": {"bytes_per_second": 10}`)
	receipt := worker.poll("billing", "topics=orders").Receipt
	worker.do("POST /v1/groups/billing/poll?ack="+receipt, "").fails(429, access.CodeQuotaExceeded, "the acknowledgement is stored")
	equal(t, g.owner.group("billing").Lag, 0)
}

// deaf is an engine whose gateway never hears of changes to state.
type deaf struct{ broker.Engine }

func (deaf) WatchState(string, chan<- struct{}) (stop func()) { return func() {} }

func TestATokenBeginsAndEndsAtOnceEvenOnAGatewayThatHearsNothing(t *testing.T) {
	g := startTrio(t)
	s := setup{access: access.Options{AdminToken: adminToken}}
	far := startOn(t, deaf{g.Gateway("far")}, s, must(net.Listen("tcp", "127.0.0.1:0")))
	holder := far.with(g.entry.issue(`"consume": ["orders"]`).token)
	g.entry.do("DELETE /v1/tokens/"+holder.id(), "").is(204)
	holder.do("GET /v1/identity", "").fails(401, access.CodeUnauthorized)
}

func TestJobsAreListedAsTheirOwnerSeesThem(t *testing.T) {
	g := startTrio(t)
	g.entry.do("PUT /v1/alerts/large", `{"input": "orders", "customer": "value.c", "id": "value.id", "amount": "value.a", "currency": "value.x"}`).is(201)
	g.heir.do("PUT /v1/customers/ann/thresholds/EUR", `{"amount": "5"}`).is(200)
	g.entry.publish("orders", `{"value": {"c": "ann", "id": 1, "a": "9", "x": "EUR"}}`)
	eventually(t, "the listing shows the alert", func() bool {
		rules := as[ruleList](g.heir.do("GET /v1/alerts", "").is(200)).Rules
		return len(rules) == 1 && rules[0].State == "streaming" && rules[0].Alerts == 1
	})
	equal(t, strings.Count(g.entry.do("GET /v1/customers/ann/alerts", "").is(200).body, `"offset"`), 1)
}

func TestThePeerListenerAnswersOnlyGateways(t *testing.T) {
	g := startTrio(t)
	stranger := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // it has no certificate of its own
	}}
	if response, err := stranger.Get(g.owner.url + "/healthz"); err == nil {
		response.Body.Close()
		t.Fatalf("a client without the key got %s", response.Status)
	}
}
