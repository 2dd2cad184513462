package broker_test

import (
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

func TestKeysGoWhereKafkasJavaClientSendsThem(t *testing.T) {
	for _, c := range []struct {
		key              string
		partitions, want int32
	}{{"myKey1", 12, 7}, {"TT0124", 15, 10}, {"wu", 10, 0}} {
		if got := broker.PartitionFor([]byte(c.key), c.partitions); got != c.want {
			t.Errorf("%q of %d partitions: got %d, want %d", c.key, c.partitions, got, c.want)
		}
	}
}

func newRouter(t *testing.T, autoCreate bool) (*broker.Router, broker.Engine) {
	t.Helper()
	engine, err := local.Open(local.Options{Dir: "data", FS: simdisk.New(1), JournalFileBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = engine.Close() })
	return broker.NewRouter(engine, broker.DefaultTopicConfig(), autoCreate), engine
}

func TestRouterAssignsIDsAndRotatesEachTopic(t *testing.T) {
	router, _ := newRouter(t, true)
	used, ids := map[broker.Partition]bool{}, map[string]bool{}
	for i := range 8 {
		m := broker.Message{Topic: []string{"a", "b"}[i%2], Partition: broker.AnyPartition}
		named := m
		named.Event.ID = "mine"
		appends, err := router.Route(t.Context(), []broker.Message{m, named, m})
		if err != nil {
			t.Fatal(err)
		}
		id, err := uuid.Parse(appends[2].Event.ID)
		if err != nil || id.Version() != 7 || id.Variant() != uuid.RFC4122 {
			t.Fatalf("assigned id %q: %v", appends[2].Event.ID, err)
		}
		if appends[0].Dedup != broker.DedupOff || appends[1].Dedup != broker.DedupStrict || appends[0].Partition != appends[2].Partition {
			t.Fatalf("routed as %+v", appends)
		}
		used[appends[0].Partition], ids[appends[0].Event.ID], ids[appends[2].Event.ID] = true, true, true
	}
	if len(used) != 8 || len(ids) != 16 {
		t.Fatalf("used %d partitions of 8 and %d ids of 16", len(used), len(ids))
	}
}

func TestRefusedRequestCreatesNoTopic(t *testing.T) {
	router, engine := newRouter(t, true)
	for want, bad := range map[string]broker.Message{
		"event 1: partition 4 does not exist": {Topic: "t", Partition: 4},
		"event 1: id is 257 bytes":            {Topic: "t", Event: broker.Event{ID: strings.Repeat("x", 257)}},
		"event 1 is 1048577 bytes":            {Topic: "t", Event: broker.Event{Value: make([]byte, 1<<20+1)}},
		`event 1: header "ce_id"`:             {Topic: "t", Event: broker.Event{Headers: []broker.Header{{Name: "ce_id"}}}},
		`has '/' at byte 1`:                   {Topic: "a/b"},
		"are reserved":                        {Topic: "__weir.state"},
	} {
		if _, err := router.Route(t.Context(), []broker.Message{{Topic: "t"}, bad}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if topics, _ := engine.Topics(t.Context()); len(topics) != 0 {
		t.Fatalf("created %v", topics)
	}
	strict, _ := newRouter(t, false)
	if _, err := strict.Route(t.Context(), []broker.Message{{Topic: "t"}}); broker.CodeOf(err) != broker.CodeTopicNotFound {
		t.Fatalf("with auto-create off: %v", err)
	}
}
