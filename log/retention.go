package log

import (
	"slices"
	"time"
)

// Expired returns the offset up to which whole segments can go, because all
// their records arrived before a time or because keepBytes would remain without
// them. A zero time or size sets no such limit.
func (p *Partition) Expired(before time.Time, keepBytes int64) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	start, bytes := p.bounds.Start, p.bounds.Bytes
	for _, s := range p.segments {
		tooOld := !before.IsZero() && s.state.LastArrivalMs < before.UnixMilli()
		tooMuch := keepBytes > 0 && bytes-s.state.Bytes >= keepBytes
		if !tooOld && !tooMuch || s.state.Next > p.bounds.Stable {
			break
		}
		start, bytes = s.state.Next, bytes-s.state.Bytes
	}
	return start
}

// Trim moves the partition's start up to an offset, but never into an open
// transaction. Segments that lie wholly before it become garbage.
func (p *Partition) Trim(start int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bounds.Start = max(p.bounds.Start, min(start, p.bounds.Stable))
	p.txns.forget(p.bounds.Start)
	p.retire(0, p.segmentAt(p.bounds.Start))
}

// drop makes garbage of every segment, and leaves the partition empty.
func (p *Partition) drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bounds.Start, p.bounds.Stable = p.bounds.End, p.bounds.End
	p.retire(0, len(p.segments))
}

// retire turns segments [i, j) into garbage. The caller holds p.mu.
func (p *Partition) retire(i, j int) {
	for _, s := range p.segments[i:j] {
		s.retired = true
		p.bounds.Bytes -= s.state.Bytes
		p.store.garbage.segments = append(p.store.garbage.segments, s)
	}
	p.segments = slices.Delete(p.segments, i, j)
}
