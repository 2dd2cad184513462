package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testweir"
)

// tab uses the console as a person does: it finds controls by their labels, and
// presses them with the mouse. Its test fails if the page throws, logs, breaks its
// content policy or asks anything of another origin.
type tab struct {
	t      *testing.T
	ctx    context.Context
	origin string

	mu     sync.Mutex
	faults []string
}

func open(t *testing.T, weir *testweir.Server, fragment string) *tab {
	t.Helper()
	return openAt(t, "http://"+weir.Process().Addr, fragment)
}

func openAt(t *testing.T, origin, fragment string) *tab {
	t.Helper()
	b := &tab{t: t, origin: origin}
	ctx, closeTab := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext(), chromedp.WithListener(b.observe))
	b.ctx = ctx
	t.Cleanup(func() {
		closeTab()
		for _, fault := range b.takeFaults() {
			t.Error(fault)
		}
	})
	check(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900), chromedp.Navigate(origin+"/#/"+fragment)))
	return b
}

func (b *tab) observe(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, "the page threw: "+asJSON(e.ExceptionDetails))
	case *runtime.EventConsoleAPICalled:
		b.faults = append(b.faults, "the page logged: "+asJSON(e.Args))
	case *log.EventEntryAdded:
		// Chromium logs every refusal by the API, which is for the page to handle.
		refusal := strings.HasPrefix(e.Entry.URL, b.origin+"/v1/")
		if !refusal && e.Entry.Level == "error" {
			b.faults = append(b.faults, "Chromium logged: "+e.Entry.Text+" "+e.Entry.URL)
		}
	case *network.EventRequestWillBeSent:
		// Chromium draws the icons of its own controls from data URLs.
		if url := e.Request.URL; !strings.HasPrefix(url, b.origin+"/") && !strings.HasPrefix(url, "data:") {
			b.faults = append(b.faults, "the page requested "+url)
		}
	}
}

func (b *tab) takeFaults() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	faults := b.faults
	b.faults = nil
	return faults
}

// finders look within the open dialog, if there is one.
const finders = `
const scope = [...document.querySelectorAll('dialog[open]')].at(-1) ?? document;
const all = (selector) => [...scope.querySelectorAll(selector)];
const named = (selector, name) => all(selector).find((e) => (e.ariaLabel ?? e.textContent) === name && !e.disabled);
const control = (label) => named('label > span', label)?.parentNode.control ?? named('input', label);`

// evaluate returns the value of a JavaScript expression, in which a and b are the arguments.
func evaluate[T any](b *tab, expression string, args ...string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	script := fmt.Sprintf("((a, b) => {%s return %s})(...%s ?? [])", finders, expression, asJSON(args))
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](script))
	check(b.t, err)
	return value
}

func (b *tab) await(condition string, args ...string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !evaluate[bool](b, "Boolean("+condition+")", args...); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("still false: %s with %q\nThe page reads:\n%.3000s", condition, args, b.text())
		}
	}
}

const pageText = `document.body.innerText.replace(/\s+/g, ' ')`

func (b *tab) text() string { return evaluate[string](b, pageText) }

// see waits for each text. Any run of white space on the page counts as one space.
func (b *tab) see(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(pageText+`.includes(a)`, text)
	}
}

func (b *tab) seeNo(text string) {
	b.t.Helper()
	b.await(`!`+pageText+`.includes(a)`, text)
}

func (b *tab) click(name string) {
	b.t.Helper()
	b.clickOn(`named('button, a', a)`, name)
}

func (b *tab) clickOn(element string, args ...string) {
	b.t.Helper()
	b.await(element, args...)
	// A toast goes by itself, but until then it may cover the element.
	at := evaluate[[2]float64](b, `((e) => {
		document.getElementById('toasts').replaceChildren();
		e.scrollIntoView({block: 'center'});
		const box = e.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+element+`)`, args...)
	check(b.t, chromedp.Do(b.ctx, chromedp.MouseClickXY(at[0], at[1])))
}

// fill replaces the text of the labelled field.
func (b *tab) fill(label, text string) {
	b.t.Helper()
	b.await(`control(a) && (control(a).focus(), control(a).select(), true)`, label)
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	check(b.t, err)
}

// choose picks an option, or sets a date.
func (b *tab) choose(label, choice string) {
	b.t.Helper()
	b.await(`((e) => {
		if (!e) return false;
		e.value = e.options ? [...e.options].find((o) => o.text === b).value : b;
		return ['input', 'change'].map((type) => e.dispatchEvent(new Event(type, {bubbles: true})));
	})(control(a))`, label, choice)
}

func (b *tab) press(keys string) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, chromedp.KeyEvent(keys)))
}

// column returns the cells of the table's column that has the title.
func (b *tab) column(title string) []string {
	b.t.Helper()
	return evaluate[[]string](b, `((th) => [...th.closest('table').tBodies[0].rows].map((r) => r.cells[th.cellIndex].textContent))(named('th', a))`, title)
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

var check = expect.NoError

// call sends JSON text, unless it is empty, and returns the reply.
func call[Reply any](t *testing.T, weir *testweir.Server, method, path, body string) (reply Reply) {
	t.Helper()
	var request any
	if body != "" {
		request = json.RawMessage(body)
	}
	check(t, weir.Call(method, path, request, &reply))
	return reply
}

func send(t *testing.T, weir *testweir.Server, method, path, body string) {
	t.Helper()
	call[struct{}](t, weir, method, path, body)
}

// publishNumbered publishes the values "event FROM" up to "event TO-1", over ten keys.
func publishNumbered(t *testing.T, weir *testweir.Server, topic string, from, to int) {
	t.Helper()
	var events []testweir.Event
	for i := from; i < to; i++ {
		events = append(events, testweir.Event{Key: fmt.Sprint("key-", i%10), Value: fmt.Sprint("event ", i)})
	}
	_, err := weir.Publish(topic, events...)
	check(t, err)
}
