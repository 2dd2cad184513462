package api

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/klauspost/compress/zstd"

	"github.com/eventweir/weir/broker"
)

func TestEveryFieldComesBack(t *testing.T) {
	w := start(t)
	w.createTopic("orders")
	const headers = `{"a":"1","b":[null,{"base64":"/w=="}]}`
	w.publish("orders", `{"id":"o-1","key":"alice","type":"paid","time":1772357400250,"headers":`+headers+`,"value":{"total":10.50}}`)
	e := w.read("orders", "").Events[0]
	equal(t, fmt.Sprint(e.Topic, " ", e.ID, " ", *e.Key, " ", e.Type), "orders o-1 alice paid")
	equal(t, time.Time(e.Time).UnixMilli(), 1772357400250)
	equal(t, string(e.Headers), headers)
	equal(t, string(e.Value), `{"total":10.50}`)
	equal(t, time.Since(time.Time(e.Received)) < time.Minute, true)
}

func TestValuesKeepTheirExactText(t *testing.T) {
	w := start(t)
	w.createTopic("orders")
	values := []string{`null`, `""`, `"null"`, `9007199254740993`, `10.0`, `1234567890123456.78`, `1E+400`, `"\u00e9<é>\/"`, `{"b":1,"a":2,"b":3}`}
	w.publish("orders", strings.Join(convert(values, func(v string) string { return `{"value":` + v + `}` }), "\n"))
	hasValues(t, w.read("orders", "").Events, values...)
	hasValues(t, w.poll("billing", "topics=orders").Events, values...)
}

func TestKeysChooseKafkasPartitions(t *testing.T) {
	w := start(t)
	for _, c := range []struct {
		key              string
		partitions, want int32
	}{{"myKey1", 12, 7}, {"TT0124", 15, 10}, {"wu", 10, 0}} {
		w.do("PUT /v1/topics/"+c.key, fmt.Sprintf(`{"partitions": %d}`, c.partitions)).is(201)
		equal(t, w.publish(c.key, fmt.Sprintf(`{"key":%q,"value":1}`, c.key))[0].Partition, c.want)
	}
}

func TestKeylessRequestsUseEveryPartition(t *testing.T) {
	w := start(t, alone)
	for range 100 {
		w.do("POST /v1/topics/orders/events?acks=1", `{"value":1}`).is(200)
	}
	eventually(t, "all are durable", func() bool { return w.stored("orders") == 100 })
	for _, bounds := range w.topic("orders").Offsets {
		equal(t, bounds.End, 25*(1+marker))
	}
}

func TestEachResultDescribesItsEvent(t *testing.T) {
	w := start(t)
	results := w.publish("orders", `[{"id":"a","partition":0,"value":1},{"id":"b","partition":2,"value":2},{"id":"c","partition":0,"value":3}]`)
	equal(t, [3]publishResult(results), [3]publishResult{{ID: "a"}, {ID: "b", Partition: 2}, {ID: "c", Offset: 1}})
	equal(t, len(w.publish("orders", `[]`)), 0)
}

func TestQueuedEventsGet202AndNoOffset(t *testing.T) {
	w := start(t)
	w.createTopic("orders")
	for i := range 20 { // each request reuses the memory of the one before
		r := w.do("POST /v1/topics/orders/events?acks=0", numbered(i, i+1)).is(202)
		equal(t, strings.Contains(r.body, "offset"), false)
	}
	eventually(t, "all are stored", func() bool { return w.stored("orders") == 20 })
	for i, e := range w.read("orders", "").Events {
		equal(t, string(e.Value), fmt.Sprint(i))
	}
}

func TestAnIDIsStoredOnce(t *testing.T) {
	dir := t.TempDir()
	inDir := func(s *setup) { s.local.Dir = dir }
	w := start(t, inDir)
	const event = `{"id":"payment-1","value":{"amount":5}}`
	replies := make([]reply, 20)
	var senders sync.WaitGroup
	for i := range replies {
		senders.Go(func() { replies[i] = w.do("POST /v1/topics/orders/events", event) })
	}
	senders.Wait()
	w.stop()
	w = start(t, inDir)
	last := w.publish("orders", `{ "id": "payment-1", "value": { "amount": 5 } }`)[0]
	equal(t, last.Duplicate, true)

	originals := 0
	for _, r := range replies {
		result := as[publishReply](r.is(200)).Results[0]
		if !result.Duplicate {
			originals++
		}
		result.Duplicate = true
		equal(t, result, last)
	}
	equal(t, originals, 1)
	w.do("POST /v1/topics/orders/events", `{"value":1} {"id":"payment-1","value":{"amount":6}}`).fails(409, broker.CodeIDConflict, "payment-1")
	equal(t, w.stored("orders"), 1)
}

func TestIdempotencyKeyMakesARetryHarmless(t *testing.T) {
	w := start(t)
	const body = `{"value":1} {"value":1} {"id":"mine","value":1}`
	first := w.publish("orders", body, "Idempotency-Key: k1")
	// Retries must still match after an upgrade.
	equal(t, first[0].ID, "3a9ffe87-98f1-53d6-b725-683c9c89006c")
	equal(t, first[2].ID, "mine")
	for i, again := range w.publish("orders", body, "Idempotency-Key: k1") {
		first[i].Duplicate = true
		equal(t, again, first[i])
	}
	w.do("POST /v1/topics/orders/events", `{"value":2}`, "Idempotency-Key: k1").fails(409, broker.CodeIDConflict)
	for range 2 {
		w.do("POST /v1/topics/orders/raw", "hello", "Idempotency-Key: k2").is(200)
	}
	equal(t, w.stored("orders"), 4)
}

func TestRawBodiesAreStoredUntouched(t *testing.T) {
	w := start(t)
	w.createTopic("hooks")
	bodies := []string{`{"a": 1}`, "\ufeff{}\r\n", "", "null", "\x1f\x8b\xff"}
	for _, body := range bodies {
		w.do("POST /v1/topics/hooks/raw?key=%FF&type=push", body, "Content-Type: image/png").is(200)
	}
	for i, e := range w.read("hooks", "encoding=base64").Events {
		equal(t, string(e.Base64), bodies[i])
		equal(t, string(e.KeyBase64)+e.Type, "\xffpush")
	}
	events := w.read("hooks", "").Events
	hasValues(t, events, bodies[0], "", "", "", "")
	equal(t, [4]string{*events[1].Text, *events[2].Text, *events[3].Text, string(events[4].Base64)}, [4]string(bodies[1:]))
}

func gzipped(text string) string {
	var b bytes.Buffer
	z := must(gzip.NewWriterLevel(&b, gzip.BestSpeed))
	must(z.Write([]byte(text)))
	_ = z.Close()
	return b.String()
}

func zstdCompressed(text string, options ...zstd.EOption) string {
	var b bytes.Buffer
	z := must(zstd.NewWriter(&b, append(options, zstd.WithEncoderConcurrency(1))...))
	must(z.Write([]byte(text)))
	_ = z.Close()
	return b.String()
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestFilesAsPeopleSaveThemGiveTheSameEvents(t *testing.T) {
	const (
		first  = `{"key":"é","value":{"note":"a b 😀","items":[1,2.0]}}`
		second = `{"value":"two"}`
		clean  = first + "\n" + second + "\n"
		pretty = "{\n  \"key\": \"é\",\n  \"value\": {\n\t\"note\": \"a b 😀\",\n    \"items\": [ 1, 2.0 ]\n  }\n}"
	)
	windows := strings.ReplaceAll(pretty+"\n"+second+"\n", "\n", "\r\n")
	w := start(t)
	for name, c := range map[string]struct{ body, header string }{
		"clean":          {clean, "Content-Type: application/x-ndjson"},
		"charset":        {clean, "Content-Type: Application/JSON; charset=utf-8"},
		"curl-d":         {first + second, "Content-Type: application/x-www-form-urlencoded"},
		"plain":          {clean, "Content-Type: text/plain"},
		"array":          {body: "[" + first + "," + second + "]"},
		"bom":            {body: "\ufeff" + clean},
		"joined-files":   {body: "\ufeff" + first + "\n\ufeff" + second},
		"crlf":           {body: windows},
		"blank-lines":    {body: "\n\n" + first + "\n \n\n" + second + "\n\n"},
		"pretty-array":   {body: "[\n" + pretty + ",\n" + second + "\n]\n"},
		"utf16le":        {body: inUTF16(windows, binary.LittleEndian)},
		"utf16be":        {body: inUTF16(clean, binary.BigEndian)},
		"gzip":           {gzipped(clean), "Content-Encoding: gzip"},
		"gzip-in-pieces": {gzipped(first) + gzipped(second), "Content-Encoding: gzip"},
		"gzip-utf16":     {gzipped(inUTF16(clean, binary.LittleEndian)), "Content-Encoding: GZIP"},
		"zstd":           {zstdCompressed(clean), "Content-Encoding: zstd"},
	} {
		w.createTopic(name)
		w.publish(name, c.body, cmp.Or(c.header, "X-Nothing: special"))
		events := w.read(name, "").Events
		hasValues(t, events, `{"note":"a b 😀","items":[1,2.0]}`, `"two"`)
		equal(t, *events[0].Key, "é")
	}
	w.do("PUT /v1/topics/settings", inUTF16("{\r\n\"partitions\": 2}\r\n", binary.LittleEndian)).is(201)
	w.do("PUT /v1/topics/settings", gzipped("\ufeff{\"partitions\": 3}"), "Content-Encoding: gzip").is(200)
	equal(t, *w.topic("settings").Partitions, 3)
}

// deletingEngine deletes the topic of the first commit just before it.
type deletingEngine struct {
	broker.Engine
	done atomic.Bool
}

func (e *deletingEngine) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	if len(c.Appends) > 0 && !e.done.Swap(true) {
		if err := e.DeleteTopic(ctx, c.Appends[0].Partition.Topic); err != nil {
			return nil, err
		}
	}
	return e.Engine.Commit(ctx, c)
}

func TestPublishSurvivesItsTopicBeingDeleted(t *testing.T) {
	w := start(t, func(s *setup) { s.wrap = func(e broker.Engine) broker.Engine { return &deletingEngine{Engine: e} } })
	w.publish("orders", `{"id":"a","value":1}`)
	equal(t, w.stored("orders"), 1)
}

func TestWithoutAutoCreateAPublishPointsToPut(t *testing.T) {
	w := start(t, func(s *setup) { s.noAutoCreate = true })
	w.do("POST /v1/topics/orders/events", `{"value":1}`).fails(404, broker.CodeTopicNotFound, "PUT /v1/topics/orders")
	w.storedNothing()
}
