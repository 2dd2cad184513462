package cluster

import (
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
)

// readAhead keeps what a fetch read beyond its limits for the fetch that goes on
// from there. Kafka sends whole batches, so without it a reader of small pages
// would read each batch many times.
type readAhead struct {
	mu    sync.Mutex
	rests map[readPosition]rest
	bytes int
}

const (
	maxReadAheadBytes = 64 << 20
	maxReadAheadAge   = time.Second
)

type readPosition struct {
	partition   broker.Partition
	offset      int64
	isolation   broker.Isolation
	onlyIndexed bool
}

type rest struct {
	fetched broker.Fetched
	bytes   int // of the whole read, whose memory the records share
	read    time.Time
}

func positionOf(f broker.Fetch, offset int64) readPosition {
	return readPosition{f.Partition, offset, f.Isolation, f.OnlyIndexed}
}

// split returns the first n records, and leaves the others.
func (r *rest) split(n int) broker.Fetched {
	records := r.fetched.Records
	r.fetched.Records = records[n:]
	return broker.Fetched{Records: records[:n:n], Next: records[n].Offset, Bounds: r.fetched.Bounds}
}

// keepAfter returns the first n records of a read, and keeps the others if there is room.
func (a *readAhead) keepAfter(n int, f broker.Fetch, all broker.Fetched) broker.Fetched {
	if n == len(all.Records) {
		return all
	}
	const recordBytes = 400 // of Go's memory, beside the event
	r := rest{fetched: all, read: time.Now()}
	for i := range all.Records {
		r.bytes += all.Records[i].Size() + recordBytes
	}
	first := r.split(n)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bytes+r.bytes > maxReadAheadBytes {
		a.expireLocked()
	}
	a.put(positionOf(f, first.Next), r)
	return first
}

func (a *readAhead) put(at readPosition, r rest) {
	if a.rests == nil {
		a.rests = map[readPosition]rest{}
	}
	if _, taken := a.rests[at]; !taken && a.bytes+r.bytes <= maxReadAheadBytes {
		a.rests[at], a.bytes = r, a.bytes+r.bytes
	}
}

// take never serves the last of the records: their bounds are old, and a reader
// must not conclude from them that it has caught up.
func (a *readAhead) take(f broker.Fetch) (broker.Fetched, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := positionOf(f, f.Offset)
	r, ok := a.rests[at]
	if !ok {
		return broker.Fetched{}, false
	}
	delete(a.rests, at)
	a.bytes -= r.bytes
	n, _ := fitting(r.fetched.Records, f)
	if n == len(r.fetched.Records) || time.Since(r.read) > maxReadAheadAge {
		return broker.Fetched{}, false
	}
	first := r.split(n)
	a.put(positionOf(f, first.Next), r)
	return first, true
}

func (a *readAhead) expire() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.expireLocked()
}

func (a *readAhead) expireLocked() {
	for at, r := range a.rests {
		if time.Since(r.read) > maxReadAheadAge {
			delete(a.rests, at)
			a.bytes -= r.bytes
		}
	}
}

func (a *readAhead) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.rests, a.bytes = nil, 0
}
