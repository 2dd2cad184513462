package kafkawire

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/expect"
)

var ordersOnly = access.Scopes{Consume: access.Patterns{"orders"}, Groups: access.Patterns{"billing*"}}

func TestStrangersGetNothingButGreetings(t *testing.T) {
	t.Parallel()
	f := startSecured(t, patient)
	for key, h := range handlerTable() {
		size := uint32(100)
		if h.traits&greeting != 0 {
			size = maxGreetingBytes + 1
		}
		w := f.dial()
		_, err := w.Write(headOf(size, kmsg.Key(key), h.maxVersion))
		f.must(err)
		w.wantClosed()
	}

	w := f.dial()
	for range maxGreetings {
		ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{})
	}
	w.send(&kmsg.ApiVersionsRequest{})
	w.wantClosed()

	w = f.dial()
	wantCode(t, "a wrong token", w.authenticate(adminToken+"x").ErrorCode, kerr.SaslAuthenticationFailed)
	w.wantClosed()

	_, customer := f.issue(access.Token{Scopes: access.Scopes{Customer: "7"}})
	wantCode(t, "a token with no names", f.dial().authenticate(customer).ErrorCode, kerr.SaslAuthenticationFailed)

	w = f.dial()
	early := &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00\x00" + adminToken)}
	wantCode(t, "no handshake", ask[*kmsg.SASLAuthenticateResponse](w, early).ErrorCode, kerr.IllegalSaslState)
	w.wantClosed()

	scram := ask[*kmsg.SASLHandshakeResponse](f.dial(), &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"})
	wantCode(t, "SCRAM", scram.ErrorCode, kerr.UnsupportedSaslMechanism)
	same(t, "the mechanisms offered", scram.SupportedMechanisms, []string{"PLAIN"})

	startSecured(t, func(o *Options) { o.HandshakeTimeout = 50 * time.Millisecond }).dial().wantClosed()
}

func TestATokenMayComeBareAfterTheOldHandshake(t *testing.T) {
	t.Parallel()
	f := startSecured(t)
	present := func(token string) *wire {
		w, message := f.dial(), "\x00user\x00"+token
		ask[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
		_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
		f.must(err)
		return w
	}
	present("wrong").wantClosed()
	w := present(adminToken)
	same(t, "the answer", w.readFrame(), []byte{})
	ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{})
}

func TestAConnectionEndsWithItsToken(t *testing.T) {
	t.Parallel()
	f := startSecured(t)
	id, revoked := f.issue(access.Token{Scopes: ordersOnly})
	w := f.dialAs(revoked)
	f.must(f.authority.Tokens.Revoke(t.Context(), id))
	w.wantClosed()

	expect.WithTimeout(t, 300*time.Millisecond, func(t testing.TB, lifetime time.Duration) {
		f := startSecured(t)
		_, brief := f.issue(access.Token{Scopes: ordersOnly, Expires: time.Now().Add(lifetime)})
		f.dialAs(brief).wantClosed()
	})
}

func TestAPrefixDoesNotOpenDeadLettersToAProducer(t *testing.T) {
	t.Parallel()
	f := startSecured(t)
	f.createTopic("orders.dead", 1)
	_, token := f.issue(access.Token{Scopes: access.Scopes{Publish: access.Patterns{"orders*"}}})
	refused := f.dialAs(token).produced(produceTo("orders.dead", plainBatch("forged")))[0]
	wantCode(t, "a produce", refused.ErrorCode, kerr.TopicAuthorizationFailed)
	same(t, "it says why", strings.Contains(*refused.ErrorMessage, `ends in ".dead"`), true)
}

func TestAQuotaSlowsAConnectionDown(t *testing.T) {
	t.Parallel()
	f := startSecured(t)
	_, token := f.issue(access.Token{Scopes: ordersOnly, Quota: access.Quota{RequestsPerSecond: 20}})
	w, began := f.dialAs(token), time.Now()
	for range 30 { // a second's burst, and half a second's more
		ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{})
	}
	if took := time.Since(began); took < 450*time.Millisecond {
		t.Fatalf("took only %s", took)
	}
}

func TestGroupsAndAdministrationKeepToScopesAndAreAudited(t *testing.T) {
	t.Parallel()
	f := startSecured(t, func(o *Options) { o.IsJobGroup = func(group string) bool { return group == "billing-job" } })
	f.createTopic("orders", 1)
	f.createTopic("salaries", 1)
	_, token := f.issue(access.Token{Scopes: ordersOnly})
	w, admin := f.dialAs(token), f.dialAs(adminToken)
	wantCode(t, "the administrator's commit", admin.commit("billing-hr", outsider, "salaries", 0, 1), nil)
	wantCode(t, "the administrator's commit", admin.commit("payroll", outsider, "salaries", 0, 1), nil)

	same(t, "the topics listed", w.topics(nil, false), []string{"orders: 1"})
	same(t, "topics asked for", w.topics([]string{"salaries", "absent"}, true), []string{"salaries: TOPIC_AUTHORIZATION_FAILED", "absent: TOPIC_AUTHORIZATION_FAILED"})
	same(t, "the groups listed", w.groupStates(), []string{"billing-hr: Empty"})
	same(t, "offsets in a topic out of scope", w.offsets("billing-hr"), nil)
	wantCode(t, "a topic out of scope", w.commit("billing", outsider, "salaries", 0, 1), kerr.TopicAuthorizationFailed)
	wantCode(t, "its own group", w.commit("billing", outsider, "orders", 0, 1), nil)
	for _, group := range []string{"payroll", "billing-hr", "billing-job"} {
		wantCode(t, "a join of "+group, ask[*kmsg.JoinGroupResponse](w, joinRequest(group, "orders")).ErrorCode, kerr.GroupAuthorizationFailed)
		wantCode(t, "a commit in "+group, w.commit(group, outsider, "orders", 0, 1), kerr.GroupAuthorizationFailed)
	}
	wantCode(t, "a description", w.describeGroup("billing-hr").ErrorCode, kerr.GroupAuthorizationFailed)
	wantCode(t, "DeleteGroups", w.deleteGroup("payroll"), kerr.GroupAuthorizationFailed)

	wantCode(t, "CreateTopics", w.create("orders").ErrorCode, kerr.TopicAuthorizationFailed)
	wantCode(t, "IncrementalAlterConfigs", w.alter("orders", "retention.ms=1").ErrorCode, kerr.TopicAuthorizationFailed)
	trim := &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: "orders", Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, 1)}}}
	wantCode(t, "DeleteRecords", ask[*kmsg.DeleteRecordsResponse](w, trim).Topics[0].Partitions[0].ErrorCode, kerr.TopicAuthorizationFailed)
	remove := &kmsg.DeleteTopicsRequest{TopicNames: []string{token, "orders", "salaries"}}
	wantCode(t, "DeleteTopics", ask[*kmsg.DeleteTopicsResponse](w, remove).Topics[1].ErrorCode, kerr.TopicAuthorizationFailed)
	ask[*kmsg.DeleteTopicsResponse](admin, remove)

	entries, err := f.authority.Audit.List(t.Context())
	f.must(err)
	var audited []string
	for _, e := range entries {
		audited = append(audited, fmt.Sprint(e.Actor, " ", e.Method, " ", e.Path, " ", e.Status))
	}
	slices.Sort(audited)
	same(t, "the audit log", audited, []string{
		"admin DeleteTopics kafka:topics/orders 200", "admin DeleteTopics kafka:topics/salaries 200",
		"test CreateTopics kafka:topics/orders 403", "test DeleteGroups kafka:groups/payroll 403", "test DeleteRecords kafka:topics/orders 403",
		"test DeleteTopics kafka:topics/%5Btoken%5D 403", "test IncrementalAlterConfigs kafka:topics/orders 403",
	})
}
