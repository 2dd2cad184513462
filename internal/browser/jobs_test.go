package browser

import (
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

// hurry makes the page refresh after 250 ms where it would wait 2 s.
func (b *tab) hurry() {
	b.t.Helper()
	b.await(`((wait) => window.setTimeout = (f, ms) => wait(f, ms === 2000 ? 250 : ms))(setTimeout)`)
}

// rewrite edits the definition in the open dialog, by pairs of an old text and a new one.
func (b *tab) rewrite(pairs ...string) {
	b.t.Helper()
	b.await(`control('Definition')`)
	text := evaluate[string](b, `control('Definition').value`)
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			b.t.Fatalf("the definition has no %q:\n%s", pairs[i], text)
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	if strings.Contains(text, "example.com") {
		b.t.Fatalf("the definition names a host that is not the test's:\n%s", text)
	}
	b.fill("Definition", text)
}

// create submits a template, as changed by rewrite.
func (b *tab) create(noun, name, template string, pairs ...string) {
	b.t.Helper()
	b.click("Create " + noun)
	b.fill("Name", name)
	b.choose("Start from", template)
	b.rewrite(pairs...)
	b.click("Create")
}

func (b *tab) remove(noun, name string) {
	b.t.Helper()
	b.click("Delete")
	b.fill("Type "+name+" to confirm", name)
	b.click("Delete " + noun)
}

func TestMirrorIsManagedWithoutLosingItsSecret(t *testing.T) {
	t.Parallel()
	const secret = "the-primary-admin-token-0123456789"
	primary, weir := testweir.Start(t, "--admin-token", secret), testweir.Start(t, "--push-allow", "127.0.0.0/8")
	primary.SetToken(secret)
	publishNumbered(t, primary, "orders", 0, 12)
	publishNumbered(t, primary, "refunds", 0, 3)
	address := "http://" + primary.Process().Addr

	b := open(t, weir, "connectors")
	b.hurry()
	b.see("No connectors yet")
	b.create("connector", "standby", "Mirror from another Weir",
		"https://primary.example.com", address, `"token": ""`, `"token": "`+secret+`"`, `"groups": []`, `"refresh": "1ms"`)
	b.see("line 10: mirror.refresh")
	b.rewrite("1ms", "50ms")
	b.click("Create")
	b.see("standby streaming", "Copies orders from "+address)
	b.see("orders orders copying 0 12")

	b.click("Configure")
	b.rewrite("xxxxx", "xxxxx-2", `"orders"`, `"orders", "refunds"`)
	b.click("Save")
	b.see("mirror.from.token: it has the stand-in for a secret")
	b.rewrite("xxxxx-2", "xxxxx")
	b.click("Save")
	b.see("refunds refunds copying 0 3")
	b.await(`!document.body.textContent.includes(a)`, secret)

	b.click("Configure")
	send(t, weir, "PUT", "/v1/connectors/standby", `{"paused": true}`)
	b.click("Save")
	b.see("standby has been changed since this opened")
	b.click("Cancel")
	b.see("standby paused")

	b.click("Connectors")
	b.create("connector", "standby", "Mirror to Kafka", "kafka.example.com:9092", primary.Process().Addr)
	b.see("The connector standby exists already")
	b.click("Cancel")
	primary.Kill()
	b.click("standby")
	b.click("Resume")
	b.see("standby retrying")
	b.click("Retry now")
	b.see("Retrying standby")
	b.click("Connectors")
	b.see("standby Mirror retrying – –")
	b.see("connection refused")
	b.click("Overview")
	b.see("Needs attention")
	b.click("standby")
	b.remove("connector", "standby")
	b.see("No connectors yet")
}

func TestWindowsShowTheirLateEventsAndCanBeChanged(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	send(t, weir, "PUT", "/v1/topics/payments", `{"partitions": 1}`)
	for _, at := range []string{"12:00", "12:01", "12:02", "09:00"} {
		send(t, weir, "POST", "/v1/topics/payments/events", `{"time": "2020-03-01T`+at+`:00Z", "value": {"customer": "ann", "amount": "1.50"}}`)
	}
	b := open(t, weir, "pipeline")
	b.hurry()
	b.create("enricher", "spending", "Sliding window")
	b.see("The window recent did not count 1 late event", "recent sliding 10m 1m 3 of 1,000,000")

	b.click("Pipeline")
	b.see("did not count 1 late event", "Windows recent")
	b.click("1")
	b.see("enricher.spending", "payments/0 at 3")

	b.click("Pipeline")
	b.click("spending")
	b.click("Configure")
	b.rewrite(`"grace": "1m"`, `"grace": "5m"`)
	b.click("Save")
	b.see("recent sliding 10m 5m 3 of 1,000,000")
	b.click("Configure")
	b.rewrite(`"10m"`, `"20m"`)
	b.see("discards for good what has been counted in: recent")
	b.click("Discard that and save")
	b.see("recent sliding 20m 5m 0 of 1,000,000")
	b.remove("enricher", "spending")
	b.see("No jobs yet")
}
