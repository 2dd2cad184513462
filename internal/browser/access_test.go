package browser

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/eventweir/weir/internal/testweir"
)

const adminToken = "the-console-tests-admin-token"

func startGuarded(t *testing.T) *testweir.Server {
	t.Helper()
	weir := testweir.Start(t, "--admin-token", adminToken)
	weir.SetToken(adminToken)
	return weir
}

// signIn uses the keyboard alone.
func (b *tab) signIn(secret string) {
	b.t.Helper()
	b.await(`document.activeElement === control('Token')`)
	b.fill("Token", secret)
	b.press(kb.Enter)
}

func (b *tab) expectSections(want ...string) {
	b.t.Helper()
	b.see("Sign out")
	if got := evaluate[[]string](b, `all('aside nav a').map((link) => link.textContent)`); !slices.Equal(got, want) {
		b.t.Errorf("sections = %q, want %q", got, want)
	}
}

func TestAdministratorCreatesAndRevokesAToken(t *testing.T) {
	t.Parallel()
	weir := startGuarded(t)
	publishNumbered(t, weir, "orders", 0, 1)
	publishNumbered(t, weir, "salaries", 0, 1)
	admin := open(t, weir, "tokens")
	admin.signIn("not-the-token")
	admin.see("Not signed in")
	admin.signIn(adminToken)
	admin.click("Create token")
	admin.fill("Name", "reporting")
	admin.fill("Consume from", "orders*")
	admin.click("Create")
	admin.see("Copy it now")
	secret := evaluate[string](admin, `all('pre')[0].textContent`)
	admin.click("Done")
	admin.see("reporting consume orders*")
	admin.await(`!document.body.textContent.includes(a)`, secret)

	reader := open(t, weir, "")
	reader.signIn(secret)
	reader.expectSections("Overview", "Topics")
	reader.see("Busiest topics")
	reader.seeNo("salaries")
	reader.click("orders")
	reader.see(`"event 0"`)
	reader.seeNo("Publish event")
	reader.click("Live tail")
	reader.see("live 0 events")

	admin.click("Revoke reporting")
	admin.click("Revoke token")
	admin.see("No tokens yet")
	reader.see("Not signed in")
	reader.seeNo("orders")

	admin.click("Audit log")
	admin.see("POST /v1/tokens", "DELETE /v1/tokens/")
	admin.await(`sessionStorage.length === 1 && localStorage.length === 0 && document.cookie === ''`)

	weir.SetToken(secret)
	var problem *testweir.Problem
	if err := weir.Call("GET", "/v1/identity", nil, nil); !errors.As(err, &problem) || problem.Status != http.StatusUnauthorized {
		t.Errorf("the revoked token got %v, want 401", err)
	}
}

func TestCustomerSeesOnlyTheirOwnPage(t *testing.T) {
	t.Parallel()
	weir := startGuarded(t)
	send(t, weir, "PUT", "/v1/alerts/large",
		`{"input": "payments", "customer": "value.customer", "id": "value.id", "amount": "value.amount", "currency": "value.currency"}`)
	token := call[struct{ Token string }](t, weir, "POST", "/v1/tokens", `{"name": "app", "customer": "7"}`).Token
	b := open(t, weir, "")
	b.signIn(token)
	b.expectSections("MyBank")
	b.see("Customer 7", "No alerts yet")
	b.fill("Amount", "100")
	b.click("Set threshold")
	b.see("EUR 100.00")
	send(t, weir, "POST", "/v1/topics/payments/events", `{"value": {"customer": "7", "id": "t1", "amount": "250.5", "currency": "EUR"}}`)
	b.see("250.50 EUR")
	b.click("Remove the EUR threshold")
	b.see("None in EUR")
}

func TestTokenWithASmallQuotaStillLoadsAPage(t *testing.T) {
	t.Parallel()
	weir := startGuarded(t)
	for _, topic := range []string{"first", "second", "third"} {
		publishNumbered(t, weir, topic, 0, 1)
	}
	token := call[struct{ Token string }](t, weir, "POST", "/v1/tokens",
		`{"name": "slow", "consume": ["*"], "quota": {"requests_per_second": 2}}`).Token
	b := open(t, weir, "")
	b.signIn(token)
	b.see("Busiest topics", "3 events")
}
