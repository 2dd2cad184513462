package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// ReadOptions say what [Client.Read] asks for.
type ReadOptions struct {
	// Offset is where to begin, unless Start is set.
	Offset int64
	Start  Start
	// MaxEvents and MaxBytes bound a page, by default to 100 events and 4 MiB.
	MaxEvents, MaxBytes int
	// Wait is how long to wait for events; by default not at all.
	Wait time.Duration
}

// Page is part of a partition.
type Page struct {
	Records []Record `json:"events"`
	Gaps    []Gap    `json:"gaps,omitempty"`
	// Next is the Offset of the following page.
	Next int64 `json:"next"`
}

// Read returns events of one partition, and commits nothing.
func (c *Client) Read(ctx context.Context, topic string, partition int32, opts ReadOptions) (Page, error) {
	query := url.Values{
		"time": {string(opts.Start)}, "max": {unlessZero(opts.MaxEvents)}, "max_bytes": {unlessZero(opts.MaxBytes)},
		"wait": {opts.Wait.String()}, "encoding": {"text"},
	}
	if opts.Start == "" {
		query.Set("offset", strconv.FormatInt(opts.Offset, 10))
	}
	var page Page
	path := route("/v1/topics/%s/partitions/%s/events", topic, strconv.Itoa(int(partition)))
	_, err := c.do(ctx, request{method: http.MethodGet, path: path, query: query, wait: opts.Wait}, &page)
	return page, err
}

// StreamOptions configure [Client.Stream].
type StreamOptions struct {
	// Start is where to begin without a Cursor; by default [Latest].
	Start Start
	// Cursor resumes after the [StreamItem] that had it.
	Cursor string
	// OnError hears of each failure that the stream survives. By default they are logged with [slog.Warn].
	OnError func(error)
}

// StreamItem is one step of a stream. At most one of Record, Gap and Reset is
// set. An item with none opens each connection, and recurs while it is idle.
type StreamItem struct {
	Record *Record
	Gap    *Gap
	// Reset means that the topic was deleted and made again, and the new one follows.
	Reset bool
	// Cursor resumes just after this item, in every partition.
	Cursor string
}

// keepAliveInterval is how often the server writes to an idle stream.
const keepAliveInterval = 15 * time.Second

// Stream follows every partition of a topic, without a group. It reconnects by
// itself, with no gap and no repeat. It ends quietly with ctx, or with an error
// if the server refuses it for good.
func (c *Client) Stream(ctx context.Context, topic string, opts StreamOptions) iter.Seq2[StreamItem, error] {
	if opts.OnError == nil {
		opts.OnError = func(err error) { slog.Warn("weir stream", "topic", topic, "error", err) }
	}
	return func(yield func(StreamItem, error) bool) {
		r := request{
			method: http.MethodGet, path: route("/v1/topics/%s/stream", topic),
			query: url.Values{"start": {string(opts.Start)}, "encoding": {"text"}}, lastEventID: opts.Cursor,
		}
		for pauses := (backoff{}); ; {
			err := c.streamOnce(ctx, r, func(item StreamItem) bool {
				r.lastEventID, pauses = item.Cursor, backoff{}
				return yield(item, nil)
			})
			if err == nil || ctx.Err() != nil {
				return
			}
			if !transient(err) {
				yield(StreamItem{}, err)
				return
			}
			opts.OnError(err)
			sleep(ctx, pauses.after(err))
		}
	}
}

// streamOnce reads one connection. It returns nil only when yield wants no more.
func (c *Client) streamOnce(ctx context.Context, r request, yield func(StreamItem) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.timeout, func() { cancel(errTimeout) })
	defer silence.Stop()
	response, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return c.foreign(response.StatusCode, errors.New("it is no event stream"))
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(make([]byte, 64<<10), math.MaxInt) // the topic's max_event_bytes bounds a line
	kind, cursor := "", r.lastEventID               // a proxy's keep-alive has no id, and must not lose the place
	var data []byte
	for silence.Reset(c.timeout + keepAliveInterval); lines.Scan(); {
		switch field, value, _ := bytes.Cut(lines.Bytes(), []byte(": ")); {
		case string(field) == "event":
			kind = string(value)
		case string(field) == "id":
			cursor = string(value)
		case string(field) == "data":
			data = append(data, value...)
		case len(lines.Bytes()) == 0:
			silence.Stop() // a slow caller is not a silent server
			item, err := streamItem(kind, cursor, data)
			if err != nil || !yield(item) {
				return err
			}
			kind, data = "", data[:0]
			silence.Reset(c.timeout + keepAliveInterval)
		}
	}
	if err = lines.Err(); err == nil {
		err = io.ErrUnexpectedEOF
	}
	return c.noReply(ctx, err)
}

func streamItem(kind, cursor string, data []byte) (item StreamItem, err error) {
	item = StreamItem{Cursor: cursor, Reset: kind == "reset"}
	switch {
	case kind == "gap":
		err = json.Unmarshal(data, &item.Gap)
	case kind == "problem":
		problem := new(Error)
		if err = json.Unmarshal(data, problem); err == nil {
			err = problem
		}
	case kind == "" && len(data) > 0:
		item.Record = new(Record)
		err = item.Record.UnmarshalJSON(data)
	}
	return item, err
}
