package torture

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/eventweir/weir/internal/torture/history"
)

const (
	producerPause = 10 * time.Millisecond
	longTimeout   = 10 * time.Second
	shortTimeout  = 200 * time.Millisecond
)

func (r *run) startProducers(c *crew) {
	for i := range 2 {
		c.start(producerPause, r.newWriter(fmt.Sprint("once", i)).publishOnce)
		c.start(producerPause, (&retrier{writer: r.newWriter(fmt.Sprint("ids", i))}).publish)
		c.start(producerPause, (&transactor{writer: r.newWriter(fmt.Sprint("txn", i))}).transact)
		if r.bank != nil {
			c.start(2*producerPause, r.newWriter(fmt.Sprint("sql", i)).changeBank)
		}
	}
	if !r.brief {
		c.start(5*producerPause, r.newWriter("wide").publishWide)
	}
}

// newRequest is one event, several in one topic, or several across topics.
func (w *writer) newRequest(topics []string) *history.Write {
	switch one := topics[w.random.IntN(len(topics))]; w.random.IntN(3) {
	case 0:
		return w.newWrite(1, one)
	case 1:
		return w.newWrite(6, one)
	}
	return w.newWrite(8, topics...)
}

// publishOnce gives no ids, and so must not retry.
func (w *writer) publishOnce() {
	if w.address() != "" {
		write := w.newRequest(inputTopics)
		w.endWrite(write, outcomeOf(w.send(request{events: write.Events})))
	}
}

// publishWide writes to so many partitions at once that the appends wait in memory
// (log/tail.go). So do those to the other topics, which roll, expire and compact.
func (w *writer) publishWide() {
	const eagerPartitions = 16 // the most that broker/local writes to straight away
	write := w.newWrite(8, inputTopics...)
	for range 2 * eagerPartitions {
		e := w.newEvent(wide)
		e.Key = e.Value
		write.Events = append(write.Events, e)
	}
	w.endWrite(write, outcomeOf(w.send(request{events: write.Events})))
	partitions := map[history.Partition]bool{}
	for _, e := range write.Events {
		for _, at := range e.Told {
			partitions[at.Partition] = true
		}
	}
	if len(partitions) > eagerPartitions {
		w.add(wideWrites, 1)
	}
}

// retrier gives ids and retries until it is answered. It also repeats requests
// that were acknowledged, a moment or many faults ago.
type retrier struct {
	*writer
	acknowledged []request
}

func (p *retrier) publish() {
	if n := len(p.acknowledged); n > 0 && p.oneIn(4) {
		if p.oneIn(2) {
			n = min(n, 8)
		}
		// The history shares the events, and so learns of this reply.
		_ = p.send(p.acknowledged[len(p.acknowledged)-1-p.random.IntN(n)])
		return
	}
	write := p.newRequest(topicsForIDs)
	q := request{events: write.Events}
	for _, e := range write.Events {
		q.ids = append(q.ids, e.Value)
	}
	outcome, err := p.persist(func() error { return p.send(q) })
	if p.endWrite(write, outcome); err == nil {
		p.acknowledged = append(p.acknowledged, q)
	}
}

// transactor writes in transactions of several requests, and ends them in every way.
type transactor struct {
	*writer
	// round is part of its ids. It stays after an abort, which must free them.
	round int
}

func (p *transactor) transact() {
	end, timeout := p.commitPlainly, longTimeout
	switch p.random.IntN(12) {
	case 0, 1:
		end = p.abortPlainly
	case 2:
		end = p.fence
	case 3:
		end, timeout = p.outwait, p.paced(shortTimeout)
	}
	txn := p.begin("", timeout)
	if txn == "" {
		return
	}
	write := p.newWrite(8, inputTopics...)
	// One that is to time out may do so before it is full.
	if !p.fill(txn, write.Events) && timeout == longTimeout {
		end = p.abort
	}
	outcome := end(txn)
	if p.endWrite(write, outcome); outcome != history.Refused {
		p.round++
	}
}

// fill sends a request for each run of events that share a topic, and reports
// whether all are sure to be in the transaction.
func (p *transactor) fill(txn string, events []history.Event) bool {
	for from, to := 0, 0; from < len(events); from = to {
		q := request{txn: txn}
		for ; to < len(events) && events[to].Topic == events[from].Topic; to++ {
			if slices.Contains(topicsForIDs, events[to].Topic) {
				q.ids = append(q.ids, fmt.Sprint(p.name, "/", p.round, "/", to))
			}
		}
		q.events = events[from:to]
		err := p.send(q)
		if q.ids != nil && passing(err) {
			_, err = p.persist(func() error { return p.send(q) })
		}
		if err != nil {
			return false
		}
	}
	return true
}

func (p *transactor) commitPlainly(txn string) history.Outcome { return p.commit(txn, nil) }

func (p *transactor) abortPlainly(txn string) history.Outcome {
	p.add(abortedTxns, 1)
	return p.abort(txn)
}

// fence begins the producer's next transaction, as a second instance would.
func (p *transactor) fence(txn string) history.Outcome {
	if p.begin("", longTimeout) == "" {
		return p.abort(txn)
	}
	return p.commitTooLate(txn, "fenced", fencedTxns)
}

// outwait lets a transaction time out.
func (p *transactor) outwait(txn string) history.Outcome {
	time.Sleep(p.paced(shortTimeout))
	_, err := p.persist(func() error {
		if state := p.state(txn); state == "" || state == "open" {
			return fmt.Errorf("transaction %s is %q after its timeout", txn, state)
		}
		return nil
	})
	if err != nil {
		return p.abort(txn)
	}
	return p.commitTooLate(txn, "timed_out", timedOutTxns)
}

// commitTooLate tries to commit a transaction that is over. Whatever Weir
// answers, its events must never be read.
func (p *transactor) commitTooLate(txn, state, counter string) history.Outcome {
	if p.call(http.MethodPost, "/v1/transactions/"+txn+"/commit", nil, nil) == nil {
		p.surprise("transaction %s was committed, although it should be %s", txn, state)
	}
	if p.state(txn) == state {
		p.add(counter, 1)
	}
	return history.Refused
}

// state returns "" if there is no answer.
func (p *transactor) state(txn string) string {
	var reply struct{ State string }
	_ = p.call(http.MethodGet, "/v1/transactions/"+txn, nil, &reply)
	return reply.State
}
