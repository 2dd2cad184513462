package api

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/eventweir/weir/broker"
)

const (
	produceV2 = "POST /kafka-rest/topics/orders"
	produceV3 = "POST /kafka-rest/v3/clusters/any/topics/orders/records"

	jsonV2   = "Content-Type: application/vnd.kafka.json.v2+json"
	binaryV2 = "Content-Type: application/vnd.kafka.binary.v2+json"
	avroV2   = "Content-Type: application/vnd.kafka.avro.v2+json"
	schemaV2 = "Content-Type: application/vnd.kafka.jsonschema.v2+json"
)

func TestTheProxyStoresWhatConfluentsWould(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.createTopic("orders")
	w.do(produceV2, `{"records": [{"key": "k", "value": {"n": 10.50}}, {"key": {"a": 1}, "value": null, "partition": 0}]}`, jsonV2+"; charset=utf-8").
		holds(`{"offsets":[{"partition":0,"offset":0,"error_code":null,"error":null},{"partition":0,"offset":1,`, `"key_schema_id":null`)
	w.do(produceV2+"/partitions/0", `{"records": [{"key": "aw", "value": ""}]}`, binaryV2).is(200)
	w.do(produceV2, fmt.Sprintf(`{"key_schema": "\"int\"", "value_schema": %q, "records": [{"key": 1, "value": {"id": 2, "note": {"string": "n"}}}]}`, order(noteField)), avroV2).
		holds(`"key_schema_id":1,"value_schema_id":2`)
	w.do(produceV2, `{"value_schema_id": 2, "records": [{"value": {"id": 3, "note": null}}]}`, avroV2).is(200)
	w.do(produceV3, `{"key": {"type": "STRING", "data": "k"}, "value": {"data": {"id": 4}}, "timestamp": "2026-03-01T09:30:00Z",
		"headers": [{"name": "h", "value": "dg=="}, {"name": "n", "value": null}]}`).
		holds(`{"error_code":200,"cluster_id":"any","topic_name":"orders","partition_id":0,`, `"timestamp":"2026-03-01T09:30:00Z"`,
			`"key":{"type":"STRING","size":1},"value":{"type":"AVRO","subject":"orders-value","schema_id":2,"schema_version":1,"size":7}}`)
	w.do(produceV3, `{"value": {"type": "JSONSCHEMA", "subject_name_strategy": "TOPIC_RECORD_NAME", "schema": "{\"title\": \"T\"}", "data": 5}}`).holds(`"subject":"orders-T"`)

	orders := broker.Partition{Topic: must(w.engine.Topic(t.Context(), "orders")).ID}
	records := must(w.engine.Fetch(t.Context(), broker.Fetch{Partition: orders, MaxRecords: 10, MaxBytes: 1 << 20})).Records
	equal(t, fmt.Sprintf("%q", convert(records, func(r broker.Record) string { return string(r.Key) + "=" + string(r.Value) })), fmt.Sprintf("%q", []string{
		`"k"={"n":10.50}`, `{"a":1}=`, `k=`, "\x00\x00\x00\x00\x01\x02=\x00\x00\x00\x00\x02\x04\x02\x02n", "=\x00\x00\x00\x00\x02\x06\x00",
		"k=\x00\x00\x00\x00\x02\x08\x00", "=\x00\x00\x00\x00\x035",
	}))
	equal(t, records[1].Value == nil && records[2].Value != nil && records[4].Key == nil, true)
	equal(t, fmt.Sprint(records[5].Headers, records[5].Time.UnixMilli()), "[{h [118]} {n []}] 1772357400000")

	w.do("GET /kafka-rest/topics", "").says(`["orders"]`)
	w.do("GET /kafka-rest/topics/orders", "").holds(`"name":"orders"`, `"cleanup.policy":"delete"`, `"partitions":[{"partition":0,"leader":0,"replicas":[{`)
	w.do("GET /kafka-rest/topics/orders/partitions/0/offsets", "").holds(`{"beginning_offset":0,"end_offset":`)
	w.do("GET /kafka-rest/v3/clusters", "").holds(`"kind":"KafkaClusterList"`, `"cluster_id":"`+w.engine.Epoch())
	w.do("POST /kafka-rest/consumers/billing", `{"name": "a"}`).refuses(501, "/v1/groups/{group}/poll")
}

func TestAKeyIsTheSameHoweverItsProducerEscapesIt(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.createTopic("orders")
	w.do(produceV2, `{"records": [{"key": "R\u00e9\u0026D", "value": {"a": "\u00e9", "a": 1.0}}, {"key": "Ré&D"}]}`, jsonV2).is(200)
	orders := broker.Partition{Topic: must(w.engine.Topic(t.Context(), "orders")).ID}
	records := must(w.engine.Fetch(t.Context(), broker.Fetch{Partition: orders, MaxRecords: 10, MaxBytes: 1 << 20})).Records
	equal(t, fmt.Sprintf("%s %s %s", records[0].Key, records[1].Key, records[0].Value), `"Ré&D" "Ré&D" {"a":"\u00e9","a":1.0}`)
}

func TestOneBadRecordFailsAProxyRequestAndStoresNothing(t *testing.T) {
	t.Parallel()
	w := startGuarded(t, func(s *setup) { s.noAutoCreate, s.api.MaxRequestEvents = true, 3 })
	w.do(produceV2, `{"records": [{"value": 1}]}`, jsonV2).refuses(40401)
	w.do("PUT /v1/topics/orders", `{"partitions": 1, "max_event_bytes": 100}`).is(201)
	second := func(record string) string { return `{"records": [{"value": "AA=="}, ` + record + `]}` }
	w.do(produceV2, second(`{"value": 1, "partition": 1}`), jsonV2).refuses(40402, "record 1")
	w.do(produceV2+"/partitions/1", second(`{}`), jsonV2).refuses(40402)
	w.do(produceV2, second(`{"value": "`+strings.Repeat("x", 200)+`"}`), jsonV2).refuses(413, "event 1")
	w.do(produceV2, second(`{}, {}, {}`), jsonV2).refuses(413, "more than 3")
	w.do(produceV2, second(`{"message": "unwrapped"}`), jsonV2).refuses(422, "/records/1/message")
	w.do(produceV2, second(`{"value": "?"}`), binaryV2).refuses(400, "record 1", "base64")
	w.do(produceV2, second(`{"value":`), jsonV2).refuses(400)
	w.do(produceV2, second(`{"key": 1, "value": 1, "key": 2}`), jsonV2).refuses(400, "/records/1/key", "twice")
	w.do(produceV2, second(`{"value": 1, "value": null}`), jsonV2).refuses(400, "/records/1/value", "twice")
	w.do(produceV2, second(`{}`), avroV2).refuses(42202)
	w.do(produceV2, second(`{}`), "Content-Type: application/json").refuses(415)
	w.do(produceV2, second(`{}`), "Content-Type: application/vnd.kafka.protobuf.v2+json").refuses(415, "Protobuf")
	w.do(produceV2, `{"records": []}`, jsonV2).refuses(42206)
	w.do(produceV2, `{"value_schema_id": 9, "records": [{"value": 1}]}`, avroV2).refuses(42205)
	w.do(produceV2, `{"value_schema": "{\"required\": [\"n\"]}", "records": [{"value": {"n": 1}}, {"value": {}}]}`, schemaV2).refuses(400, "record 1", `field \"n\"`)
	w.do(produceV2, `{"value_schema": "\"int\"", "records": [{"value": 1}]}`, avroV2).refuses(40901)

	const good = `{"value": {"type": "JSON", "data": 1}}`
	w.do(produceV3, good+`{"value": {"type": "BINARY", "data": 1}}`).refuses(400, "record 1")
	w.do(produceV3, good+good[:9]).refuses(400)
	w.do(produceV3, `{"value": {"type": "JSON", "data": 1}, "value": {"data": 2}}`).refuses(400, "twice")
	w.do(produceV3, strings.Repeat(good, 4)).refuses(413)
	w.do(produceV3, "").refuses(42206)
	w.do("POST /kafka-rest/topics/__weir.state", second(`{}`), jsonV2).refuses(400, "reserved")
	w.issue(`"consume": ["orders"]`).do(produceV3, good).refuses(40301)
	w.issue(`"publish": ["orders"]`).do(produceV3, `{"value": {"type": "AVRO", "subject": "salaries-value", "schema": "\"int\"", "data": 1}}`).refuses(40301)
	w.issue(`"publish": ["other"]`).do("GET /kafka-rest/topics", "").says(`[]`)
	equal(t, w.stored("orders"), 0)
}

func TestTheProxyObeysABinding(t *testing.T) {
	w := startBound(t, order())
	w.do(produceV2, `{"records": [{"value": {"id": "x"}}]}`, jsonV2).refuses(400, `field \"id\"`)
	w.do(produceV2, `{"records": [{"value": {"id": 1}}]}`, jsonV2).is(200)
	w.do(produceV2, `{"value_schema_id": 1, "records": [{"value": {"id": 2}}]}`, avroV2).is(200)
	hasValues(t, w.read("orders", "").Events, `{"id":1}`, `{"id":2}`)
}

// chunked begins a request to produceV3, and returns a function that sends a chunk of its body.
func (w *weir) chunked() (send func(text string), replies *bufio.Reader) {
	conn := w.dial(produceV3, "Transfer-Encoding: chunked")
	return func(text string) { must(fmt.Fprintf(conn, "%x\r\n%s\r\n", len(text), text)) }, bufio.NewReader(conn)
}

func TestAStreamIsAnsweredRecordByRecordAndCutAtAFailure(t *testing.T) {
	const good, bad = `{"value": {"type": "JSON", "data": 1}}`, `{"partition_id": 7}`
	for _, ending := range []string{"", bad} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			w.createTopic("orders")
			send, conn := w.chunked()
			send(good + good[:9])
			response := must(http.ReadResponse(conn, nil)) //nolint:bodyclose // closed below
			defer response.Body.Close()
			lines := bufio.NewReader(response.Body)
			equal(t, strings.Contains(must(lines.ReadString('\n')), `"offset":0`), true)
			send(good[9:] + "\n")
			equal(t, strings.Contains(must(lines.ReadString('\n')), `"error_code":200`), true)
			if ending != "" {
				ending = good + ending
			}
			send(ending)
			rest, err := io.ReadAll(lines)
			equal(t, string(rest), "")
			equal(t, err != nil, ending != "")
			equal(t, len(w.read("orders", "").Events), 2)
		})
	}
}

func TestAStreamsFirstRecordsDecideItsStatus(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.createTopic("orders")
	for _, ends := range []bool{true, false} {
		send, conn := w.chunked()
		if send(`{} {"partition_id": 7}`); ends {
			send("")
		}
		response, err := http.ReadResponse(conn, nil)
		w.replyTo(produceV3, response, err).refuses(40402, "record 1")
	}
	equal(t, w.stored("orders"), 0)
}
