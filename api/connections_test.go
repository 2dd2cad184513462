package api

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"testing"
)

func TestAConnectionThatHasPublishedIsStillWatchedDuringAPoll(t *testing.T) {
	w := start(t, alone)
	const publish, event = "POST /v1/topics/orders/events", `{"value": 1}`
	conn := w.dial(publish, fmt.Sprint("Content-Length: ", len(event)))
	must(fmt.Fprintf(conn, "%[1]s%[2]s HTTP/1.1\r\nHost: %[3]s\r\nContent-Length: %[4]d\r\n\r\n%[1]s", event, publish, w.address, len(event)))
	replies := bufio.NewReader(conn)
	for range 2 {
		reply, err := http.ReadResponse(replies, nil)
		if err != nil {
			t.Fatal(err)
		}
		must(io.Copy(io.Discard, reply.Body))
		reply.Body.Close()
		equal(t, reply.StatusCode, http.StatusOK)
	}
	equal(t, w.stored("orders"), 2)

	must(fmt.Fprintf(conn, "POST /v1/groups/billing/poll?topics=quiet&wait=5m HTTP/1.1\r\nHost: %s\r\n\r\n", w.address))
	eventually(t, "the poll to wait", func() bool { return w.server.waiting.Load() == 1 })
	conn.Close()
	eventually(t, "the poll to end", func() bool { return w.server.waiting.Load() == 0 })
}
