package interop

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

func (w *weir) begin(t *testing.T) testweir.Transaction {
	txn, err := w.Begin(testweir.TransactionSpec{Timeout: "10m"})
	must(t, err)
	return txn
}

func (w *weir) end(t *testing.T, txn testweir.Transaction, how string) {
	must(t, w.Call(http.MethodPost, "/v1/transactions/"+txn.ID+"/"+how, nil, nil))
}

// In each topic, transactions over HTTP overlap and end out of order. Compaction has
// then left holes in one, and emptied the offsets just before its open transaction.
func TestOverlappingTransactionsAndCompactedBatchesAreRead(t *testing.T) {
	t.Parallel()
	w := start(t)
	type settings struct {
		Partitions   int    `json:"partitions"`
		Compact      bool   `json:"compact"`
		SegmentBytes string `json:"segment_bytes"`
	}
	event := func(assignment string) testweir.Event { return testweir.Event{Key: assignment[:1], Value: assignment} }
	large, last := "z="+strings.Repeat("z", 2<<10), w.begin(t)
	want := map[string][]string{"whole": {"a=1", "b=1", "c=1", "b=2", "a=2"}, "compacted": {"c=1", "b=2", "a=2"}}
	for topic := range want {
		must(t, w.Call(http.MethodPut, "/v1/topics/"+topic, settings{1, topic == "compacted", "2KiB"}, nil))
		outer, inner, kept := w.begin(t), w.begin(t), w.begin(t)
		must(t, outer.Publish(topic, event("a=aborted")))
		must(t, inner.Publish(topic, event("b=aborted")))
		must(t, kept.Publish(topic, event("a=1"), event("b=1"), event("c=1"), event("b=2")))
		w.end(t, inner, "abort")
		_, err := w.Publish(topic, event("a=2"))
		must(t, err)
		must(t, outer.Publish(topic, event("c=aborted")))
		w.end(t, kept, "commit")
		w.end(t, outer, "abort")
		must(t, last.Publish(topic, event(large)))
	}
	eventually(t, "the topic is compacted", func() bool {
		var p page
		must(t, w.Call(http.MethodGet, "/v1/topics/compacted/partitions/0/events?offset=0", nil, &p))
		return len(p.Events) == len(want["compacted"])
	})

	inboxes := map[[2]string]*inbox{}
	for _, c := range []client{franzGo, saramaClient, kcat, kafkaJS} {
		for topic := range want {
			got := new(inbox)
			inboxes[[2]string{c.name, topic}] = got
			defer c.consume(t, w.target, c.name+"-"+topic, topic, got.add)()
		}
	}
	wantAll := func(more ...string) {
		for reader, got := range inboxes {
			what, values := reader[0]+" reads "+reader[1], slices.Concat(want[reader[1]], more)
			eventually(t, what, func() bool { return len(got.all()) >= len(values) })
			same(t, what, strings.Join(valuesOf(got.all()), ""), `"`+strings.Join(values, `""`)+`"`)
		}
	}
	wantAll()
	w.end(t, last, "commit")
	wantAll(large)
}
