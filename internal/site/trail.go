package site

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/eventweir/weir/broker"
)

// TrailHeader is the header that a mirror adds to each copy. It lists the places
// where the record has been, the present one last, as "SITE.TOPIC,SITE.TOPIC".
const TrailHeader = "weir_mirror"

const (
	tagBytes = 8
	hopBytes = 2*tagBytes + 2 // with the comma that follows it
	// trailRoom is how far a trail may take a record past its topic's limit.
	trailRoom = 1 << 10
)

// Hop is a topic at a site.
type Hop struct{ site, topic string }

// HopAt returns the hop for a topic at the site of a Catalog.
func HopAt(site string, topic broker.TopicID) Hop { return Hop{tag([]byte(site)), tag(topic[:])} }

func tag(id []byte) string {
	sum := sha256.Sum256(id)
	return base64.RawURLEncoding.EncodeToString(sum[:tagBytes*3/4])
}

// Trail is the value of TrailHeader.
type Trail []byte

// TrailOf returns the trail of a record in the topic of here, or nil if it was
// first published there. A trail that ends elsewhere came along with the headers
// of another event, as in a dead letter, and does not count.
func TrailOf(e *broker.Event, here Hop) Trail {
	value, _ := e.Header(TrailHeader)
	if t := Trail(value); t.hops() >= 2 && string(t.topic(t.hops()-1)) == here.topic {
		return t
	}
	return nil
}

func (t Trail) hops() int {
	if (len(t)+1)%hopBytes != 0 {
		return 0
	}
	return (len(t) + 1) / hopBytes
}

func (t Trail) site(i int) []byte  { return t[i*hopBytes:][:tagBytes] }
func (t Trail) topic(i int) []byte { return t[i*hopBytes+tagBytes+1:][:tagBytes] }

// Visited reports whether the record has been at a hop's site. The topic tells
// too, since a site goes by another name when it is reached by another protocol.
func (t Trail) Visited(h Hop) bool {
	for i := range t.hops() {
		if string(t.site(i)) == h.site || string(t.topic(i)) == h.topic {
			return true
		}
	}
	return false
}

// Then returns a new trail that goes on to h.
func (t Trail) Then(h Hop) Trail {
	next := bytes.Clone(t)
	if len(next) > 0 {
		next = append(next, ',')
	}
	return append(next, h.site+"."+h.topic...)
}

// Probe asks whether a stretch of a destination holds only copies from one source.
type Probe struct {
	Key
	Name string `json:"-"`
	Span
	// Stops the probe once it has found so many copies.
	Count int `json:"count,omitempty,omitzero"`
}

// Traced answers a Probe.
type Traced struct {
	// The offset after the last copy that came before any other record.
	End int64 `json:"end"`
	// Covers the other records, if there were any.
	Foreign Span `json:"foreign,omitempty,omitzero"`
}

// Run carries a probe out, on a partition whose bounds are b.
func (p Probe) Run(ctx context.Context, reader Reader, b broker.Bounds) (Traced, error) {
	here, source := HopAt("", p.Topic), tag(p.Source[:])
	traced, limit, found := Traced{End: p.From}, min(p.To, b.End), 0
	want := Want{Topic: p.Topic, Name: p.Name, Partition: p.Partition, Position: Position{Next: max(p.From, b.Start)}}
	for want.Next < min(limit, b.Stable) {
		chunks, err := reader.Read(ctx, []Want{want}, time.Second)
		if err != nil {
			return traced, err
		}
		for _, chunk := range chunks {
			if chunk.Problem != "" {
				return Traced{End: traced.End, Foreign: Span{From: traced.End, To: limit}}, nil
			}
			for i := range chunk.Records {
				r := &chunk.Records[i]
				if r.Offset >= limit {
					break
				}
				if t := TrailOf(&r.Event, here); t == nil || string(t.topic(t.hops()-2)) != source {
					traced.Foreign = Span{From: r.Offset, To: limit}
					return traced, nil
				}
				traced.End = r.Offset + 1
				if found++; found == p.Count {
					return traced, nil
				}
			}
			want.Position = chunk.Position
		}
	}
	if p.Count == 0 && b.Stable < limit { // someone has a transaction open there
		traced.Foreign = Span{From: max(b.Stable, traced.End), To: limit}
	}
	return traced, nil
}
