package cluster

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

const (
	// maxRoundBytes is the size at which a transaction takes no more requests.
	maxRoundBytes = 8 << 20
	// shardTxnTimeout is when Kafka aborts a commit if no gateway is left to.
	shardTxnTimeout = time.Minute
	// writerSlots bounds the ids that a shard's writers take in turn.
	writerSlots = 16
	// stuckAfter is when a transaction is taken to be waiting for a broker that is down.
	stuckAfter = 2 * time.Second
)

// tenure is this gateway's hold on a shard, from one fence to the next.
type tenure struct {
	e     *Engine
	shard int
	// term counts the shard's tenures.
	term uint64
	// lock has the shard's id, and writer that of a slot. They are serve's.
	lock, writer *producer
	slot         int
	// pin is an owner that lasts as long as the tenure.
	pin  *owner
	over chan struct{}
	wake chan struct{}

	// Guarded by shards.mu.
	queue     []*request
	busySince time.Time // zero while idle
	owners    map[string]*owner
}

// storedTenure is a shard's latest tenure. It is written once all earlier ones are fenced.
type storedTenure struct {
	Term    uint64  `json:"term"`
	Gateway gateway `json:"gateway"`
	// Writer is the slot whose id makes its commits.
	Writer int `json:"writer"`
}

func shardKey(shard int) string { return shardPrefix + strconv.Itoa(shard) }

func (e *Engine) storedTenure(shard int) storedTenure {
	t, _ := stored[storedTenure](&e.state, shardKey(shard))
	return t
}

// isSucceeded reports whether this gateway has heard of a later tenure.
func (t *tenure) isSucceeded() bool { return t.e.storedTenure(t.shard).Term > t.term }

// hold begins a tenure whenever this gateway is dealt a shard and has none, until ctx ends.
func (s *shards) hold(ctx context.Context, shard int) {
	var warned time.Time
	for s.changed.await(ctx, &s.mu, func() bool { return s.isDealt(shard) && !s.closing }) && ctx.Err() == nil {
		t, err := s.begin(ctx, shard)
		if err == nil {
			t.serve(ctx)
			continue
		}
		if !errors.Is(err, errFenced) && ctx.Err() == nil {
			s.mu.Lock()
			s.trouble = err
			s.changed.raise()
			s.mu.Unlock()
			if time.Since(warned) > time.Minute {
				warned = time.Now()
				s.e.opts.Logger.Warn("cannot take a shard yet; its groups and jobs wait", "transactional_id", s.e.names.shardID(shard), "error", err)
			}
		}
		watch.Sleep(ctx, 100*time.Millisecond)
	}
}

// begin fences a shard's earlier tenures and their long transactions, and records a new one.
func (s *shards) begin(ctx context.Context, shard int) (*tenure, error) {
	e := s.e
	ctx, cancel := context.WithTimeout(ctx, e.tuning.writeTimeout)
	defer cancel()
	// A gateway that has slept through a deal would do no harm by fencing its
	// successor, but would cost it its leases. So it asks the group first.
	stillDealt := func() error {
		s.mu.Lock()
		m, dealt := s.membership, s.isDealt(shard)
		s.mu.Unlock()
		if !dealt || s.heartbeat(ctx, *m) != nil {
			return errFenced
		}
		return nil
	}
	lock, err := e.newProducer(ctx, e.names.shardID(shard), shard, shardTxnTimeout, stillDealt)
	if err == nil {
		err = e.state.catchUp(ctx)
	}
	if err != nil {
		return nil, err
	}
	last := e.storedTenure(shard)
	t := &tenure{
		e: e, shard: shard, term: last.Term + 1, lock: lock, slot: last.Writer,
		over: make(chan struct{}), wake: make(chan struct{}, 1), owners: map[string]*owner{},
	}
	t.pin = &owner{tenure: t, lost: t.over}
	writer, err := t.fenceWriter(ctx) // first, since until then the last tenure can record more transactions
	if err != nil {
		return nil, err
	}
	outcomes, err := e.interruptOrphans(ctx, shard)
	if err == nil {
		err = t.record(ctx, writer, outcomes...)
	}
	if err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isDealt(shard) || e.storedTenure(shard).Term != t.term {
		return nil, errFenced
	}
	if last.Term > 0 && last.Gateway.ID != s.self.ID {
		e.counters.takeovers.Add(1)
	}
	s.tenures[shard], s.trouble = t, nil
	s.announce()
	return t, nil
}

// fenceWriter returns a successor to the shard's last writer, once its commits can all be read.
func (t *tenure) fenceWriter(ctx context.Context) (*producer, error) {
	e := t.e
	stillHeld := func() error {
		if isClosed(t.over) || t.lock.spent.Load() || t.isSucceeded() {
			return errFenced
		}
		return nil
	}
	for ; ; t.slot = (t.slot + 1) % writerSlots {
		writer, err := e.newProducer(ctx, e.names.writerID(t.shard, t.slot), t.shard, shardTxnTimeout, stillHeld)
		if err == nil {
			return writer, e.state.catchUp(ctx)
		} else if !errors.Is(err, errWedged) {
			return nil, err
		}
	}
}

// record stores the tenure with a new writer, and any other entries. That fails if it is over.
func (t *tenure) record(ctx context.Context, writer *producer, entries ...broker.State) error {
	e := t.e
	r := e.stateRequest(append(entries, entryOf(shardKey(t.shard), storedTenure{Term: t.term, Gateway: e.shards.self, Writer: t.slot}))...)
	err := r.checkWritable(e.catalog.snapshot())
	if err == nil {
		err = t.lock.transact(ctx, []*request{r})
	}
	if err != nil {
		return err
	}
	t.writer = writer
	return e.state.catchUp(ctx)
}

// replaceSpentWriter ends the tenure if it cannot.
func (t *tenure) replaceSpentWriter() {
	if !t.writer.spent.Load() || isClosed(t.over) {
		return
	}
	ctx, cancel := context.WithTimeout(t.e.running, t.e.tuning.writeTimeout)
	defer cancel()
	var writer *producer
	err := t.e.state.catchUp(ctx) // to hear of a successor, and leave its writer alone
	if err == nil {
		writer, err = t.fenceWriter(ctx)
	}
	if err == nil {
		err = t.record(ctx, writer)
	}
	if err != nil {
		t.end(err)
	}
}

// serve commits what is queued until the tenure is over.
func (t *tenure) serve(ctx context.Context) {
	for {
		if round := t.take(); len(round) > 0 {
			began := time.Now()
			t.commitRound(round)
			took := time.Since(began)
			t.replaceSpentWriter() // now, since readers may be waiting behind its transaction
			t.gather(len(round), took)
			continue
		}
		select {
		case <-t.wake:
		case <-t.over:
			return
		case <-ctx.Done():
			t.end(nil)
		}
	}
}

// gather gives the callers that a round has just answered a moment to come back.
// Otherwise many of them fall into two halves that take turns, and make twice the
// transactions. It waits for an eighth of the round's time at most, and never for a few.
func (t *tenure) gather(answered int, took time.Duration) {
	const fewest, longest = 8, 10 * time.Millisecond
	queued := func() (n int, full bool) {
		t.e.shards.mu.Lock()
		defer t.e.shards.mu.Unlock()
		return len(t.queue), t.overflows()
	}
	n, full := queued()
	expected := answered + n
	if expected < fewest {
		return
	}
	for timeout := time.After(min(took/8, longest)); n < expected && !full; n, full = queued() {
		select {
		case <-t.wake:
		case <-timeout:
			return
		}
	}
}

func (t *tenure) take() []*request {
	t.e.shards.mu.Lock()
	defer t.e.shards.mu.Unlock()
	n := 0
	for bytes := 0; n < len(t.queue) && bytes < maxRoundBytes; n++ {
		bytes += t.queue[n].bytes
	}
	round := t.queue[:n:n]
	if t.queue, t.busySince = t.queue[n:], time.Now(); n == 0 {
		t.queue, t.busySince = nil, time.Time{}
	}
	return round
}

// submit queues a request and waits for its outcome.
func (t *tenure) submit(r *request) error {
	t.e.shards.mu.Lock()
	if isClosed(t.over) {
		t.e.shards.mu.Unlock()
		return errFenced
	}
	t.queue = append(t.queue, r)
	t.e.shards.mu.Unlock()
	watch.Notify(t.wake)
	return <-r.done
}

// comesBefore reports whether a request should rather join t than other. Next to
// an idle tenure, the best has a round forming; then, it has been busy longest.
func (t *tenure) comesBefore(other *tenure) bool {
	if idle, otherIdle := t.busySince.IsZero(), other.busySince.IsZero(); idle != otherIdle {
		return idle
	}
	if forming, otherForming := len(t.queue) > 0, len(other.queue) > 0; forming != otherForming {
		return forming
	}
	return t.busySince.Before(other.busySince)
}

func (t *tenure) overflows() bool {
	const mostRequests = 1024 // which bounds this count
	bytes := 0
	for _, r := range t.queue[:min(len(t.queue), mostRequests)] {
		bytes += r.bytes
	}
	return bytes >= overflowBytes || len(t.queue) >= mostRequests
}

func (t *tenure) isStuck(now time.Time) bool {
	return !t.busySince.IsZero() && now.Sub(t.busySince) > stuckAfter
}

// end ends the tenure, and logs the cause if there is one.
func (t *tenure) end(cause error) {
	t.e.shards.mu.Lock()
	defer t.e.shards.mu.Unlock()
	if cause != nil && !isClosed(t.over) {
		t.e.opts.Logger.Warn("lost a shard; its groups and jobs will start again", "shard", t.shard, "error", cause)
	}
	t.endLocked()
}

func (t *tenure) endLocked() {
	if isClosed(t.over) {
		return
	}
	close(t.over)
	for _, o := range t.owners {
		o.lose()
	}
	for _, r := range t.queue {
		r.done <- errFenced
	}
	t.queue, t.e.shards.tenures[t.shard] = nil, nil
	t.e.shards.announce()
	watch.Notify(t.e.txns.wake)
}

func (t *tenure) name() broker.Term {
	return broker.Term(strconv.Itoa(t.shard) + "." + strconv.FormatUint(t.term, 10))
}
