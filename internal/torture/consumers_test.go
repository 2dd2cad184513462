package torture

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/eventweir/weir/internal/testweir"
	"github.com/eventweir/weir/internal/torture/history"
)

const (
	consumerPause = 10 * time.Millisecond
	shortLease    = 200 * time.Millisecond
	longLease     = time.Second
)

func (r *run) startConsumers(c *crew) {
	for _, g := range consumerGroups {
		for i := range 2 {
			c.start(consumerPause, (&worker{writer: r.newWriter(fmt.Sprint(g.Name, i)), group: g.Name, member: i == 1}).work)
		}
	}
	followed := inputTopics
	if !r.brief {
		followed = append([]string{wide}, followed...)
		c.start(4*consumerPause, func() { _ = r.noteExtent() }) // it fails while Weir is down
	}
	for _, topic := range followed {
		c.start(2*consumerPause, (&reader{writer: r.newWriter("reader-" + topic), topic: topic, next: map[int32]int64{}}).read)
	}
}

// worker makes one output of each event of its group, or only acknowledges it,
// and is unreliable.
type worker struct {
	*writer
	group  string
	member bool
	// finished is the batch that its next poll acknowledges, if it has a Receipt.
	finished history.Ack
}

func (w *worker) work() {
	lease, dawdles := longLease, w.oneIn(16)
	if dawdles {
		lease = shortLease
	}
	records, receipt := w.poll(lease)
	switch {
	case len(records) == 0:
	case dawdles:
		time.Sleep(shortLease * 3 / 2)
		if w.add(expiredLeases, 1); w.oneIn(2) {
			w.finish(records, receipt) // perhaps in a race with the next holder
		}
	case w.oneIn(12):
		if w.call(http.MethodPost, "/v1/groups/"+w.group+"/nack", fmt.Sprintf(`{"receipt": %q}`, receipt), nil) == nil {
			w.add(nacks, 1)
		}
	default:
		w.finish(records, receipt)
	}
}

// finish acknowledges a batch in one of the ways there are.
func (w *worker) finish(records []history.Record, receipt string) {
	ack := history.Ack{Group: w.group, Receipt: receipt, Records: records}
	switch w.random.IntN(5) {
	case 0:
		w.finished = ack
	case 1:
		ack.Began = w.tick()
		outcome, _ := w.persist(func() error {
			return w.call(http.MethodPost, "/v1/groups/"+w.group+"/ack", fmt.Sprintf(`{"receipt": %q}`, receipt), nil)
		})
		w.endAck(ack, outcome, plainAcks)
	default:
		w.process(records, receipt)
	}
}

// endPollAck notes what came of a poll's acknowledgement, and keeps it for the
// next poll if that may fare better.
func (w *worker) endPollAck(err error) {
	outcome := outcomeOf(err)
	if passing(err) && !errors.Is(err, errDown) {
		outcome = history.Unknown // a poll can fail after its acknowledgement is stored
	}
	if w.endAck(w.finished, outcome, pollAcks); !passing(err) {
		w.finished = history.Ack{}
	}
}

func (w *worker) poll(lease time.Duration) (records []history.Record, receipt string) {
	path := fmt.Sprintf("/v1/groups/%s/poll?wait=100ms&max=%d&lease=%s&ack=%s", w.group, 1+w.random.IntN(200), lease, w.finished.Receipt)
	if w.member {
		path += "&consumer=" + w.name
	}
	var reply struct {
		page[history.Record]
		Receipt string
	}
	w.finished.Began = w.tick()
	began := w.tick()
	err := w.call(http.MethodPost, path, nil, &reply)
	if w.finished.Receipt != "" {
		w.endPollAck(err)
	}
	if err != nil || len(reply.Events)+len(reply.Gaps) == 0 {
		return nil, ""
	}
	w.record(func(h *history.History) {
		h.Polls = append(h.Polls, history.Poll{Group: w.group, Began: began, Ended: w.tick(), Records: reply.Events, Gaps: reply.Gaps})
		h.Counts[polls]++
		h.Counts[gaps] += len(reply.Gaps)
	})
	return reply.Events, reply.Receipt
}

// process stores the outputs and the acknowledgement together, in one request or
// in a transaction. It gives no ids: the receipt alone must prevent a double.
func (w *worker) process(records []history.Record, receipt string) {
	write := w.newOutputs(w.group, records)
	ack := &testweir.Ack{Group: w.group, Receipt: receipt}
	var outcome history.Outcome
	if !w.oneIn(4) {
		outcome, _ = w.persist(func() error { return w.send(request{events: write.Events, ack: ack}) })
	} else if txn := w.begin(w.group, longTimeout); txn == "" {
		return
	} else if w.send(request{events: write.Events, txn: txn}) != nil {
		outcome = w.abort(txn)
	} else {
		outcome = w.commit(txn, ack)
	}
	if w.endWrite(write, outcome); outcome == history.Acknowledged {
		w.add(batches, 1)
	}
}

// reader follows a topic without a group, and sometimes goes back to older records.
type reader struct {
	*writer
	topic string
	next  map[int32]int64
}

func (r *reader) read() {
	p := history.Partition{Topic: r.topic, Index: r.random.Int32N(topics[r.topic].Partitions)}
	from := r.next[p.Index]
	if r.oneIn(8) {
		from = r.random.Int64N(from + 1)
	}
	reply, err := readPage[history.Record](r.run, p, from, 1+r.random.IntN(100))
	if err != nil {
		return
	}
	r.next[p.Index] = max(r.next[p.Index], reply.Next)
	r.record(func(h *history.History) {
		h.Reads = append(h.Reads, history.Read{Partition: p, From: from, Next: reply.Next, Records: reply.Events, Gaps: reply.Gaps})
		h.Counts[reads]++
		h.Counts[gaps] += len(reply.Gaps)
	})
}
