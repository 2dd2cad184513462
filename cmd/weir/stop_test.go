package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

func TestAGracefulStopAnswersWaitingPolls(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		s := testweir.Start(t)
		answered := make(chan error, 1)
		go func() {
			_, err := s.Poll("g", "topics=t&wait=5m")
			answered <- err
		}()
		waitFor(t, "the poll to create its group", func() bool { return s.Call(http.MethodGet, "/v1/groups/g", nil, nil) == nil })
		s.Process().Signal(signal)
		if err := <-answered; err != nil {
			t.Errorf("%s: the poll got %v", signal, err)
		}
		check(t, s.Process().Wait())
	}
}

func TestAGracefulStopFinishesAPublishInFlight(t *testing.T) {
	t.Parallel()
	s := testweir.Start(t)
	finish := beginPublish(t, s)
	s.Process().Signal(syscall.SIGTERM)
	check(t, s.Process().AwaitLog("stopping"))
	s.Process().Signal(syscall.SIGTERM) // as timeout(1) does
	if status := finish(); status != http.StatusOK {
		t.Fatalf("the publish got %d", status)
	}
	check(t, s.Process().Wait())

	s.Restart()
	if records, err := s.ReadAll("t"); err != nil || len(records) != 1 {
		t.Fatalf("after a restart: %v, %v", records, err)
	}
}

func TestAStalledRequestDelaysAStopOnlyUntilTheTimeout(t *testing.T) {
	t.Parallel()
	s := testweir.Start(t, "--shutdown-timeout=100ms", "--read-timeout=1h")
	beginPublish(t, s)
	check(t, s.Process().Stop())
	check(t, s.Process().AwaitLog("--shutdown-timeout"))
}

func TestASecondInterruptExitsAtOnce(t *testing.T) {
	t.Parallel()
	s := testweir.Start(t, "--shutdown-timeout=1h", "--read-timeout=1h")
	beginPublish(t, s)
	s.Process().Signal(os.Interrupt)
	check(t, s.Process().AwaitLog("stopping"))
	s.Process().Signal(os.Interrupt)
	wantError(t, s.Process().Wait(), "exit status 1", "exiting at once")
}

// beginPublish returns once a handler is waiting for the body of a publish to
// topic t. Finish sends the body and returns the reply's status.
func beginPublish(t *testing.T, s *testweir.Server) (finish func() int) {
	t.Helper()
	const body = `{"value": "late"}`
	conn, err := net.Dial("tcp", s.Process().Addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	replies := bufio.NewReader(conn)
	send := func(text string) int {
		_, err := conn.Write([]byte(text))
		check(t, err)
		response, err := http.ReadResponse(replies, nil)
		check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	head := fmt.Sprintf("POST /v1/topics/t/events HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
	if status := send(head); status != http.StatusContinue {
		t.Fatalf("got %d before the body was sent", status)
	}
	return func() int { return send(body) }
}
