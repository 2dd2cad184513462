package browser

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/eventweir/weir/internal/testweir"
)

func TestEventContentStaysText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=/x onerror="document.title='ran'"><script>document.title='ran'</script>`
	weir := testweir.Start(t)
	b := open(t, weir, "topics")
	b.see("No topics yet")
	send(t, weir, "PUT", "/v1/topics/notes", `{}`)
	b.click("notes")
	b.click("Live tail")
	b.see("live 0 events")
	send(t, weir, "POST", "/v1/topics/notes/events",
		fmt.Sprintf(`{"id": %[1]s, "key": %[1]s, "type": %[1]s, "text": %[1]s, "headers": {%[1]s: %[1]s, "value": "a\u202eb"}}`, asJSON(markup)))

	for _, section := range []string{"Live tail", "Events"} {
		b.click(section)
		b.await(`named('[aria-current]', a)`, section)
		b.clickOn(`all('tr.opens button')[0]`)
		b.see(`value a\u202eb`)
		if n := strings.Count(evaluate[string](b, `scope.innerText`), markup); n != 6 {
			t.Errorf("%s: the details show the markup %d times, want it as id, key, type, value, header name and header value", section, n)
		}
		b.await(`!document.querySelector('main img, main script, dialog img, dialog script') && document.title === 'notes · Weir'`)
		b.press(kb.Escape)
		b.await(`scope === document && document.activeElement.closest('tr.opens')`)
	}
}

// This also shows that a tab notices a breach of the policy.
func TestPolicyRefusesToMakeMarkupOfAString(t *testing.T) {
	t.Parallel()
	b := open(t, testweir.Start(t), "")
	b.see("No events yet")
	b.await(`(() => { try { document.body.innerHTML = '<p>'; } catch { return true; } })()`)
	b.see("No events yet")
	if faults := b.takeFaults(); len(faults) != 1 || !strings.Contains(faults[0], "TrustedHTML") {
		t.Errorf("faults = %q, want one about TrustedHTML", faults)
	}
}

func TestNumbersKeepTheirDigits(t *testing.T) {
	t.Parallel()
	const value = `{"z":12345678901234567890123,"1":10.50,"value":[1e400,-0.0,{}],"s":"\"},\\"}`
	weir := testweir.Start(t)
	send(t, weir, "PUT", "/v1/topics/sums", `{"partitions": 1}`)
	b := open(t, weir, "topics/sums?tab=tail")
	b.see("live 0 events")

	b.click("Publish event")
	b.fill("Value", `1, "key": "smuggled"`)
	b.click("Publish")
	b.see("The value is not JSON")
	b.fill("Value", value)
	b.fill("Headers", "via: console")
	b.click("Publish")
	b.see("Published to partition 0 at offset 0", value)

	type event struct{ Text string }
	stored := call[struct{ Events []event }](t, weir, "GET", "/v1/topics/sums/partitions/0/events?encoding=text", "").Events
	if !slices.Equal(stored, []event{{value}}) {
		t.Errorf("stored %q, want %s", stored, value)
	}
	b.click("Events")
	b.see("Page 1, 1 event", value)
	b.clickOn(`all('tr.opens button')[0]`)
	b.see("via console", `{ "z": 12345678901234567890123, "1": 10.50, "value": [ 1e400, -0.0, {} ], "s": "\"},\\" }`)
}
