package torture

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/eventweir/weir/internal/testweir"
	"github.com/eventweir/weir/internal/torture/history"
)

const retryPause = 20 * time.Millisecond

// writer is a client that makes one write at a time.
type writer struct {
	*run
	name   string
	random *rand.Rand
	values int
}

func (r *run) newWriter(name string) *writer {
	return &writer{run: r, name: name, random: rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(name)))))}
}

func (w *writer) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *writer) newEvent(topic string) history.Event {
	w.values++
	return history.Event{Topic: topic, Key: fmt.Sprint("k", w.random.IntN(12)), Value: fmt.Sprint(w.name, ".", w.values)}
}

// newWrite has up to n events, in any of the topics.
func (w *writer) newWrite(n int, topics ...string) *history.Write {
	write := &history.Write{Producer: w.name, Began: w.tick()}
	for range 1 + w.random.IntN(n) {
		write.Events = append(write.Events, w.newEvent(topics[w.random.IntN(len(topics))]))
	}
	return write
}

// newOutputs has an event made from each of a group's inputs.
func (w *writer) newOutputs(group string, inputs []history.Record) *history.Write {
	write := &history.Write{Producer: w.name, Group: group, Began: w.tick()}
	for _, record := range inputs {
		e := w.newEvent(outputs)
		e.Input = record.Value
		write.Events = append(write.Events, e)
	}
	return write
}

// request is events on their way to Weir.
type request struct {
	events []history.Event
	ids    []string // one for each event, or none
	ack    *testweir.Ack
	txn    string
}

// send makes one try, and notes in the events where they are said to be.
func (w *writer) send(q request) error {
	events, spansTopics := make([]testweir.TopicEvent, len(q.events)), false
	plain := make([]testweir.Event, len(q.events))
	for i, e := range q.events {
		if plain[i] = (testweir.Event{Key: e.Key, Value: e.Value}); q.ids != nil {
			plain[i].ID = q.ids[i]
		}
		events[i], spansTopics = testweir.TopicEvent{Topic: e.Topic, Event: plain[i]}, spansTopics || e.Topic != q.events[0].Topic
	}
	var reply struct{ Results []testweir.Result }
	var err error
	switch path := "/v1/topics/" + q.events[0].Topic + "/events"; {
	case q.txn != "":
		err = w.call(http.MethodPost, path+"?transaction="+q.txn, plain, &reply)
	case spansTopics || q.ack != nil:
		err = w.call(http.MethodPost, "/v1/commit", struct {
			Events []testweir.TopicEvent `json:"events"`
			Ack    *testweir.Ack         `json:"ack,omitempty"`
		}{events, q.ack}, &reply)
	default:
		err = w.call(http.MethodPost, path, plain, &reply)
	}
	if err != nil {
		return err
	}
	if len(reply.Results) != len(q.events) {
		w.surprise("%d results for the %d events from %q on", len(reply.Results), len(q.events), q.events[0].Value)
		return testweir.ErrNoReply
	}
	for i, result := range reply.Results {
		e := &q.events[i]
		e.Told = append(e.Told, history.Position{Partition: history.Partition{Topic: e.Topic, Index: result.Partition}, Offset: result.Offset})
		if result.Duplicate {
			w.add(duplicates, 1)
		}
	}
	return nil
}

// persist repeats a request until it has a lasting answer. If any try may have
// taken effect, a refusal of the last does not make the outcome Refused.
func (w *writer) persist(try func() error) (outcome history.Outcome, err error) {
	outcome = history.Refused
	for deadline := time.Now().Add(patience); ; time.Sleep(retryPause) {
		if err = try(); outcomeOf(err) != history.Refused {
			outcome = outcomeOf(err)
		}
		if !passing(err) || w.ctx.Err() != nil {
			return outcome, err
		}
		if time.Now().After(deadline) {
			w.surprise("%s tried for %s: %v", w.name, patience, err)
			return outcome, err
		}
	}
}

// begin opens a transaction, and returns its id or "".
func (w *writer) begin(group string, timeout time.Duration) string {
	var txn testweir.Transaction
	spec := testweir.TransactionSpec{Producer: w.name, Group: group, Timeout: timeout.String()}
	_ = w.call(http.MethodPost, "/v1/transactions", spec, &txn)
	return txn.ID
}

// commit ends a transaction. If that is refused, it finds out how the transaction
// ended by aborting it, since an earlier try may yet have succeeded.
func (w *writer) commit(txn string, ack *testweir.Ack) history.Outcome {
	body := struct {
		Ack *testweir.Ack `json:"ack,omitempty"`
	}{ack}
	if _, err := w.persist(func() error { return w.call(http.MethodPost, "/v1/transactions/"+txn+"/commit", body, nil) }); err != nil {
		return w.abort(txn)
	}
	w.add(committedTxns, 1)
	return history.Acknowledged
}

// abort returns the outcome of the transaction's write.
func (w *writer) abort(txn string) history.Outcome {
	switch _, err := w.persist(func() error { return w.call(http.MethodPost, "/v1/transactions/"+txn+"/abort", nil, nil) }); {
	case err == nil:
		return history.Refused
	case codeOf(err) == "transaction_committed":
		return history.Acknowledged
	}
	return history.Unknown
}
