package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

func putPushGroup(s *testweir.Server, url string) error {
	type push struct {
		URL string `json:"url"`
	}
	return s.Call(http.MethodPut, "/v1/groups/g", struct {
		Topics []string `json:"topics"`
		Push   push     `json:"push"`
	}{[]string{"t"}, push{url}}, nil)
}

func TestPushResumesAfterAKillAndRepeatsOnlyTheRequestInFlight(t *testing.T) {
	t.Parallel()
	var (
		mu       sync.Mutex
		ids, got []string
	)
	requests := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(got)
	}
	target := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		ids, got = append(ids, r.Header.Get("webhook-id")), append(got, strings.Trim(string(body), `"`))
		third := len(got) == 3
		mu.Unlock()
		if third {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(target.Close)

	s := testweir.Start(t, "--push-allow=127.0.0.1")
	check(t, putPushGroup(s, target.URL))
	for i := range 5 {
		_, err := s.Publish("t", testweir.Event{Key: "k", Value: strconv.Itoa(i)})
		check(t, err)
	}
	waitFor(t, "the third request", func() bool { return requests() == 3 })
	s.Restart()
	waitFor(t, "the other requests", func() bool { return requests() >= 6 })
	check(t, s.Process().Stop())

	mu.Lock()
	defer mu.Unlock()
	if want := []string{"0", "1", "2", "2", "3", "4"}; !slices.Equal(got, want) || ids[2] != ids[3] {
		t.Fatalf("pushed %q as %q; want %q", got, ids, want)
	}
}

func TestALoopbackTargetIsRefusedWithoutPushAllow(t *testing.T) {
	t.Parallel()
	target := httptest.NewServer(http.NotFoundHandler())
	defer target.Close()
	err := putPushGroup(testweir.Start(t), target.URL)
	if p, ok := errors.AsType[*testweir.Problem](err); !ok || p.Code != "invalid_config" || !strings.Contains(p.Detail, "--push-allow 127.0.0.1/32") {
		t.Fatalf("got %v", err)
	}
}

func TestABoundTopicIsPushedAsJSON(t *testing.T) {
	t.Parallel()
	pushed := make(chan string, 1)
	target := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		pushed <- r.Header.Get("Content-Type") + " " + string(body)
	}))
	t.Cleanup(target.Close)

	s := testweir.Start(t, "--push-allow=127.0.0.1")
	check(t, s.Call(http.MethodPost, "/registry/subjects/s/versions", map[string]string{"schema": `"string"`}, nil))
	check(t, s.Call(http.MethodPut, "/v1/topics/t", map[string]string{"subject": "s"}, nil))
	_, err := s.Publish("t", testweir.Event{Value: "hello"})
	check(t, err)
	s.Restart()
	check(t, putPushGroup(s, target.URL))
	waitFor(t, "the request", func() bool { return len(pushed) > 0 })
	if got := <-pushed; got != `application/json "hello"` {
		t.Fatalf("pushed %q", got)
	}
}
