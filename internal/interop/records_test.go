package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// event is a record as HTTP has it. A tombstone has a null Value, and any other its Text.
type event struct {
	Partition int32             `json:"partition"`
	Key       *string           `json:"key,omitempty"`
	Text      *string           `json:"text,omitempty"`
	Value     json.RawMessage   `json:"value,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	Time      time.Time         `json:"time,omitzero"`
}

type page struct{ Events []event }

func (w *weir) publish(t *testing.T, topic string, records []record) {
	var events []event
	for _, r := range records {
		e := event{Partition: r.Partition, Key: r.Key, Text: r.Value, Headers: map[string]string{}}
		if r.Value == nil {
			e.Value = json.RawMessage("null")
		}
		if r.TimeMs != 0 {
			e.Time = time.UnixMilli(r.TimeMs)
		}
		for _, h := range r.Headers {
			e.Headers[h.Name] = h.Value
		}
		events = append(events, e)
	}
	must(t, w.Call(http.MethodPost, "/v1/topics/"+topic+"/events", events, nil))
}

// readOverHTTP returns a topic's committed records, by partition.
func (w *weir) readOverHTTP(t *testing.T, topic string) (records []record) {
	for partition := range 4 {
		var p page
		must(t, w.Call(http.MethodGet, fmt.Sprintf("/v1/topics/%s/partitions/%d/events?offset=0&encoding=text", topic, partition), nil, &p))
		for _, e := range p.Events {
			r := record{Partition: e.Partition, Key: e.Key, Value: e.Text, TimeMs: e.Time.UnixMilli()}
			for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
				r.Headers = append(r.Headers, header{name, e.Headers[name]})
			}
			records = append(records, r)
		}
	}
	return records
}

func samples() []record {
	return []record{
		{Partition: 0, Key: new("alice"), Value: new(`{"amount":9007199254740993}`), TimeMs: 1_700_000_000_123, Headers: []header{{"a", "1"}, {"trace", "zürich"}}},
		{Partition: 1, Value: new("no key"), TimeMs: 1_600_000_000_000},
		{Partition: 3, Key: new("bob"), TimeMs: 1_700_000_000_999},
		{Partition: 3, Key: new("bob"), Value: new(""), TimeMs: 1_500_000_000_001},
		{Partition: 3, Key: new("bob"), Value: new("null"), TimeMs: 1_500_000_000_002},
	}
}

func TestRecordsAreTheSameThroughBothDoors(t *testing.T) {
	t.Parallel()
	w := start(t)
	withEachClient(t, func(t *testing.T, c client) {
		in, out, want := "to-"+c.name, "from-"+c.name, samples()
		w.publish(t, in, want)
		got := c.read(t, w.target, in, len(want))
		for i := range got { // HTTP gives every event an id
			withoutID := slices.DeleteFunc(slices.Clone(got[i].Headers), func(h header) bool { return h.Name == "ce_id" })
			same(t, "ids of an event", len(got[i].Headers)-len(withoutID), 1)
			got[i].Headers = append([]header(nil), withoutID...)
		}
		same(t, "from HTTP to the client", got, want)

		w.createTopic(t, out, "none")
		began := time.Now().UnixMilli()
		must(t, c.produce(t, w.target, sending{Topic: out, Records: want}))
		got = w.readOverHTTP(t, out)
		for i := range min(len(got), len(want)) {
			if !c.setsTime && got[i].TimeMs >= began && got[i].TimeMs <= time.Now().UnixMilli() {
				want[i].TimeMs = got[i].TimeMs
			}
		}
		same(t, "from the client to HTTP", got, want)
	})
}

func TestEveryCompressionIsReadAndWritten(t *testing.T) {
	t.Parallel()
	w := start(t)
	withEachClient(t, func(t *testing.T, c client) {
		topic := "compressed-" + c.name
		var want []string
		batch := func(name string) []record {
			r := record{Value: new(strings.Repeat(name, 200))}
			want = append(want, *r.Value, *r.Value)
			return []record{r, r}
		}
		var codecs []string
		for _, codec := range c.codecs {
			w.createTopic(t, topic, "none")
			must(t, c.produce(t, w.target, sending{Topic: topic, Codec: codec, Records: batch("its " + codec)}))
			w.createTopic(t, topic, codec)
			w.publish(t, topic, batch("Weir's "+codec))
			codecs = append(codecs, codec, codec, codec, codec)
		}
		same(t, "read by the client", valuesOf(c.read(t, w.target, topic, len(want))), want)
		same(t, "read over HTTP", valuesOf(w.readOverHTTP(t, topic)), want)

		// A client that does not like the advertised versions gives up compression in silence.
		var stored []string
		for reader := newFranz(t, w.target, kgo.ConsumeTopics(topic)); len(stored) < len(codecs); {
			for _, r := range reader.PollFetches(t.Context()).Records() {
				stored = append(stored, allCodecs[r.Attrs.CompressionType()])
			}
		}
		same(t, "the codecs of the stored records", stored, codecs)
	})
}

func TestOnlyACommittedTransactionShows(t *testing.T) {
	t.Parallel()
	w := start(t)
	withEachClient(t, func(t *testing.T, c client) {
		topic := "ledger-" + c.name
		w.createTopic(t, topic, "none")
		transact := func(value string, offset int64, abort bool) {
			must(t, c.produce(t, w.target, sending{
				Topic: topic, Records: []record{{Value: &value}}, TransactionalID: topic, Abort: abort, Group: topic, Offset: offset,
			}))
		}
		transact("first", 1, false)
		if c.aborts {
			transact("aborted", 2, true)
		}
		if c.sendsOffsets {
			var g groupState
			must(t, w.Call(http.MethodGet, "/v1/groups/"+topic, nil, &g))
			same(t, "the group's offset", g.Offsets[0].Committed, 1)
		}
		transact("last", 3, false)
		same(t, "read by the client", valuesOf(c.read(t, w.target, topic, 2)), []string{"first", "last"})
		same(t, "read over HTTP", valuesOf(w.readOverHTTP(t, topic)), []string{"first", "last"})
	})
}
