package api

import (
	"net/http"
	"strings"
	"testing"
)

func TestOnlyAValidTraceContextIsPassedOn(t *testing.T) {
	const ids = "-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-"
	const parent = "00" + ids + "01"
	long := "b=" + strings.Repeat("x", 250)
	for _, c := range []struct {
		name            string
		parents, states []string
		want            string
	}{
		{"parent alone", []string{parent}, nil, parent},
		{"state on two lines", []string{parent}, []string{"a=1 ,, b=2", "c=3"}, parent + " a=1,b=2,c=3"},
		{"long state", []string{parent}, []string{"a=1", long, long, long}, parent + " a=1," + long + "," + long},
		{"33 members", []string{parent}, []string{strings.Repeat("a=1,", 33)}, parent + " a=1" + strings.Repeat(",a=1", 31)},
		{"malformed state", []string{parent}, []string{"a=1,b"}, parent},
		{"state that is not ASCII", []string{parent}, []string{"a=é"}, parent},
		{"later version", []string{"01" + ids + "01-more"}, nil, "01" + ids + "01-more"},
		{"state alone", nil, []string{"a=1"}, ""},
		{"two parents", []string{parent, parent}, nil, ""},
		{"more after version 00", []string{parent + "-more"}, []string{"a=1"}, ""},
		{"long flags", []string{"01" + ids + "011"}, nil, ""},
		{"version ff", []string{"ff" + ids + "01"}, nil, ""},
		{"upper case", []string{strings.ToUpper(parent)}, nil, ""},
		{"cut short", []string{parent[:54]}, nil, ""},
		{"zero trace", []string{"00-" + strings.Repeat("0", 32) + parent[35:]}, nil, ""},
		{"zero parent", []string{parent[:36] + strings.Repeat("0", 16) + "-01"}, nil, ""},
	} {
		var values []string
		for _, h := range traceOf(http.Header{"Traceparent": c.parents, "Tracestate": c.states}) {
			values = append(values, string(h.Value))
		}
		if got := strings.Join(values, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
