package api

import (
	"cmp"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

func FuzzStreamCursorSurvivesFormatting(f *testing.F) {
	f.Add(string(cursor{topic: broker.TopicID{1}, next: []int64{0, 300, 1 << 62}}.appendText(nil)))
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseCursor(text)
		if err != nil {
			return
		}
		again, err := parseCursor(string(c.appendText(nil)))
		if err != nil || !reflect.DeepEqual(again, c) || len(c.next) > len(text) || slices.ContainsFunc(c.next, func(n int64) bool { return n < 0 }) {
			t.Fatalf("%q is %v, and then %v, %v", text, c, again, err)
		}
	})
}

func FuzzQueryYieldsValuesInRangeOrABadRequest(f *testing.F) {
	f.Add("max=10&wait=1m30s&max_bytes=4MiB&start=2026-03-01T09:30:00+01:00&topics=a,%20b&acks=1")
	known := []string{"max", "wait", "max_bytes", "start", "topics", "acks"}
	f.Fuzz(func(t *testing.T, raw string) {
		var q query
		err := q.parse(raw, known)
		most, wait, size, start := q.max(1, 100), q.wait(0), q.size("max_bytes", 1, 1), q.point("start")
		q.list("topics")
		choice(&q, "acks", ackLevels)
		if err == nil {
			err = q.err
		}
		if err != nil {
			if problemOf(err).Status != 400 {
				t.Fatalf("%q: %v", raw, err)
			}
			return
		}
		values, _ := url.ParseQuery(raw)
		if most < 1 || most > 100 || wait < 0 || wait > groups.MaxWait || size < 1 || size > groups.MaxPollBytes ||
			!start.Time.IsZero() && start.Time.UnixMilli() < 0 ||
			slices.ContainsFunc(slices.Collect(maps.Keys(values)), func(name string) bool { return !slices.Contains(known, name) }) {
			t.Fatalf("%q gave %d, %v, %d, %v", raw, most, wait, size, start)
		}
	})
}

func FuzzPagesCoverAListingOnce(f *testing.F) {
	f.Add("a,b,__weir.x,c,d", uint8(1))
	f.Fuzz(func(t *testing.T, list string, size uint8) {
		names := slices.Compact(slices.Sorted(strings.SplitSeq(strings.ToValidUTF8(list, "?"), ",")))
		var got []string
		for after := ""; ; {
			q := query{values: url.Values{"after": {after}, "max": {string('1' + rune(size%9))}}}
			selected, next, err := page(&q, names, func(name string) string { return name })
			if got, after = append(got, selected...), next; err != nil || next == "" || len(got) > len(names) {
				break
			}
		}
		if want := slices.DeleteFunc(names, func(name string) bool { return name == "" || broker.IsInternal(name) }); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzAMistakeInARequestBodyIsABadRequest(f *testing.F) {
	f.Add([]byte(`{"receipt": "r", "retry": [{"topic": "a", "partition": 0, "offset": 1, "reason": "x"}], "delay": "5s"}`))
	f.Add([]byte(`{"partitions": 2, "retention": "7d", "segment_bytes": "1MiB", "webhook": {"verify": "stripe", "keep_headers": ["a"]}}`))
	f.Add([]byte(`{"name": "ci", "publish": ["a*"], "expires": "30d", "quota": {"requests_per_second": 1}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, ackErr := decodeJSON[ackRequest](text)
		_, topicErr := decodeJSON[topicRequest](text)
		_, tokenErr := decodeJSON[tokenRequest](text)
		for _, err := range []error{ackErr, topicErr, tokenErr} {
			if err != nil && problemOf(err).Status != 400 {
				t.Fatalf("%q: %v", text, err)
			}
		}
	})
}

func FuzzTraceContextFollowsItsGrammar(f *testing.F) {
	f.Add("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "a=1, b=2,,")
	f.Add("01-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01-more", "a")
	grammar := regexp.MustCompile(`^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-[ -~]{0,200})?$`)
	f.Fuzz(func(t *testing.T, parent, state string) {
		m := grammar.FindStringSubmatch(parent)
		want := m != nil && m[1] != "ff" && (m[1] != "00" || m[4] == "") && m[2] != strings.Repeat("0", 32) && m[3] != strings.Repeat("0", 16)
		if validTraceParent(parent) != want {
			t.Fatalf("%q: valid should be %v", parent, want)
		}
		if kept := traceState([]string{state}); len(kept) > maxTraceStateBytes || !isPrintableASCII(kept) || traceState([]string{kept}) != kept {
			t.Fatalf("%q became %q", state, kept)
		}
	})
}

// FuzzNoBodyFailsTheServer covers the bodies that other systems define: those of the
// schema registry, the REST Proxy and mirrors.
func FuzzNoBodyFailsTheServer(f *testing.F) {
	const schema = `{"schema": "{\"type\": \"array\", \"items\": \"long\"}", "references": []}`
	id := strings.Repeat("0", 32)
	requests := []struct{ line, header, seed string }{
		{line: "POST /registry/subjects/s/versions", seed: schema},
		{line: "POST /registry/subjects/s", seed: schema},
		{line: "POST /registry/compatibility/subjects/s/versions", seed: `{"schemaType": "JSON", "schema": "{\"enum\": [1]}"}`},
		{line: "PUT /registry/config/s", seed: `{"compatibility": "full", "normalize": true, "alias": null}`},
		{produceV2, jsonV2, `{"records": [{"key": "k", "value": {"a": 1}, "partition": 0}]}`},
		{produceV2, avroV2, `{"value_schema": "[\"null\", \"long\"]", "records": [{"value": {"long": 1}}]}`},
		{line: produceV3, seed: `{"headers": [{"name": "a", "value": "AA=="}], "timestamp": 1, "value": {"type": "BINARY", "data": "AA"}}`},
		{line: "POST /v1/mirror/trace", seed: `{"topic": "x"}`},
		{line: "POST /v1/mirror/read", seed: `[{"topic": "` + id + `", "partition": 0}]`},
		{line: "POST /v1/mirror/lanes/m/0", seed: `[{"checkpoint": {"topic": "` + id + `", "version": 1}}]` + "\n"},
	}
	for i, r := range requests {
		f.Add(uint8(i), r.seed)
	}
	w := start(f, alone)
	f.Fuzz(func(t *testing.T, which uint8, body string) {
		r := requests[int(which)%len(requests)]
		if got := w.do(r.line, body, cmp.Or(r.header, "Content-Type: application/json")); got.err != nil || got.status >= 500 {
			t.Fatalf("%s with %q: got %d %s (%v)", r.line, body, got.status, got.body, got.err)
		}
	})
}
