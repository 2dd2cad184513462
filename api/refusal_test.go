package api

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testengine"
)

const (
	toOrders  = "POST /v1/topics/orders/events"
	goodEvent = `{"value":1}` + "\n"
)

func TestOneBadEventRefusesTheRequest(t *testing.T) {
	w := start(t)
	for bad, fragment := range map[string]string{
		`{"value":{"a":1,}}`:                      "event 1, line 2, column 17",
		`{"value":{"a":`:                          "ends before it is complete",
		"{\"value\":\"caf\xe9\"}":                 "invalid UTF-8",
		`{"value":1,"patition":0}`:                `event 1, line 2: unknown field "patition"; did you mean "partition"?`,
		`{"key":"a","key":"b","value":1}`:         `"key" appears twice`,
		`{"total":5}`:                             "/v1/topics/orders/raw",
		`{"value":1,"partition":4}`:               "event 1: partition 4 does not exist",
		`{"value":1,"headers":{"ce_id":"a"}}`:     "event 1: header",
		`{"value":` + strings.Repeat("[", 100000): "1000 levels",

		`{"value":1,"id":"` + strings.Repeat("x", 257) + `"}`: "event 1: id is 257 bytes",
	} {
		w.do(toOrders, goodEvent+bad).fails(400, broker.CodeInvalidEvent, fragment)
	}
	w.do(toOrders, "").fails(400, broker.CodeInvalidEvent, "empty")
	w.storedNothing()
}

func TestBodiesThatAreNotWhatTheyClaimAreRefused(t *testing.T) {
	w := start(t)
	compressed, wide := gzipped(goodEvent), inUTF16(goodEvent, binary.LittleEndian)
	w.do(toOrders, compressed).fails(400, broker.CodeInvalidRequest, "Content-Encoding: gzip")
	w.do(toOrders, goodEvent, "Content-Encoding: gzip").fails(400, broker.CodeInvalidRequest, "not valid gzip")
	w.do(toOrders, compressed[:len(compressed)-4], "Content-Encoding: gzip").fails(400, broker.CodeInvalidRequest, "not valid gzip")
	w.do("POST /v1/topics/orders/raw", "", "Content-Encoding: gzip").fails(400, broker.CodeInvalidRequest, "not valid gzip")
	w.do(toOrders, goodEvent, "Content-Encoding: zstd").fails(400, broker.CodeInvalidRequest, "not valid zstd")
	w.do(toOrders, goodEvent, "Content-Encoding: br").fails(415, codeUnsupportedMedia, "gzip, zstd")
	w.do(toOrders, "a,b", "Content-Type: text/csv").fails(415, codeUnsupportedMedia, "/raw")
	w.do(toOrders, wide[2:]).fails(400, broker.CodeInvalidRequest, "UTF-16")
	w.do(toOrders, wide+"\x00\xd8").fails(400, broker.CodeInvalidRequest, "line 2", "half a character")
	w.do(toOrders, goodEvent, "Idempotency-Key: ").fails(400, broker.CodeInvalidRequest, "Idempotency-Key")
	w.storedNothing()
}

func TestBadParametersAreRefused(t *testing.T) {
	w := start(t)
	const poll = "POST /v1/groups/billing/poll?topics=orders&"
	for request, fragment := range map[string]string{
		toOrders + "?ack=all":                 `did you mean "acks"?`,
		toOrders + "?acks=2":                  "not one of 0, 1, all",
		toOrders + "?acks=%zz":                "malformed",
		"POST /v1/topics/orders/raw?type=%FF": "not UTF-8",
		"GET /v1/topics/orders?pretty":        "there are none",
		"GET /v1/topics?max=0":                "from 1 to 10000",

		poll + "topic=a":       `did you mean "topics"?`,
		poll + "topics=b":      "given 2 times",
		poll + "wait=30":       `write "30s"`,
		poll + "wait=6m":       "limit of 5m",
		poll + "max=10001":     "from 1 to 10000",
		poll + "max_bytes=0":   "from 1 to 64MiB",
		poll + "lease=0s":      `"lease"`,
		poll + "start=noon":    `"earliest" or "latest"`,
		poll + "commit=manual": "ack, auto",

		"GET /v1/topics/orders/partitions/0/events?offset=-1":            "time=latest",
		"GET /v1/topics/orders/partitions/0/events?offset=1&time=latest": "give one",
	} {
		w.do(request, goodEvent).fails(400, broker.CodeInvalidRequest, fragment)
	}
	w.storedNothing()
}

func TestBadSettingsAreRefused(t *testing.T) {
	w := start(t)
	const topic, group, seek = "PUT /v1/topics/orders", "PUT /v1/groups/billing", "POST /v1/groups/billing/seek"
	for _, c := range [][3]string{
		{topic, "{\n\"partition\": 2}", `line 2: unknown field "partition"; did you mean "partitions"?`},
		{topic, `{"partitions": "2"}`, `field "partitions" must be a whole number`},
		{topic, `{"partitions": 1e20}`, `field "partitions" must be a whole number`},
		{topic, `{"compact": 1}`, `must be true or false`},
		{topic, `{"retention": 3600}`, `field "retention": "3600" has no unit`},
		{topic, `{"segment_bytes": "big"}`, `field "segment_bytes": "big" is not a size`},
		{topic, `{"compact": true, "compact": false}`, "duplicate"},
		{topic, `{"partitions": 2`, "ends before"},
		{topic, `{} {}`, "column 4"},
		{topic, `[]`, "the body must be an object"},
		{group, `{"topics": "orders"}`, `field "topics" must be an array`},
		{group, `{"topics": ["orders"], "backoff": {"mim": "1s"}}`, `unknown field "backoff.mim"; did you mean "min"?`},
		{seek, `{"offsets": []}`, `either "to"`},
		{seek, `{"offsets": [{"topic": "orders", "partition": 0}]}`, `entry 0`},
		{"POST /v1/groups/billing/ack", ``, `"receipt" is missing`},
		{"POST /v1/groups/billing/nack", `{"receipts": "x"}`, `did you mean "receipt"?`},
		{"POST /v1/groups/billing/poll?topics=orders", `{"ack": "x"}`, "takes no body"},
		{"POST /v1/commit", `{"events": [{"topic": "a", "value": 1}], "ack": {"group": "billing"}}`, `"ack" needs`},
		{"POST /v1/mirror/trace", `{"topic": "orders"}`, `field "topic": `},
		{"POST /v1/mirror/trace", `{"topic": 1}`, `field "topic" must be a string`},
		{"POST /v1/mirror/read", `{}`, "the body must be an array"},
	} {
		w.do(c[0], c[1]).fails(400, broker.CodeInvalidRequest, c[2])
	}
	w.do(topic, `{"partitions": 0}`).fails(400, broker.CodeInvalidConfig, "partitions")
	w.do(topic, `{"replication_factor": 4}`).fails(400, broker.CodeInvalidConfig, map[bool]string{false: "--kafka", true: "broker"}[testengine.Clustered()])
	w.storedNothing()
}

func TestBadAndInternalNamesAreRefusedOnEveryRoute(t *testing.T) {
	w := start(t)
	must(w.engine.CreateTopic(t.Context(), "__weir.state", broker.DefaultTopicConfig()))
	for _, r := range w.server.routes() {
		for _, name := range []string{"__weir.state", "a%20b", "a%2Fb", "%2E%2E", "caf%C3%A9", "a%0D%0AX:%00", strings.Repeat("x", 250)} {
			path := strings.NewReplacer(":topic", name, ":group", name, ":partition", "0").Replace(r.path)
			if path != r.path {
				w.do(r.method+" "+path, "").fails(400, broker.CodeInvalidName)
			}
		}
	}
	w.do("POST /v1/groups/billing/poll?topics=orders,__weir.state", "").fails(400, broker.CodeInvalidName, "reserved")
	w.do("PUT /v1/groups/billing", `{"topics": ["__weir.state"]}`).fails(400, broker.CodeInvalidName, "reserved")
	w.do("POST /v1/commit", `{"events": [{"topic": "__weir.state", "value": 1}]}`).fails(400, broker.CodeInvalidEvent, "reserved")
	w.storedNothing()
}

func TestOversizedRequestsAreRefused(t *testing.T) {
	const limit = 2 << 20
	w := start(t, func(s *setup) { s.api.MaxRequestBytes, s.api.MaxRequestEvents = limit, 10 })
	w.do(toOrders, numbered(0, 11)).fails(413, broker.CodeTooLarge, "more than 10 events")
	w.do(toOrders, goodEvent+`{"text":"`+strings.Repeat("x", 1<<20+1)+`"}`).fails(413, broker.CodeTooLarge, "event 1", "max_event_bytes")
	w.do("PUT /v1/topics/orders", strings.Repeat(" ", limit)).fails(413, broker.CodeTooLarge, "1MiB")

	// Refused on its word, before any of the body is sent.
	conn := w.dial(toOrders, "Content-Length: 10000000000")
	w.replyOn(conn).fails(413, broker.CodeTooLarge, "2MiB")
	conn.Close()

	// A client that reads nothing until it has sent everything still learns why.
	conn = w.dial(toOrders, "Transfer-Encoding: chunked")
	must(io.WriteString(conn, "1000000\r\n"+strings.Repeat(" ", 0x1000000)+"\r\n0\r\n\r\n"))
	w.replyOn(conn).fails(413, broker.CodeTooLarge, "2MiB")
	w.storedNothing()

	w.publish("orders", goodEvent+strings.Repeat(" ", limit-len(goodEvent)))
}

func TestCompressionBombsCostLittleMemory(t *testing.T) {
	w := start(t, alone, func(s *setup) { s.api.MaxRequestBytes = 2 << 20 }) // other tests' allocations would count
	spaces := strings.Repeat(" ", 1<<20)
	for encoding, bomb := range map[string]string{ // each is a gibibyte
		"gzip": strings.Repeat(gzipped(spaces), 1024),
		"zstd": strings.Repeat(zstdCompressed(spaces), 1024),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		w.do(toOrders, bomb, "Content-Encoding: "+encoding).fails(413, broker.CodeTooLarge, "once decompressed")
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 64<<20 {
			t.Errorf("refusing %d bytes of %s allocated %d", len(bomb), encoding, allocated)
		}
	}
	w.do(toOrders, zstdCompressed(spaces, zstd.WithWindowSize(16<<20)), "Content-Encoding: zstd").fails(413, broker.CodeTooLarge, "window")
	w.storedNothing()
}

func TestIncompleteBodiesAreRefused(t *testing.T) {
	testengine.Overlap(t)
	expect.WithTimeout(t, 300*time.Millisecond, func(t testing.TB, timeout time.Duration) {
		w := start(t, func(s *setup) { s.api.ReadTimeout = timeout })
		var slow []net.Conn
		for _, line := range []string{toOrders, "POST /v1/topics/orders/raw", "PUT /v1/topics/orders"} {
			begin := func() net.Conn {
				conn := w.dial(line, "Content-Length: 100")
				must(io.WriteString(conn, goodEvent))
				return conn
			}
			slow = append(slow, begin())
			cut := begin()
			_ = cut.(*net.TCPConn).CloseWrite()
			w.replyOn(cut).fails(400, broker.CodeInvalidRequest, "broke off after 12 bytes")
		}
		for _, conn := range slow {
			w.replyOn(conn).fails(408, codeRequestTimeout, "12 bytes", timeout.String())
			conn.Close()
		}
		w.storedNothing()
	})
}

func TestUnknownRoutesAndMethodsAreProblems(t *testing.T) {
	w := start(t)
	w.do("GET /v2/topics", "").fails(404, codeNotFound, "/docs")
	w.do("GET /v1/topics/", "").fails(404, codeNotFound, "slash")
	w.do("GET /docs/nothing.js", "").fails(404, codeNotFound)
	r := w.do("GET /v1/groups/billing/poll?topics=orders&consumer=o'neil", "").
		fails(405, codeMethodNotAllowed, "curl -X POST 'http://"+w.address+"/v1/groups/billing/poll?topics=orders&consumer=o%27neil'")
	equal(t, r.header.Get("Allow"), "POST")
	r = w.do("POST /v1/topics/orders", "").fails(405, codeMethodNotAllowed)
	equal(t, r.header.Get("Allow"), "GET, HEAD, PUT, DELETE")
	w.storedNothing()
}

func TestWebPagesAreKeptOut(t *testing.T) {
	w, open := start(t), start(t, func(s *setup) { s.api.Insecure = true })
	for _, header := range []string{
		"Host: example.com", "Host: localhost.example.com:8080", "Host: 127.0.0.1.example.com",
		"Origin: https://example.com", "Origin: http://127.0.0.1:1", "Origin: null", "Sec-Fetch-Site: cross-site",
	} {
		w.do(toOrders, goodEvent, header).fails(403, codeForbidden, "--insecure")
		w.do("GET /v1/topics", "", header).fails(403, codeForbidden)
		open.do(toOrders, goodEvent, header).is(200)
	}
	w.storedNothing()
	for _, header := range []string{"Host: LocalHost:80", "Host: weir.localhost", "Host: [::1]:8080", "Origin: http://" + w.address} {
		w.do(toOrders, goodEvent, header).is(200)
	}
	w.do("GET /docs", "", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document").is(200)
}

func TestASmallNumberIsNotTakenForATime(t *testing.T) {
	w := withOrders(t, 1)
	w.poll("billing", "topics=orders")
	for _, n := range []string{"0", "8", "1772357400"} {
		for line, body := range map[string]string{
			"POST /v1/groups/billing/seek":    `{"to": ` + n + `}`,
			"PUT /v1/groups/billing":          `{"start": "` + n + `"}`,
			"POST /v1/topics/orders/truncate": `{"before": ` + n + `}`,
			pollBilling + "&start=" + n:       "",
			readOrders + "?time=" + n:         "",
			streamOrders + "?start=" + n:      "",
		} {
			w.do(line, body).fails(400, broker.CodeInvalidRequest, "milliseconds", `"offsets"`, `"offset"`)
		}
	}
	hasValues(t, w.read("orders", "time=100000000000").Events, "0")
	w.publish("orders", `{"value": 1, "time": 8}`) // an event's own time selects nothing
}

func TestAnOffsetPastTheEndIsRefused(t *testing.T) {
	w := withOrders(t, 3)
	equal(t, w.read("orders", "offset=3").Next, 3+marker)
	w.do(fmt.Sprint(readOrders, "?offset=", 4+marker), "").fails(409, codeOffsetOutOfRange, "start is 0", fmt.Sprint("end is ", 3+marker))
	w.do(readOrders+"?offset=999&wait=5m", "").fails(409, codeOffsetOutOfRange)
}

func TestGettingEventsPointsToTheReadRoutes(t *testing.T) {
	r := start(t).do("GET /v1/topics/o/events", "").
		fails(405, codeMethodNotAllowed, "/v1/topics/o/partitions/0/events", "/v1/topics/o/stream", "poll?topics=o")
	equal(t, strings.Contains(r.body, "curl"), false)
}

func TestLimitsThatNoRetryLiftsAreConflicts(t *testing.T) {
	w := withOrders(t, 0, alone, func(s *setup) {
		s.local.MaxTopics, s.local.MaxPartitions, s.groups.MaxGroups, s.groups.MaxMembers = 1, 2, 1, 1
	})
	w.poll("billing", "topics=orders&consumer=a&wait=0s")
	w.do("POST /v1/topics/more/events", goodEvent).fails(409, broker.CodeLimitReached, "--max-topics")
	w.do("PUT /v1/topics/orders", `{"partitions": 3}`).fails(409, broker.CodeLimitReached, "--max-partitions")
	w.do("PUT /v1/groups/more", `{"topics": ["orders"]}`).fails(409, broker.CodeLimitReached, "--max-groups")
	w.do(pollBilling+"&consumer=b&wait=0s", "").fails(409, broker.CodeLimitReached, "--max-members")
}

func TestARefusedCommitLeavesItsNewTopicsEmpty(t *testing.T) {
	w := withOrders(t, 1)
	receipt := w.poll("billing", "topics=orders").Receipt
	w.settle("ack", receipt).is(204)
	w.do("POST /v1/commit", `{"events": [{"topic": "invoices", "value": 1}], "ack": {"group": "billing", "receipt": "`+receipt+`"}}`).is(409)
	equal(t, w.stored("invoices"), 0)
}
