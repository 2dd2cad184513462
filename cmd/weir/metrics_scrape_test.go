package main

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

// watched is a server as its users and its Prometheus see it.
type watched struct {
	*testweir.Server
	t *testing.T
}

func watch(t *testing.T, flags ...string) watched { return watched{testweir.Start(t, flags...), t} }

// send takes a request such as "GET /metrics" and headers such as "Name: value".
// It returns the body of a reply, which must have the given status.
func (w watched) send(status int, request, body string, headers ...string) string {
	w.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(w.t.Context(), method, "http://"+w.Process().Addr+path, strings.NewReader(body))
	check(w.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	response, err := http.DefaultClient.Do(r)
	check(w.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	check(w.t, err)
	if response.StatusCode != status {
		w.t.Fatalf("%s: status %d, want %d: %s", request, response.StatusCode, status, reply)
	}
	return string(reply)
}

func (w watched) poll(group, query string) testweir.Delivery {
	w.t.Helper()
	delivery, err := w.Poll(group, query)
	check(w.t, err)
	return delivery
}

// samples holds a scrape's values by series, as in `weir_group_leases{group="g"}`.
type samples map[string]float64

func (w watched) scrape() samples {
	w.t.Helper()
	all := samples{}
	for line := range strings.Lines(w.send(200, "GET /metrics", "")) {
		if cut := strings.LastIndexByte(line, ' '); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			check(w.t, err)
			all[line[:cut]] = value
		}
	}
	return all
}

// total adds up the series that contain text.
func (s samples) total(text string) (sum float64, series int) {
	for name, value := range s {
		if strings.Contains(name, text) {
			sum, series = sum+value, series+1
		}
	}
	return sum, series
}

// await scrapes until a series exists and its value is accepted.
func (w watched) await(series string, accept func(float64) bool) {
	w.t.Helper()
	var value float64
	var exists bool
	defer func() {
		if w.t.Failed() {
			w.t.Logf("%s is %v (exists: %t)", series, value, exists)
		}
	}()
	waitFor(w.t, series, func() bool {
		value, exists = w.scrape()[series]
		return exists && accept(value)
	})
}

func (w watched) expect(series string, want float64) {
	w.t.Helper()
	w.await(series, func(value float64) bool { return value == want })
}

func (w watched) expectPositive(series string) {
	w.t.Helper()
	w.await(series, func(value float64) bool { return value > 0 })
}

func (w watched) expectNone(text string) {
	w.t.Helper()
	if _, series := w.scrape().total(text); series > 0 {
		w.t.Errorf("%d series contain %s", series, text)
	}
}
