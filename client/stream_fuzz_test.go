package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/eventweir/weir/client"
)

// cannedStream answers one request with its text, and ends the test's stream at
// the next. It uses no network.
type cannedStream struct {
	text     string
	stop     func()
	answered bool
}

func (s *cannedStream) RoundTrip(*http.Request) (*http.Response, error) {
	if s.answered {
		s.stop()
		return nil, context.Canceled
	}
	s.answered = true
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}},
		Body: io.NopCloser(strings.NewReader(s.text)),
	}, nil
}

func FuzzACutStreamYieldsExactlyItsWholeEvents(f *testing.F) {
	f.Add("data: x\n\n", uint16(150), false)
	f.Add("", uint16(1000), true)
	f.Fuzz(func(t *testing.T, value string, cut uint16, crlf bool) {
		value = strings.ToValidUTF8(value, "?")
		quoted, _ := json.Marshal(value)
		var stream string
		want := 0
		for offset := range 3 {
			message := fmt.Sprintf("id: c%d\ndata: {\"offset\":%[1]d,\"text\":%s}\n\n", offset, quoted)
			if crlf {
				message = strings.ReplaceAll(message, "\n", "\r\n")
			}
			if stream += message; len(strings.TrimSuffix(stream, "\n")) < int(cut) || crlf && len(stream)-1 == int(cut) {
				want++ // a lone CR ends a line too
			}
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		canned := &cannedStream{text: stream[:min(int(cut), len(stream))], stop: stop}
		c, err := client.New("http://127.0.0.1", client.Options{HTTPClient: &http.Client{Transport: canned}})
		if err != nil {
			t.Fatal(err)
		}
		got := 0
		for item, err := range c.Stream(ctx, "t", client.StreamOptions{OnError: func(error) { stop() }}) {
			if err != nil || item.Record == nil || item.Record.Offset != int64(got) || string(item.Record.Value) != value || item.Cursor != fmt.Sprint("c", got) {
				t.Fatalf("item %d is %+v, %v", got, item, err)
			}
			got++
		}
		if got != want {
			t.Fatalf("%d events from the first %d bytes of %q, want %d", got, cut, stream, want)
		}
	})
}
