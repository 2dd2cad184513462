package main

import (
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	runPeerIfAsked()
	os.Exit(m.Run())
}

// Turns this short say nothing about speed, so no target is judged.
func TestEveryMeasureRunsAndCleansUp(t *testing.T) {
	opts := options{rounds: 1, round: 50 * time.Millisecond, backlogBytes: 5e6, tableRows: 2000, dir: t.TempDir()}
	rows, err := runMeasures(t.Context(), opts, measures)
	if err != nil || len(rows) < len(measures) {
		t.Fatalf("got %d rows and %v", len(rows), err)
	}
	for _, r := range rows {
		if !(r.weir > 0 && r.baseline > 0) {
			t.Errorf("%s: %v against %v", r.what, r.weir, r.baseline)
		}
	}
	if left, err := os.ReadDir(opts.dir); err != nil || len(left) > 0 {
		t.Errorf("left behind %v, %v", left, err)
	}
}

func TestAServerThatCheatsGetsNoFigure(t *testing.T) {
	for want, cheat := range map[string]struct {
		status int
		reply  string
	}{
		"503":                       {http.StatusServiceUnavailable, `{"results":[{"offset":0}]}`},
		"expected 1 results, got 0": {http.StatusOK, `{"results":[]}`},
		"but 0 stored":              {http.StatusOK, `{"results":[{"offset":0}]}` + strings.Repeat(" ", 100_000)}, // chunked
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				w.WriteHeader(cheat.status)
			}
			_, _ = io.WriteString(w, cheat.reply)
		}))
		_, err := publishTo(server.Listener.Addr().String(), shape{connections: 1, events: 1})(t.Context(), moving(3))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
		server.Close()
	}
}

func TestAMissFailsTheReport(t *testing.T) {
	for _, c := range []struct {
		weir, baseline float64
		target         target
		met            bool
	}{
		{2, 1, atLeast(2), true}, {1.99, 1, atLeast(2), false}, {1, 0, atLeast(2), false},
		{39, 40, under(1), true}, {40, 40, under(1), false}, {math.NaN(), 1, under(1), false},
		{0, 1, target{}, true},
	} {
		if err := report(io.Discard, []row{{weir: c.weir, baseline: c.baseline, target: c.target}}); (err == nil) != c.met {
			t.Errorf("%v against %v, %s: got %v", c.weir, c.baseline, c.target.text, err)
		}
	}
}

func TestValuesAreJSONOfTheStatedSize(t *testing.T) {
	if value := newValue(); len(value) != valueBytes || !json.Valid(value) {
		t.Fatalf("%d bytes: %s", len(value), value)
	}
}

func TestQuantilesInterpolate(t *testing.T) {
	samples := []float64{40, 10, 20, 30}
	if mid, top := median(samples), quantile(samples, 1); mid != 25 || top != 40 {
		t.Fatalf("median %v, maximum %v", mid, top)
	}
}
