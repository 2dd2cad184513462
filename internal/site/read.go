package site

import (
	"context"
	"time"

	"github.com/eventweir/weir/broker"
)

// maxShares keeps what one partition is offered of a read from becoming tiny.
const maxShares = 16

type localReader struct{ Local }

// NewReader implements Site.
func (l Local) NewReader() Reader {
	if l.Fetch == nil {
		l.Fetch = l.Engine.Fetch
	}
	return localReader{l}
}

func (localReader) Close() {}

func (r localReader) Read(ctx context.Context, wants []Want, wait time.Duration) ([]Chunk, error) {
	wake, watched := make(chan struct{}, 1), map[string]bool{}
	var refused []Chunk
	for i, w := range wants {
		switch topic, err := r.partition(ctx, w.Topic, w.Partition); {
		case IsRefusal(err):
			refused = append(refused, Chunk{Want: i, Problem: err.Error()})
		case err != nil:
			return nil, err
		case !watched[topic.Name]:
			watched[topic.Name] = true
			defer r.Engine.Watch(topic.Name, wake)()
		}
	}
	if len(refused) > 0 {
		return refused, nil
	}
	for timeout := time.After(wait); ; {
		if chunks, err := r.readReady(ctx, wants); len(chunks) > 0 || err != nil {
			return chunks, err
		}
		select {
		case <-wake:
		case <-timeout:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// readReady shares one read's room among the partitions that have news.
func (r localReader) readReady(ctx context.Context, wants []Want) (chunks []Chunk, err error) {
	ready, err := r.ready(ctx, wants)
	if err != nil || len(ready) == 0 {
		return nil, err
	}
	shares := min(len(ready), maxShares)
	records, bytes := MaxReadRecords, MaxReadBytes
	for _, n := range ready {
		chunk, err := r.read(ctx, wants[n.want], n.bounds, min(records, MaxReadRecords/shares), MaxReadBytes/shares)
		switch code := broker.CodeOf(err); {
		case code == broker.CodeDataDamaged, IsRefusal(err):
			chunk = Chunk{Problem: err.Error()}
		case err != nil && len(chunks) > 0: // the next read meets it again
			return chunks, nil
		case err != nil:
			return nil, err
		}
		chunk.Want = n.want
		chunks = append(chunks, chunk)
		for i := range chunk.Records {
			bytes -= chunk.Records[i].Size()
		}
		if records -= len(chunk.Records); records <= 0 || bytes <= 0 {
			break
		}
	}
	return chunks, nil
}

// news is a want whose partition is not as its reader left it.
type news struct {
	want   int
	bounds broker.Bounds
}

func (r localReader) ready(ctx context.Context, wants []Want) (ready []news, err error) {
	epoch, known := r.Engine.Epoch(), map[broker.TopicID][]broker.Bounds{}
	for i, w := range wants {
		bounds, ok := known[w.Topic]
		if !ok {
			if bounds, err = r.Engine.Bounds(ctx, w.Topic); err != nil && !IsRefusal(err) {
				return nil, err
			}
			known[w.Topic] = bounds
		}
		if int(w.Partition) >= len(bounds) { // it has just been deleted, which the next read reports
			continue
		}
		b := bounds[w.Partition]
		wentBack, err := r.wentBack(ctx, w, b)
		if err != nil && !IsRefusal(err) {
			return nil, err
		}
		if w.Next < b.Stable || wentBack || w.Epoch != epoch {
			ready = append(ready, news{want: i, bounds: b})
		}
	}
	return ready, nil
}

// wentBack reports whether a partition has lost records that were read. In a
// cluster, a deposed leader also ends too soon, but it has none that are newer.
func (r localReader) wentBack(ctx context.Context, w Want, b broker.Bounds) (bool, error) {
	if w.Next <= b.End || !r.Clustered {
		return w.Next > b.End, nil
	}
	newer, err := r.Engine.OffsetAt(ctx, broker.Partition{Topic: w.Topic, Index: w.Partition}, time.UnixMilli(w.ArrivedMs+1))
	return err == nil && newer < b.End, err
}

func (r localReader) read(ctx context.Context, w Want, b broker.Bounds, maxRecords, maxBytes int) (Chunk, error) {
	p := broker.Partition{Topic: w.Topic, Index: w.Partition}
	chunk := Chunk{From: w.Next, Position: Position{Epoch: r.Engine.Epoch(), ArrivedMs: w.ArrivedMs}}
	if w.Next < 0 {
		chunk.From = b.Start
	} else if w.Next > b.End || w.Epoch != chunk.Epoch && w.Epoch != "" {
		// The log may have gone back and grown again. Whatever arrived after the last record read is new.
		offset, err := r.Engine.OffsetAt(ctx, p, time.UnixMilli(w.ArrivedMs+1))
		if err != nil {
			return chunk, err
		}
		chunk.From = min(w.Next, offset)
	}
	fetched, err := r.Fetch(ctx, broker.Fetch{Partition: p, Offset: chunk.From, MaxRecords: maxRecords, MaxBytes: maxBytes})
	if err != nil {
		return chunk, err
	}
	chunk.Records, chunk.Next = fetched.Records, max(fetched.Next, chunk.From)
	if n := len(chunk.Records); n > 0 {
		chunk.ArrivedMs = chunk.Records[n-1].Received.UnixMilli()
	}
	// The start may have moved on since the records were read.
	start := fetched.Bounds.Start
	if len(chunk.Records) > 0 {
		start = min(start, chunk.Records[0].Offset)
	}
	chunk.Missed, chunk.Next = max(start-chunk.From, 0), max(chunk.Next, start)
	lost, err := r.Engine.Lost(ctx, p, broker.Range{From: chunk.From, To: chunk.Next})
	for _, gap := range lost {
		chunk.Missed += gap.To - gap.From
	}
	return chunk, err
}
