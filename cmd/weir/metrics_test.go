package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/testkafka"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

func TestMetricsFollowPublishing(t *testing.T) {
	t.Parallel()
	w := watch(t)
	const events = `[{"id": "a", "value": 1}, {"id": "b", "value": 2}, {"id": "a", "value": 1}]`
	const publish = `method="POST",route="/v1/topics/{topic}/events"`
	w.send(200, "POST /v1/topics/orders/events", events)
	w.send(200, "POST /v1/topics/orders/events", events)
	w.send(409, "POST /v1/topics/orders/events", `[{"id": "b", "value": 2}, {"id": "a", "value": 9}]`)
	w.send(404, "BREW /private-text", "")
	w.expect(`weir_http_requests_total{`+publish+`,status="200"}`, 2)
	w.expect(`weir_http_requests_total{`+publish+`,status="409"}`, 1)
	w.expect(`weir_http_request_duration_seconds_count{`+publish+`}`, 3)
	w.expect(`weir_http_requests_total{method="other",route="other",status="404"}`, 1)
	w.expectNone("private-text")
	w.expect(`weir_topic_published_events_total{topic="orders"}`, 2)
	w.expect(`weir_topic_duplicate_events_total{topic="orders"}`, 4)
	w.expectPositive("weir_dedup_memory_bytes")

	before := w.scrape()
	w.send(200, "POST /v1/topics/orders/raw", strings.Repeat("x", 10_000))
	after := w.scrape()
	for series, least := range map[string]float64{
		`weir_topic_published_bytes_total{topic="orders"}`: 10_000, `weir_topic_stored_bytes{topic="orders"}`: 10_000,
		"weir_disk_used_bytes": 10_000, "weir_journal_round_bytes_sum": 10_000,
		"weir_journal_sync_duration_seconds_count": 1, "weir_journal_round_commits_sum": 1,
	} {
		if grew := after[series] - before[series]; grew < least || grew >= 2*least {
			t.Errorf("%s grew by %v, want about %v", series, grew, least)
		}
	}

	txn, err := w.Begin(testweir.TransactionSpec{})
	check(t, err)
	check(t, txn.Publish("orders", testweir.Event{Value: "v"}))
	w.expect("weir_transactions_open", 1)
	w.expectPositive("weir_transaction_oldest_age_seconds")
	check(t, w.Call("POST", "/v1/transactions/"+txn.ID+"/commit", nil, nil))
	w.expect("weir_transaction_oldest_age_seconds", 0)

	w.expect(`weir_topic_dedup_shortfall_seconds{topic="orders"}`, 0)
	w.send(200, "PUT /v1/topics/orders", `{"retention": "40m"}`)
	w.expect(`weir_topic_dedup_shortfall_seconds{topic="orders"}`, 20*60)
	w.send(200, "POST /v1/topics/orders/raw", "x")
	w.expect(`weir_topic_published_events_total{topic="orders"}`, 5)

	w.send(204, "DELETE /v1/topics/orders", "")
	w.expectNone("orders")
	w.expectPositive("weir_checkpoint_duration_seconds_count")
	w.expect("weir_engine_healthy", 1)
}

func TestMetricsFollowAGroup(t *testing.T) {
	t.Parallel()
	w := watch(t)
	of := func(name string) string { return "weir_group_" + name + `{group="billing"}` }
	w.send(201, "PUT /v1/topics/t", `{"partitions": 1}`)
	w.send(201, "PUT /v1/groups/billing", `{"topics": ["t"]}`)
	var first testweir.Delivery
	polled := make(chan error, 1)
	go func() {
		var err error
		first, err = w.Poll("billing", "lease=1h&wait=1m")
		polled <- err
	}()
	w.expect(of("waiting_polls"), 1)
	w.send(200, "POST /v1/topics/t/events", `{"id": "a", "value": "12"}`)
	check(t, <-polled)
	w.expect(of("waiting_polls"), 0)
	w.expect(of("leases"), 1)
	w.expect(of("lag_events"), 1)
	w.expect(of("delivered_bytes_total"), 5)
	w.expectPositive(of("stalled_seconds"))

	w.send(204, "POST /v1/groups/billing/extend", fmt.Sprintf(`{"receipt": %q, "lease": "1ms"}`, first.Receipt))
	again := w.poll("billing", "")
	w.send(204, "POST /v1/groups/billing/ack",
		fmt.Sprintf(`{"receipt": %q, "reject": [{"topic": "t", "partition": 0, "offset": 0}]}`, again.Receipt))
	for name, want := range map[string]float64{
		"delivered_events_total": 2, "retried_events_total": 1, "expired_leases_total": 1, "dead_letters_total": 1,
		"leases": 0, "lag_events": 0, "stalled_seconds": 0,
	} {
		w.expect(of(name), want)
	}

	// A group that nobody polls is not even loaded, and is the one to worry about.
	w.send(200, "POST /v1/topics/t/events", `[{"value": 1}, {"value": 2}, {"value": 3}]`)
	w.Kill()
	w.Restart()
	w.expect(of("lag_events"), 3)
	w.expect(of("missed_events"), 0)
	check(t, w.Call("POST", "/v1/topics/t/truncate", map[string]time.Time{"before": time.Now().Add(time.Millisecond)}, nil))
	w.expect(of("missed_events"), 3)
	w.expect(of("lag_events"), 0)

	w.send(200, "POST /v1/topics/t/events", `{"value": "4"}`)
	told := w.poll("billing", "")
	w.expect(of("gaps_total"), 1)
	w.expect(of("missed_events"), 3)
	check(t, w.Ack("billing", told.Receipt))
	w.expect(of("missed_events"), 0)

	w.send(204, "DELETE /v1/groups/billing", "")
	w.expectNone(`group="billing"`)
	w.send(201, "PUT /v1/groups/billing", `{"topics": ["t"]}`)
	w.expect(of("delivered_events_total"), 0)
}

func TestMetricsFoldTopicsAndGroupsBeyondTheCap(t *testing.T) {
	t.Parallel()
	const named, all = 200, 203
	w := watch(t)
	var events []testweir.TopicEvent
	for i := range all {
		topic := fmt.Sprint("t", i)
		w.send(201, "PUT /v1/groups/"+topic, fmt.Sprintf(`{"topics": [%q]}`, topic))
		events = append(events, testweir.TopicEvent{Topic: topic, Event: testweir.Event{Value: "v"}})
	}
	check(t, w.Call("POST", "/v1/commit", map[string][]testweir.TopicEvent{"events": events}, nil))
	scraped := w.scrape()
	for _, name := range []string{"weir_topic_published_events_total{topic=", "weir_group_lag_events{group="} {
		if sum, series := scraped.total(name); sum != all || series != named+1 || scraped[name+`"(other)"}`] != all-named {
			t.Errorf("%s: %v in %d series, %v of it folded", name, sum, series, scraped[name+`"(other)"}`])
		}
	}
	if scraped["weir_topics"] != all || scraped["weir_groups"] != all {
		t.Errorf("%v topics and %v groups", scraped["weir_topics"], scraped["weir_groups"])
	}
}

func TestMetricsShowALostRedisAndAFullDisk(t *testing.T) {
	t.Parallel()
	redis := testredis.Start(t)
	w := watch(t, "--redis", redis.URL(), "--min-free-disk", "1000TB")
	w.expect("weir_redis_up", 1)
	redis.Kill()
	w.expect("weir_redis_up", 0)
	redis.Restart()
	w.expect("weir_redis_up", 1)

	w.send(507, "POST /v1/topics/t/raw", "x")
	if s := w.scrape(); s["weir_disk_free_bytes"] == 0 || s["weir_disk_free_bytes"] >= s["weir_disk_reserved_bytes"] {
		t.Errorf("%v bytes free and %v reserved", s["weir_disk_free_bytes"], s["weir_disk_reserved_bytes"])
	}
}

// startPipeline turns each row of table a whose id reaches 100 into an alert.
func (w watched) startPipeline() (dsn string) {
	w.t.Helper()
	dsn = newShop(w.t)
	w.send(201, "PUT /v1/sources/shop", fmt.Sprintf(`{"postgres": %q, "tables": ["public.a", "public.b"], "topic": "shop"}`, dsn))
	w.expect(`weir_job_state{kind="source",name="shop",state="streaming"}`, 1)
	w.send(201, "PUT /v1/alerts/large", `{"input": "joined", "customer": "'7'", "id": "value.after.id",
		"amount": "value.after.id", "currency": "'EUR'", "threshold": "100"}`)
	w.send(201, "PUT /v1/enrichers/join", `{"input": "shop", "output": "joined", "filter": "value.source.table == 'a'",
		"joins": [{"name": "b", "table": "public.b", "key": "1"}]}`)
	w.expect(`weir_job_state{kind="enricher",name="join",state="streaming"}`, 1)
	return dsn
}

func TestMetricsFollowThePipeline(t *testing.T) {
	t.Parallel()
	w := watch(t)
	testpg.Exec(t, w.startPipeline(), `INSERT INTO a VALUES (99), (100), (101)`)
	w.expect(`weir_source_events_total{source="shop"}`, 4)
	w.expect(`weir_enricher_events_total{enricher="join",outcome="enriched"}`, 3)
	w.expect(`weir_rule_alerts_total{rule="large"}`, 2)
	w.expectPositive(`weir_source_retained_wal_bytes{source="shop"}`)
	w.expectPositive(`weir_topic_published_events_total{topic="(internal)"}`)
	w.expectNone("__weir")
	w.send(201, "PUT /v1/enrichers/totals", `{"input": "shop", "output": "totals", "windows": [{"name": "w", "sliding": "1h", "key": "1"}]}`)
	w.expectPositive(`weir_window_entries{enricher="totals",window="w"}`)
	t.Run("the examples and the manual name real metrics", func(t *testing.T) {
		withRedis := watch(t, "--redis", testredis.Start(t).URL(), "--push-allow=127.0.0.1", "--kafka-listen=127.0.0.1:0")
		check(t, withRedis.Process().AwaitOutput(`bootstrap.servers=\S+\n`))
		door := testkafka.Cluster{Brokers: regexp.MustCompile(`bootstrap.servers=(\S+)`).FindStringSubmatch(withRedis.Process().Stdout())[1:]}
		check(t, door.Client(t).Ping(t.Context()))
		withRedis.send(201, "PUT /v1/connectors/m", `{"mirror": {"from": {"weir": "http://`+w.Process().Addr+`"}, "topics": ["none"]}}`)
		withRedis.expect(`weir_job_state{kind="connector",name="m",state="streaming"}`, 1)
		onKafka := watch(t, clusterFlags(t)...)
		checkMetricNames(t, w.send(200, "GET /metrics", ""), onKafka.send(200, "GET /metrics", ""), withRedis.send(200, "GET /metrics", ""))
	})

	w.send(200, "PUT /v1/sources/shop", `{"paused": true}`)
	w.expect(`weir_job_state{kind="source",name="shop",state="paused"}`, 1)
	w.expect(`weir_job_state{kind="source",name="shop",state="streaming"}`, 0)
	w.send(204, "DELETE /v1/sources/shop", "")
	w.expectNone(`source="shop"`)
	w.expectNone(`kind="source"`)
}
