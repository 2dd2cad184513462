package alerts

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/eventweir/weir/broker"
)

// The default and the greatest Query.Limit.
const (
	DefaultLimit = 50
	MaxLimit     = 1_000
)

// A page is found by reading the customer's partition backwards, a stride at a
// time. It ends early after maxScanOffsets, or a stride past maxScanBytes.
const (
	strideOffsets  = 512
	maxScanOffsets = 64 * strideOffsets
	maxScanBytes   = 16 << 20
	fetchBytes     = 1 << 20
)

// Feed says where one customer's alerts from one rule appear.
type Feed struct {
	Topic          string
	rule, customer string
}

// Match reports whether a record of the topic belongs to the feed.
func (f Feed) Match(r *broker.Record) bool {
	rule, _ := r.Header(ruleHeader)
	return string(r.Key) == f.customer && string(rule) == f.rule
}

// Feed tells a reader of topics how to follow a customer's alerts.
func (s *Service) Feed(rule, customer string) (Feed, error) {
	rule, d, err := s.choose(rule, customer)
	return Feed{Topic: d.output(), rule: rule, customer: customer}, err
}

// Query asks for a page of a customer's alerts.
type Query struct {
	Rule, Customer string
	// Cursor is the Next of the page before, or empty for the newest alerts.
	Cursor string
	Limit  int
}

// Page holds alerts, newest first. It may be short, even empty, and still have a
// Next; that is empty only on the last page.
type Page struct {
	Alerts []Alert
	Next   string
}

// Alert is a stored alert. Its Value is JSON.
type Alert struct {
	broker.Record
	Topic     string
	Partition int32
}

// Alerts returns a page of a customer's alerts, for a bounded amount of work.
func (s *Service) Alerts(ctx context.Context, q Query) (Page, error) {
	feed, err := s.Feed(q.Rule, q.Customer)
	if err != nil {
		return Page{}, err
	}
	if q.Limit < 0 || q.Limit > MaxLimit {
		return Page{}, broker.Errorf(broker.CodeInvalidRequest, "a page of %d alerts was asked for; it can hold from 1 to %d", q.Limit, MaxLimit)
	}
	h := history{engine: s.kind.Engine, feed: feed, limit: cmp.Or(q.Limit, DefaultLimit)}
	page, err := h.read(ctx, q.Cursor)
	if broker.CodeOf(err) == broker.CodeTopicNotFound {
		return Page{}, nil
	}
	return page, err
}

// history is the search for one page.
type history struct {
	engine broker.Engine
	feed   Feed
	limit  int

	found                        []Alert
	scannedOffsets, scannedBytes int64
}

func (h *history) read(ctx context.Context, cursor string) (Page, error) {
	topic, err := h.engine.Topic(ctx, h.feed.Topic)
	if err != nil {
		return Page{}, err
	}
	homes, err := homesOf(ctx, h.engine, topic.ID, []byte(h.feed.customer))
	if err != nil {
		return Page{}, err
	}
	bounds, err := h.engine.Bounds(ctx, topic.ID)
	if err != nil {
		return Page{}, err
	}
	from, resumed := parseBookmark(cursor)
	if cursor != "" {
		i := slices.Index(homes, from.Partition)
		if !resumed || i < 0 {
			return Page{}, broker.Errorf(broker.CodeInvalidRequest, "the cursor is not from a page of these alerts; leave it out to start at the newest")
		}
		homes = homes[i:]
	}
	for _, home := range homes {
		if int(home.Index) >= len(bounds) {
			return Page{}, broker.Errorf(broker.CodeUnavailable, "topic %q has just grown; retry", topic.Name)
		}
		b := bounds[home.Index]
		at := bookmark{Partition: home, Before: b.Stable}
		if home == from.Partition {
			at.Before = min(at.Before, from.Before)
		}
		for at.Before > b.Start {
			if len(h.found) == h.limit || h.scannedOffsets >= maxScanOffsets || h.scannedBytes >= maxScanBytes {
				return Page{Alerts: h.found, Next: at.String()}, nil
			}
			if at.Before, err = h.scan(ctx, home, max(b.Start, at.Before-strideOffsets), at.Before); err != nil {
				return Page{}, err
			}
		}
	}
	return Page{Alerts: h.found}, nil
}

// scan takes the newest alerts in [from, to) that the page has room for, and
// returns the offset before which the search goes on.
func (h *history) scan(ctx context.Context, p broker.Partition, from, to int64) (int64, error) {
	var matches []Alert
	for next := from; next < to; {
		fetched, err := h.engine.Fetch(ctx, broker.Fetch{Partition: p, Offset: next, MaxRecords: int(to - next), MaxBytes: fetchBytes})
		if err != nil {
			return 0, err
		}
		for i := range fetched.Records {
			r := &fetched.Records[i]
			if h.scannedBytes += int64(r.Size()); r.Offset < to && h.feed.Match(r) {
				matches = append(matches, Alert{Record: *r, Topic: h.feed.Topic, Partition: p.Index})
			}
		}
		next = max(next+1, fetched.Next)
	}
	h.scannedOffsets += to - from
	for _, alert := range slices.Backward(matches) {
		if len(h.found) == h.limit {
			return alert.Offset + 1, nil
		}
		h.found = append(h.found, alert)
	}
	return from, nil
}

// A customer's partition changes when the topic grows, so each commit of alerts
// notes the number of partitions that it spread them over.
func layoutPrefix(topic broker.TopicID) string { return "alert-layout/" + topic.String() + "/" }

func layoutOf(topic broker.Topic) broker.State {
	partitions := uint32(topic.Config.Partitions)
	return broker.State{Key: fmt.Sprintf("%s%08x", layoutPrefix(topic.ID), partitions), Value: binary.BigEndian.AppendUint32(nil, partitions)}
}

// homesOf returns the partitions that can hold a key's alerts, the latest first.
func homesOf(ctx context.Context, engine broker.Engine, topic broker.TopicID, key []byte) ([]broker.Partition, error) {
	layouts, err := engine.State(ctx, layoutPrefix(topic))
	var homes []broker.Partition
	for _, layout := range slices.Backward(layouts) {
		home := broker.Partition{Topic: topic, Index: broker.PartitionFor(key, int32(binary.BigEndian.Uint32(layout.Value)))}
		if !slices.Contains(homes, home) {
			homes = append(homes, home)
		}
	}
	return homes, err
}

// bookmark is where a page ended: what is left lies before an offset.
type bookmark struct {
	Partition broker.Partition
	Before    int64
}

func (b bookmark) String() string {
	encoded, _ := binary.Append(nil, binary.BigEndian, b) // it has a fixed size
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func parseBookmark(text string) (b bookmark, ok bool) {
	encoded, textErr := base64.RawURLEncoding.DecodeString(text)
	n, err := binary.Decode(encoded, binary.BigEndian, &b)
	return b, textErr == nil && err == nil && n == len(encoded)
}
