package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

type storedEvent struct {
	ID, Key   string
	Value     json.RawMessage
	Partition int
}

// topicEnds returns the end of each partition, or nothing if there is no topic yet.
func topicEnds(weir *testweir.Server, topic string) (ends []int64) {
	var description struct{ Offsets []struct{ End int64 } }
	_ = weir.Call(http.MethodGet, "/v1/topics/"+topic, nil, &description)
	for _, partition := range description.Offsets {
		ends = append(ends, partition.End)
	}
	return ends
}

func countEvents(weir *testweir.Server, topic string) (events int64) {
	for _, end := range topicEnds(weir, topic) {
		events += end
	}
	return events
}

// topicReader reads a topic from its start, a part at a time.
type topicReader struct {
	weir  *testweir.Server
	topic string
	next  []int64
}

func (r *topicReader) readNew(t *testing.T) (events []storedEvent) {
	t.Helper()
	for partition := range topicEnds(r.weir, r.topic) {
		if partition == len(r.next) {
			r.next = append(r.next, 0)
		}
		for more := true; more; {
			var page struct {
				Events []storedEvent
				Next   int64
			}
			check(t, r.weir.Call(http.MethodGet, fmt.Sprintf("/v1/topics/%s/partitions/%d/events?max=10000&offset=%d", r.topic, partition, r.next[partition]), nil, &page))
			more = page.Next > r.next[partition]
			events, r.next[partition] = append(events, page.Events...), page.Next
		}
	}
	return events
}

// replica rebuilds tables from their change events.
type replica struct {
	// tables holds rows by table and key.
	tables map[string]map[string]json.RawMessage
	// snapshotted holds the ids of the transactions that a snapshot read.
	snapshotted []int64
	truncates   int
}

func newReplica() *replica { return &replica{tables: map[string]map[string]json.RawMessage{}} }

func (r *replica) apply(t *testing.T, e storedEvent) {
	t.Helper()
	var change struct {
		Op     string
		After  json.RawMessage
		Source struct{ Table string }
	}
	check(t, json.Unmarshal(e.Value, &change))
	table := change.Source.Table
	if r.tables[table] == nil {
		r.tables[table] = map[string]json.RawMessage{}
	}
	rows := r.tables[table]
	if exists, shouldExist := rows[e.Key] != nil, change.Op == "u" || change.Op == "d"; exists != shouldExist {
		t.Fatalf("a change was lost or repeated before %s", e.Value)
	}
	switch change.Op {
	case "t":
		r.truncates++
		clear(rows)
	case "d":
		delete(rows, e.Key)
	default:
		rows[e.Key] = change.After
	}
	if id, ok := strings.CutPrefix(e.Key, "public.transactions:"); ok && change.Op == "r" {
		n, err := strconv.ParseInt(id, 10, 64)
		check(t, err)
		r.snapshotted = append(r.snapshotted, n)
	}
}

// checkEqual has Postgres compare a table with its rebuilt rows.
func (r *replica) checkEqual(t *testing.T, dsn, table string) {
	t.Helper()
	differences := testpg.Value[[]string](t, dsn, fmt.Sprintf(`
		WITH rebuilt AS (SELECT * FROM jsonb_populate_recordset(NULL::%[1]s, %[2]s))
		SELECT array_agg(d::text) FROM (
			(SELECT 'missing', * FROM %[1]s EXCEPT ALL SELECT 'missing', * FROM rebuilt) UNION ALL
			(SELECT 'extra', * FROM rebuilt EXCEPT ALL SELECT 'extra', * FROM %[1]s) LIMIT 10) d`,
		table, jsonLiteral(t, slices.Collect(maps.Values(r.tables[table])))))
	if len(differences) > 0 {
		t.Errorf("replaying the topic does not rebuild %s: %q", table, differences)
	}
}

func jsonLiteral[T any](t *testing.T, items []T) string {
	t.Helper()
	text, err := json.Marshal(items)
	check(t, err)
	return "$json$" + string(text) + "$json$::jsonb"
}
