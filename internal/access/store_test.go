package access

import (
	"fmt"
	"testing"

	"github.com/eventweir/weir/broker/local"
)

func newStore(t *testing.T) Store {
	engine := must(local.Open(local.Options{Dir: t.TempDir(), JournalFileBytes: 1 << 20}))
	t.Cleanup(func() { _ = engine.Close() })
	return engine
}

var guarded = Options{AdminToken: "the-administrators-token"}

func TestAnotherProcessLearnsOfTokensByRefreshing(t *testing.T) {
	store := newStore(t)
	here, there := must(Open(t.Context(), store, guarded)), must(Open(t.Context(), store, guarded))
	token, secret, err := here.Tokens.Issue(t.Context(), Token{Name: "ci", Scopes: Scopes{Monitor: true}})
	if err != nil || there.Tokens.Refresh(t.Context()) != nil {
		t.Fatal(err)
	}
	header := "bearer " + secret
	waiting, release := expect(t, there, header, "").Bind(t.Context())
	defer release()
	if allocations := testing.AllocsPerRun(100, func() { _, _ = there.Authenticate(waiting, header) }); allocations > 0 {
		t.Errorf("recognising a token takes %v allocations", allocations)
	}

	if err := here.Tokens.Revoke(t.Context(), token.ID); err != nil || there.Tokens.Refresh(t.Context()) != nil {
		t.Fatal(err)
	}
	<-waiting.Done()
	expect(t, there, header, "revoked")
}

func TestScopedTokensAndRoutineWorkCannotPushAdministratorsOutOfTheAuditLog(t *testing.T) {
	audit := must(Open(t.Context(), newStore(t), guarded)).Audit
	audit.keep = 3
	for i := range 10 {
		by := &Principal{Token: Token{Scopes: Scopes{Admin: i < 7}}}
		audit.Record(t.Context(), by, Entry{Path: fmt.Sprint(i), Routine: i >= 4})
	}
	var got string
	for _, e := range must(audit.List(t.Context())) {
		got += e.Path
	}
	if got != "987321" {
		t.Errorf("the log holds %s", got)
	}
}
