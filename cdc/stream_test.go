package cdc

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/internal/testpg"
)

const itemsSQL = "CREATE TABLE items (id int PRIMARY KEY, v text);"

func ordered(tables ...string) Definition { return Definition{Tables: tables, Topic: "all"} }

// expect checks a topic's whole story, one event a line: type, key, before, after.
func (f *fixture) expect(topic string, want ...string) {
	f.t.Helper()
	f.catchUp()
	var got []string
	for _, e := range f.events(topic) {
		line := fmt.Sprintf("%s %s %s %s", e.Type, e.Key, e.Before, e.After)
		if e.Moved {
			line += " moved"
		}
		got = append(got, strings.TrimSpace(line))
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("topic %s holds\n%s\nwant\n%s", topic, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (f *fixture) createTopic(name string, partitions int32, compact bool) broker.Topic {
	f.t.Helper()
	config := broker.DefaultTopicConfig()
	config.Partitions, config.Compact = partitions, compact
	topic, err := f.engine.CreateTopic(f.t.Context(), name, config)
	f.must(err)
	return topic
}

func TestChangesFollowTheSnapshotInCommitOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL+`INSERT INTO items VALUES (1, ''), (2, NULL);
		CREATE TABLE pairs (b text, a int, PRIMARY KEY (a, b)); ALTER TABLE pairs REPLICA IDENTITY FULL`)
	f.capture(ordered("items", "pairs"))
	f.exec("INSERT INTO pairs VALUES ('x', 1); UPDATE items SET id = 3 WHERE id = 1; DELETE FROM pairs")
	f.exec("ALTER TABLE items DROP v, ADD n int DEFAULT 5; UPDATE items SET n = 6 WHERE id = 2; TRUNCATE items")
	f.expect("all",
		`read public.items:1 null {"id":1,"v":""}`,
		`read public.items:2 null {"id":2,"v":null}`,
		`create public.pairs:[1,"x"] null {"b":"x","a":1}`,
		`delete public.items:1 {"id":1} null`,
		`create public.items:3 null {"id":3,"v":""} moved`,
		`delete public.pairs:[1,"x"] {"b":"x","a":1} null`,
		`update public.items:2 null {"id":2,"n":6}`,
		`truncate public.items: null null`)
	f.checkOrderAndIDs(f.events("all"))
	f.await("the progress to follow", func() bool { return f.status().Progress.Events >= 8 })
	if p := f.status().Progress; p.Events != 8 || p.Slot != f.slot || p.LSN == "" {
		t.Errorf("progress is %+v", p)
	}
}

func (f *fixture) checkOrderAndIDs(events []event) {
	f.t.Helper()
	seen := make(map[string]bool, len(events))
	for i, e := range events {
		if seen[e.ID] || uuid.Validate(e.ID) != nil {
			f.t.Fatalf("the id %s of %s is repeated or malformed", e.ID, e.Value)
		}
		if seen[e.ID] = true; i == 0 || events[i-1].Partition != e.Partition {
			continue
		}
		if a, b := events[i-1].Source, e.Source; a.LSN > b.LSN || a.LSN == b.LSN && a.Seq >= b.Seq {
			f.t.Fatalf("%s comes before %s", events[i-1].Value, e.Value)
		}
	}
}

func TestTruncatesReachEveryPartitionAndDeletesLeaveTombstones(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL+"CREATE TABLE wide (id int PRIMARY KEY)")
	f.createTopic("db.public.items", 1, true)
	wide := f.createTopic("db.public.wide", 2, false)
	f.capture(Definition{Tables: []string{"items", "wide"}})
	f.exec("INSERT INTO items VALUES (1, 'a'); DELETE FROM items; INSERT INTO wide VALUES (1)")
	f.expect("db.public.items", `create 1 null {"id":1,"v":"a"}`, `delete 1 {"id":1} null`, `delete 1`)
	items := f.events("db.public.items")
	if header, _ := items[2].Header("weir_delete"); string(header) != string(items[1].Value) {
		t.Errorf("the tombstone has the header %s after the delete %s", header, items[1].Value)
	}

	_, err := f.engine.UpdateTopic(t.Context(), wide.ID, func(c *broker.TopicConfig) { c.Partitions = 3 })
	f.must(err)
	f.exec("TRUNCATE wide")
	f.catchUp()
	events := f.events("db.public.wide")
	f.checkOrderAndIDs(events)
	if truncates := slices.DeleteFunc(events, func(e event) bool { return e.Op != "t" }); len(truncates) != 3 {
		t.Errorf("%d of 3 partitions got the truncate", len(truncates))
	}
}

func TestHiddenColumnsStayHiddenThroughARename(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE people (id int PRIMARY KEY, code text, ssn text, phone text);
		ALTER TABLE people REPLICA IDENTITY FULL; INSERT INTO people VALUES (1, 'a', 'secret', 'secret')`)
	d := ordered("people")
	d.Columns = map[string]Columns{"people": {Key: []string{"code"}, Exclude: []string{"ssn"}, Mask: []string{"phone"}}}
	f.capture(d)
	f.exec("UPDATE people SET phone = NULL")
	story := []string{
		`read public.people:a null {"id":1,"code":"a","phone":"***"}`,
		`update public.people:a {"id":1,"code":"a","phone":"***"} {"id":1,"code":"a","phone":null}`,
	}
	f.expect("all", story...)

	f.exec("INSERT INTO people VALUES (2, 'b', 'secret'); ALTER TABLE people RENAME ssn TO tin; INSERT INTO people VALUES (3, 'c', 'secret')")
	f.awaitError(`"ssn"`)
	d.Columns = map[string]Columns{"people": {Key: []string{"code"}, Exclude: []string{"tin"}, Mask: []string{"phone"}}}
	f.capture(d)
	f.expect("all", append(story,
		`create public.people:b null {"id":2,"code":"b","ssn":"***","phone":null}`,
		`create public.people:c null {"id":3,"code":"c","phone":null}`)...)
}

func TestPartitionsAppearUnderTheirRoot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE parts (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10); INSERT INTO parts VALUES (1, 'a')`)
	f.createTopic("db.public.parts", 1, false)
	f.capture(Definition{Tables: []string{"parts"}})
	f.exec("CREATE TABLE high (v text, id int NOT NULL); ALTER TABLE parts ATTACH PARTITION high DEFAULT; UPDATE parts SET id = 11")
	f.expect("db.public.parts", `read 1 null {"id":1,"v":"a"}`, `delete 1 {"id":1} null`, `create 11 null {"id":11,"v":"a"}`)
	if topics, _ := f.engine.Topics(t.Context()); len(topics) != 1 {
		t.Errorf("the topics are %v", topics)
	}
}

func TestARowAboveTheEventLimitIsStoredWhole(t *testing.T) {
	t.Parallel()
	const size = 20 << 20
	f := newFixture(t, itemsSQL+fmt.Sprintf("INSERT INTO items VALUES (1, repeat('x', %d))", size/10))
	if testengine.Clustered() { // Kafka holds every writer to the limit, so the source waits until it is raised
		f.must(f.put(ordered("items")))
		f.awaitError("max_event_bytes")
		topic, err := f.engine.Topic(t.Context(), "all")
		f.must(err)
		_, err = f.engine.UpdateTopic(t.Context(), topic.ID, func(c *broker.TopicConfig) { c.MaxEventBytes = 2 * size })
		f.must(err)
	}
	f.capture(ordered("items"))
	f.exec(fmt.Sprintf("INSERT INTO items VALUES (2, repeat('x', %d))", size))
	f.exec("INSERT INTO items VALUES (3, '')")
	f.catchUp()
	if e := f.events("all"); len(e) != 3 || len(e[0].After) < size/10 || len(e[1].After) < size {
		t.Errorf("got %d events, or short ones", len(e))
	}
}

const hugeRows = 20_000

func (f *fixture) insertHuge() {
	f.exec(fmt.Sprintf("INSERT INTO items SELECT n, repeat('x', 600) FROM generate_series(1, %d) n", hugeRows))
}

func (f *fixture) bounds(name string) broker.Bounds {
	topic, err := f.engine.Topic(f.t.Context(), name)
	f.must(err)
	bounds, err := f.engine.Bounds(f.t.Context(), topic.ID)
	f.must(err)
	return bounds[0]
}

func TestAHugeTransactionShowsWholeThoughThePowerFails(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL)
	f.simulateDisk()
	f.capture(ordered("items"))
	f.cutPowerAfter(2*loadBytes, "create", f.insertHuge)
	if b := f.bounds("all"); b.End == 0 {
		t.Fatal("no part was stored before the power failed")
	}
	f.await("the transaction", func() bool {
		n := len(f.events("all"))
		if n != 0 && n != hugeRows {
			t.Fatalf("a reader sees %d of %d rows", n, hugeRows)
		}
		return n > 0
	})
}

func TestATransactionThatOutlastsTheEnginesIsStoredInPiecesEachRowOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL)
	f.tuning.splitAfter = 0
	f.simulateDisk()
	f.capture(ordered("items"))
	f.cutPowerAfter(2*loadBytes, "create", f.insertHuge)
	if at, _ := loadPosition(t.Context(), f.engine, "db"); at.SplitSeq == 0 {
		t.Fatal("no piece was stored before the power failed")
	}
	f.catchUp()
	events := f.events("all")
	if f.checkOrderAndIDs(events); len(events) != hugeRows {
		t.Errorf("got %d of %d rows", len(events), hugeRows)
	}
}

func TestWALDoesNotPileUpBehindQuietTables(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL)
	f.simulateDisk()
	f.capture(ordered("items"))
	f.exec("CREATE TABLE noise AS SELECT repeat('x', 100) FROM generate_series(1, 20000)")
	end := testpg.Value[string](t, f.dsn, "SELECT pg_current_wal_flush_lsn()::text")
	f.await("the slot to advance", func() bool {
		return testpg.Value[bool](t, f.dsn, fmt.Sprintf("SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE slot_name = '%s'", end, f.slot))
	})
	f.cutPower() // what was confirmed was durable, or the slot would now be ahead
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.expect("all", `create public.items:1 null {"id":1,"v":"a"}`)
}

func TestPostgresCanShutDownWhileConnected(t *testing.T) {
	t.Parallel()
	server := testpg.Start(t)
	f := newFixtureOn(t, server, itemsSQL)
	f.capture(ordered("items"))
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.exec("CREATE TABLE noise AS SELECT 1")
	server.Stop(testpg.Smart) // which fails the test if the source holds it up
	f.awaitState(supervise.Retrying)
	server.Restart()
	f.exec("DELETE FROM items")
	f.expect("all", `create public.items:1 null {"id":1,"v":"a"}`, `delete public.items:1 {"id":1} null`)
}
