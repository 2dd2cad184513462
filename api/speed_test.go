package api

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/eventweir/weir/broker"
)

// forgetfulEngine stores no events, which leaves the cost of this package alone.
type forgetfulEngine struct{ broker.Engine }

func (forgetfulEngine) Commit(_ context.Context, c broker.Commit) ([]broker.Placement, error) {
	return make([]broker.Placement, len(c.Appends)), nil
}

// discardingWriter has no connection, and so no deadline to set.
type discardingWriter struct{ http.ResponseWriter }

func (discardingWriter) Write(p []byte) (int, error)      { return len(p), nil }
func (discardingWriter) SetWriteDeadline(time.Time) error { return nil }

func BenchmarkPublishHandler(b *testing.B) {
	w := start(b, func(s *setup) { s.wrap = func(e broker.Engine) broker.Engine { return forgetfulEngine{e} } })
	for _, events := range []int{1, 100} {
		body := strings.Repeat(`{"key":"customer-42","value":{"data":"`+strings.Repeat("x", 244)+`"}}`+"\n", events)
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			reader, recorder := strings.NewReader(body), httptest.NewRecorder()
			request := httptest.NewRequest("POST", "http://127.0.0.1:8080/v1/topics/orders/events", reader)
			request.Header.Set("Content-Type", "application/json")
			b.ReportAllocs()
			for b.Loop() {
				reader.Reset(body)
				w.server.http.Handler.ServeHTTP(discardingWriter{recorder}, request)
			}
			equal(b, recorder.Code, 200)
		})
	}
}

// BenchmarkAdmission is what a scoped token with a quota adds to a request.
func BenchmarkAdmission(b *testing.B) {
	w := startGuarded(b)
	holder := w.issue(`"publish": ["orders*"], "expires": "1h", "quota": {"bytes_per_second": "1GB"}`)
	x := &exchange{server: w.server, ctx: b.Context(), request: httptest.NewRequest("POST", "/", nil), path: gin.Params{{Key: "topic", Value: "orders"}}}
	x.request.Header.Set("Authorization", "Bearer "+holder.token)
	b.ReportAllocs()
	for b.Loop() {
		if err := x.admit(&route{rule: publisher}); err != nil {
			b.Fatal(err)
		}
	}
}
