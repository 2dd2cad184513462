package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

func TestPutTopicChangesOnlyWhatItNames(t *testing.T) {
	w := start(t)
	w.do("PUT /v1/topics/orders", "").is(201)
	w.do("PUT /v1/topics/orders", `{"retention": "forever", "retention_bytes": "1GiB", "dedup_window": "1d12h", "max_event_bytes": 100}`).is(200)
	w.do("PUT /v1/topics/orders", `{"partitions": 5, "compression": "zstd"}`).is(200)
	w.do("PUT /v1/topics/orders", `{"partitions": 2, "compact": true}`).fails(400, broker.CodeInvalidConfig)
	replicas := w.engine.TopicDefaults()
	equal(t, w.do("GET /v1/topics", "").is(200).body, `{"topics":[{"name":"orders","partitions":5,"retention":"forever",`+
		`"retention_bytes":1073741824,"compact":false,"dedup_window":"1d12h","segment_bytes":134217728,"max_event_bytes":100,`+
		fmt.Sprintf(`"compression":"zstd","replication_factor":%d,"min_insync_replicas":%d}]}`+"\n", replicas.ReplicationFactor, replicas.MinInsyncReplicas))
	w.publish("orders", goodEvent)
	topic := w.topic("orders")
	equal(t, len(topic.Offsets), 5)
	eventually(t, "its size shows", func() bool { return w.topic("orders").Bytes > 0 })
	w.do("GET /v1/topics/Orders", "").fails(404, broker.CodeTopicNotFound)
	w.do("POST /v1/topics/orders/truncate", "").fails(400, broker.CodeInvalidRequest, `"before"`)
}

func TestATopicSaysWhyItsDedupWindowIsShorter(t *testing.T) {
	w := withOrders(t, 0)
	topic := w.topic("orders")
	equal(t, topic.EffectiveDedupWindow, duration(time.Hour))
	equal(t, topic.DedupWindowReason, "")
	topic = as[topicDescription](w.do("PUT /v1/topics/orders", `{"retention": "10m"}`).is(200))
	equal(t, topic.EffectiveDedupWindow, duration(10*time.Minute))
	equal(t, strings.Contains(topic.DedupWindowReason, "retention"), true)
}

func TestListingsArePaged(t *testing.T) {
	w := start(t)
	for _, name := range []string{"c", "A", "b", "d"} {
		w.createTopic(name)
		w.do("PUT /v1/groups/"+name, `{"topics": ["b"]}`).is(201)
	}
	for _, c := range [][3]string{{"max=2", "[A b]", "b"}, {"max=2&after=b", "[c d]", ""}, {"after=d", "[]", ""}} {
		topics := as[topicList](w.do("GET /v1/topics?"+c[0], "").is(200))
		equal(t, [3]string{c[0], fmt.Sprint(convert(topics.Topics, func(s topicSummary) string { return s.Name })), topics.Next}, c)
		list := as[groupList](w.do("GET /v1/groups?"+c[0], "").is(200))
		equal(t, [3]string{c[0], fmt.Sprint(convert(list.Groups, func(s groupSummary) string { return s.Name })), list.Next}, c)
	}
}

func TestPutGroupChangesOnlyWhatItNames(t *testing.T) {
	w := withOrders(t, 2)
	w.do("PUT /v1/groups/billing", `{"topics": ["orders"], "start": "latest", "paused": true}`).is(201)
	equal(t, w.do("PUT /v1/groups/billing", `{"lease": "2m", "backoff": {"max": "5s"}}`).is(200).body,
		`{"name":"billing","topics":["orders"],"start":"latest","order":"partition","lease":"2m","paused":true,`+
			`"backoff":{"min":"100ms","max":"5s"},"max_attempts":null,"dead_letter":"billing.dead","filter":null,"skip_duplicates":null,`+
			fmt.Sprintf(`"push":null,"lag":0,"redriving":0,"offsets":[{"topic":"orders","partition":0,"committed":%d,"end":%[1]d,"lag":0}],`, 2+marker)+
			`"members":[],"leases":[],"blocked":[],"gaps":[]}`+"\n")
	w.publish("orders", numbered(2, 3))
	equal(t, w.poll("billing", "wait=0s").Reason, "paused")
	w.do("PUT /v1/groups/billing", `{"paused": false}`).is(200)
	hasValues(t, w.poll("billing", "").Events, "2")
	w.do("DELETE /v1/groups/billing", "").is(204)
	w.do("GET /v1/groups/billing", "").fails(404, groups.CodeGroupNotFound)
}

func TestPartitionsAreReadByOffsetAndTime(t *testing.T) {
	w := withOrders(t, 3)
	cut := nextMillisecond()
	w.publish("orders", numbered(3, 5))
	inParis := time.UnixMilli(cut).In(time.FixedZone("", 3600)).Format(time.RFC3339Nano) // its plus is not escaped
	fourth, fifth, end := 3+marker, 4+marker, 5+2*marker
	for query, want := range map[string]string{
		"":                                   fmt.Sprint([]int64{0, 1, 2, fourth, fifth}, end),
		"offset=0&max=2":                     "[0 1] 2",
		"offset=1&max=1":                     "[1] 2",
		fmt.Sprint("wait=10ms&offset=", end): fmt.Sprint("[] ", end),
		"time=earliest&max=1":                "[0] 1",
		"time=latest":                        fmt.Sprint("[] ", end),
		"time=" + inParis:                    fmt.Sprint([]int64{fourth, fifth}, end),
		fmt.Sprint("time=", cut):             fmt.Sprint([]int64{fourth, fifth}, end),
	} {
		read := w.read("orders", query)
		equal(t, fmt.Sprint(query, ": ", convert(read.Events, func(e storedEvent) int64 { return e.Offset }), read.Next), query+": "+want)
	}
	hasValues(t, w.poll("billing", "topics=orders&start="+inParis).Events, "3", "4")
	w.do("GET /v1/topics/orders/partitions/1/events", "").fails(404, broker.CodePartitionNotFound, "0 to 0")
	w.do("GET /v1/topics/other/partitions/0/events", "").fails(404, broker.CodeTopicNotFound)
}

func TestTurningAFeatureOnReplacesOnlyADefault(t *testing.T) {
	w := start(t)
	for i, c := range []struct{ first, then, retentionAndWindow string }{
		{`{"compact": true}`, ``, "forever 1h"},
		{``, `{"compact": true}`, "forever 1h"},
		{`{"retention": "2d"}`, `{"compact": true}`, "2d 1h"},
		{`{"compact": true, "retention": "7d"}`, `{"compact": true}`, "7d 1h"},
		{`{"webhook": {}}`, ``, "7d 4d"},
		{``, `{"webhook": {}}`, "7d 4d"},
		{`{"dedup_window": "2h"}`, `{"webhook": {}}`, "7d 2h"},
		{`{"webhook": {}, "dedup_window": "1h"}`, `{"webhook": {"id_from": "/id"}}`, "7d 1h"},
	} {
		put := fmt.Sprint("PUT /v1/topics/t", i)
		w.do(put, c.first).is(201)
		topic := as[topicDescription](w.do(put, c.then).is(200))
		equal(t, fmt.Sprintf("%s %s", must(topic.Retention.MarshalText()), must(topic.DedupWindow.MarshalText())), c.retentionAndWindow)
	}
	w.do("POST /v1/topics/t0/events", goodEvent).fails(400, broker.CodeInvalidEvent, "no key")
	w.publish("t0", `{"key": "a", "value": null}`)
}
