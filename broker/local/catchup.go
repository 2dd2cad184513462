package local

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/log"
)

// A reader that is far behind would take all it can of the disk and a processor,
// and every publisher would wait longer. So while publishes are frequent it rests
// after each read, but never so long that it could not gain on them.
const (
	frequentPublishes = 1000 // in a second
	restPerRead       = 7    // times as long as the read took
	leastGain         = 4    // bytes read, while resting, for each that is appended
	maxRest           = 50 * time.Millisecond
	trafficPeriod     = 100 * time.Millisecond
)

// traffic measures what the committer appends.
type traffic struct {
	last atomic.Pointer[period] // the last that has ended
	open period                 // the committer's
}

type period struct {
	began, ended     time.Time
	publishes, bytes int
}

// note counts a round. Weir's own writers, which have owners, have nobody waiting for them.
func (t *traffic) note(round []*request, now time.Time) {
	for _, r := range round {
		if t.open.bytes += len(r.frames); r.appends() && r.owner == nil {
			t.open.publishes++
		}
	}
	if t.open.ended = now; now.Sub(t.open.began) >= trafficPeriod {
		t.last.Store(new(t.open))
		t.open = period{began: now}
	}
}

// restAfter returns how long to rest after a read of old records.
func (t *traffic) restAfter(took time.Duration, readBytes int, now time.Time) time.Duration {
	p := t.last.Load()
	if p == nil || now.Sub(p.ended) > 2*trafficPeriod {
		return 0
	}
	length := p.ended.Sub(p.began)
	if float64(p.publishes) < frequentPublishes*length.Seconds() {
		return 0
	}
	keepingUp := time.Duration(float64(length) * float64(readBytes) / float64(leastGain*p.bytes))
	return min(restPerRead*took, keepingUp-took, maxRest)
}

// giveWay follows a read that began at a time and covered the offsets [from, next).
func (e *Engine) giveWay(ctx context.Context, began time.Time, from, next int64, b log.Bounds) {
	recordBytes := b.Bytes / max(b.End-b.Start, 1)
	if (b.End-next)*recordBytes < e.tuning.farBehindBytes {
		return
	}
	now := time.Now()
	if rest := e.traffic.restAfter(now.Sub(began), int((next-max(from, b.Start))*recordBytes), now); rest > 0 {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
		}
	}
}
