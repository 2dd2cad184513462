package api

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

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
