package browser

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/eventweir/weir/internal/testweir"
)

// steadyOrigin proxies to weir, whose port changes when it restarts.
func steadyOrigin(t *testing.T, weir *testweir.Server) string {
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			if p := weir.Process(); p != nil {
				r.Out.URL.Scheme, r.Out.URL.Host = "http", p.Addr
			}
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     log.New(io.Discard, "", 0),
	})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestOutageIsShownAndTheTailResumes(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	send(t, weir, "PUT", "/v1/topics/orders", `{}`)
	b := openAt(t, steadyOrigin(t, weir), "topics/orders?tab=tail")
	b.see("live 0 events")
	publishNumbered(t, weir, "orders", 0, 3)
	b.see("3 events received")

	weir.Kill()
	b.see("Cannot reach Weir", "reconnecting", `"event 2"`)
	weir.Restart()
	publishNumbered(t, weir, "orders", 3, 5)
	b.see("live 5 events received")
	b.seeNo("Cannot reach Weir")
}

func TestOverviewChartsThroughputAndLag(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	publishNumbered(t, weir, "orders", 0, 1)
	send(t, weir, "PUT", "/v1/groups/billing", `{"topics": ["orders"]}`)
	b := open(t, weir, "")
	b.see("Throughput 0 events/s")
	publishNumbered(t, weir, "orders", 1, 700)
	b.see("Consumer lag 700 events")
	b.await(`document.querySelector('.chart path.line').getBBox().height > 0`)
}

func TestEveryPageFitsAPhoneAndLabelsItsControls(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	const topic = "a-topic-whose-name-is-much-too-long-for-the-width-of-a-phone"
	publishNumbered(t, weir, topic, 0, 5)
	send(t, weir, "PUT", "/v1/groups/billing", `{"topics": ["`+topic+`"]}`)
	b := open(t, weir, "")
	check(t, chromedp.Do(b.ctx, chromedp.EmulateViewport(360, 740)))
	for _, page := range []struct{ fragment, text string }{
		{"overview", "Busiest topics"},
		{"topics", "Create topic"},
		{"topics/" + topic, "Page 1"},
		{"topics/" + topic + "?tab=partitions", "Next offset"},
		{"topics/missing", "No such topic"},
		{"groups", "Create group"},
		{"groups/billing", "Lag by partition"},
		{"groups/billing?tab=settings", "Backoff"},
		{"pipeline", "No jobs yet"},
		{"mybank", "No alert rule yet"},
		{"tokens", "--admin-token"},
		{"audit", "Administrative changes"},
		{"nowhere/%", "Nothing to show here"},
	} {
		b.await(`location.hash = '#/' + a`, page.fragment)
		b.see(page.text)
		b.await(`document.documentElement.scrollWidth <= innerWidth`)
		b.await(`all('input, select, textarea').every((e) => e.labels.length > 0 || e.ariaLabel)`)
	}
}
