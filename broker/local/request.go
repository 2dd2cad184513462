package local

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
)

// request is a commit, encoded and ready for the committer, or else a task for
// the committer to run with nothing else under way.
type request struct {
	task func() error

	chunks []chunk
	frames []byte // the chunks' frames, end to end
	ops    ops    // everything but the appends
	owner  *owner
	acks   broker.Acks
	txn    broker.TxnID
	end    broker.TxnState // if the request ends txn
	raw    *rawRequest     // if it is a Kafka producer's

	done     chan error // receives once
	answered bool       // the committer's
	holders  atomic.Int32
	pool     *sync.Pool

	// Scratch space that is worth keeping from one commit to the next.
	builder batch.Builder
	chunkOf map[broker.Partition]int
	next    []int // for each append, the next one to the same partition
}

// chunk is a request's appends to one partition.
type chunk struct {
	partition   broker.Partition
	codec       batch.Codec
	first, last int // indexes of appends, linked through request.next
	from, to    int // in request.frames
	baseOffset  int64
}

const maxPooledBytes = 1 << 20

var codecs = map[broker.Compression]batch.Codec{
	broker.CompressionGzip: batch.Gzip, broker.CompressionSnappy: batch.Snappy,
	broker.CompressionLZ4: batch.LZ4, broker.CompressionZstd: batch.Zstd,
}

// newRequest returns a request that its caller and the committer both release.
func (e *Engine) newRequest() *request {
	r, ok := e.requests.Get().(*request)
	if !ok {
		r = &request{pool: &e.requests, done: make(chan error, 1), chunkOf: map[broker.Partition]int{}}
	}
	r.holders.Store(2)
	return r
}

func (r *request) release() {
	if r.holders.Add(-1) > 0 || cap(r.frames)+cap(r.ops) > maxPooledBytes {
		return
	}
	select {
	case <-r.done: // nobody waited for it
	default:
	}
	r.builder.Reset()
	clear(r.chunkOf)
	r.task, r.owner, r.acks, r.answered = nil, nil, broker.AcksAll, false
	r.txn, r.end, r.raw = 0, "", nil
	r.chunks, r.frames, r.ops = r.chunks[:0], nil, r.ops[:0]
	r.pool.Put(r)
}

func (r *request) answer(err error) {
	if !r.answered {
		r.answered = true
		r.done <- err
	}
}

// Commit implements broker.Engine.
func (e *Engine) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	if err := e.admit(ctx, len(c.Appends) > 0); err != nil {
		return nil, err
	}
	r := e.newRequest()
	defer r.release()
	if err := r.encode(&e.catalog, &c); err != nil {
		return nil, err
	}
	// Nobody would hear of the refusal that a full disk is about to give.
	wait := r.acks != broker.AcksQueued || e.committer.diskFull.Load()
	if err := e.queue.push(r, e.tuning.maxQueuedBytes); err != nil {
		return nil, err
	}
	if wait {
		if err := <-r.done; err != nil {
			return nil, err
		}
	}

	placements := make([]broker.Placement, len(c.Appends))
	for i := range placements {
		placements[i] = broker.Placement{Partition: c.Appends[i].Partition.Index, Offset: -1}
	}
	if c.Acks != broker.AcksQueued {
		for _, chunk := range r.chunks {
			for i, offset := chunk.first, chunk.baseOffset; i >= 0; i, offset = r.next[i], offset+1 {
				placements[i].Offset = offset
			}
		}
	}
	return placements, nil
}

func (e *Engine) admit(ctx context.Context, appends bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := e.Health(); err != nil || !appends {
		return err
	}
	return e.awaitBacklog(ctx)
}

// run runs a task on the committer, between two rounds.
func (e *Engine) run(task func() error) error {
	r := e.newRequest()
	defer r.release()
	r.task = task
	if err := e.queue.push(r, 0); err != nil {
		return err
	}
	return <-r.done
}

func (r *request) encode(catalog *catalog, c *broker.Commit) error {
	switch r.acks, r.txn = c.Acks, c.Txn; {
	case c.End && c.Txn == 0, !c.End && c.Txn != 0 && len(c.Offsets)+len(c.State) > 0:
		return broker.Errorf(broker.CodeInvalidRequest, "only a transaction can be ended, and only its end can carry offsets and state")
	case c.End:
		r.end = broker.TxnCommitted
	}
	if c.Txn != 0 {
		r.acks = broker.AcksAll // a refusal that went unheard would leave the transaction with a hole
	}
	if c.Owner != nil {
		r.owner = c.Owner.(*owner)
	}
	for _, o := range c.Offsets {
		if !utf8.ValidString(o.Group) {
			return broker.Errorf(broker.CodeInvalidName, "group name %q is not UTF-8", o.Group)
		}
		r.ops = r.ops.setOffset(o)
	}
	for _, s := range c.State {
		if !utf8.ValidString(s.Key) {
			return broker.Errorf(broker.CodeInvalidName, "state key %q is not UTF-8", s.Key)
		}
		r.ops = r.ops.setState(s)
	}
	if err := r.split(catalog, c.Appends); err != nil {
		return err
	}
	for i := range r.chunks {
		r.encodeChunk(&r.chunks[i], c.Appends)
	}
	return nil
}

// split sorts appends into chunks, keeping their order within each.
func (r *request) split(catalog *catalog, appends []broker.Append) error {
	r.next = slices.Grow(r.next[:0], len(appends))[:len(appends)]
	bytes := 0
	for i := range appends {
		const framing = 32 // about what a record adds to its event
		bytes += appends[i].Event.Size() + framing
		r.next[i] = -1
		p := appends[i].Partition
		if n, ok := r.chunkOf[p]; ok {
			r.next[r.chunks[n].last], r.chunks[n].last = i, i
			continue
		}
		t, _, err := catalog.partition(p)
		if err != nil {
			return err
		}
		r.chunkOf[p] = len(r.chunks)
		r.chunks = append(r.chunks, chunk{partition: p, codec: codecs[t.Config.Compression], first: i, last: i})
	}
	r.builder.Grow(bytes + len(r.chunks)*batch.HeaderBytes)
	return nil
}

func (r *request) encodeChunk(c *chunk, appends []broker.Append) {
	// JSON is only a hint, so it holds for the whole chunk or splits no frames.
	kind := batch.Kind{Codec: c.codec, JSON: true, Txn: int64(r.txn)}
	for i := c.first; i >= 0 && kind.JSON; i = r.next[i] {
		kind.JSON = appends[i].Event.JSON || appends[i].Event.Value == nil
	}
	var record batch.Record
	for i := c.first; i >= 0; i = r.next[i] {
		e := &appends[i].Event
		record.TimeMs, record.ID, record.Type, record.Key, record.Value = e.Time.UnixMilli(), e.ID, e.Type, e.Key, e.Value
		record.Headers = record.Headers[:0]
		for _, h := range e.Headers {
			record.Headers = append(record.Headers, batch.Header(h))
		}
		kind.Indexed = appends[i].Dedup != broker.DedupOff
		r.builder.Add(kind, &record)
		record.Offset++
	}
	c.from = len(r.frames)
	r.frames = r.builder.Flush()
	c.to = len(r.frames)
}
