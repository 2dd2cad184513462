// Package input reads events from JSON, NDJSON, lines and CSV, as people and
// spreadsheets save them. It holds one record at a time, never reformats a
// number, and refuses what is ambiguous with the line and the remedy.
package input

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/eventweir/weir/client"
)

const maxRecordBytes = 32 << 20

// Options say how to read. Each is named after the flag that sets it.
type Options struct {
	// Format is json, ndjson, lines or csv. If empty it is json for text that
	// begins with a bracket or brace, and otherwise lines.
	Format   string
	Encoding string
	// KeyField and IDField name a column, or a member of each JSON object.
	KeyField, IDField string
	// Envelope says whether JSON holds whole events or only values. If nil, the first must not look like an event.
	Envelope *bool
	// The rest are for CSV.
	Delimiter  string
	HeaderLine int
	Numbers    []string
	KeepTotals bool
}

// Reader reads events.
type Reader struct {
	opts Options
	text *text
	in   *bufio.Reader
	next func() (client.Event, int, error)
}

// NewReader returns a reader of r, of which it may wait for the first line.
func NewReader(r io.Reader, opts Options) (*Reader, error) {
	text, err := newText(r, opts.Encoding)
	if err != nil {
		return nil, err
	}
	// The inner buffer always offers text room for a whole character.
	reader := &Reader{opts: opts, text: text, in: bufio.NewReaderSize(bufio.NewReader(text), 64<<10)}
	switch format := cmp.Or(opts.Format, reader.sniff()); {
	case format != "csv" && (opts.Delimiter != "" || opts.HeaderLine != 0 || opts.Numbers != nil):
		return nil, fmt.Errorf("--delimiter, --header-line and --numbers need --format csv, and this is read as %s", format)
	case format == "csv":
		reader.next = (&sheet{Reader: reader}).read
	case format == "json" || format == "ndjson":
		reader.next = newValues(reader, format == "json").read
	case format != "lines":
		return nil, fmt.Errorf("unknown format %q; use json, ndjson, lines or csv", format)
	case opts.KeyField != "" || opts.IDField != "" || opts.Envelope != nil:
		return nil, errors.New("plain lines have no fields; give --format csv, json or ndjson")
	default:
		reader.next = reader.lines()
	}
	return reader, nil
}

func (r *Reader) sniff() string {
	for n := 1; ; n++ {
		head, err := r.in.Peek(n)
		if head = bytes.TrimSpace(head); len(head) > 0 && (head[0] == '{' || head[0] == '[') {
			return "json"
		} else if len(head) > 0 || err != nil {
			return "lines"
		}
	}
}

// Read returns the next event and the line on which it begins, or io.EOF.
func (r *Reader) Read() (event client.Event, line int, err error) {
	r.text.budget = maxRecordBytes
	return r.next()
}

// Guessed reports whether the text was not UTF-8, and so was read as Windows-1252.
func (r *Reader) Guessed() bool { return r.text.legacy }

func (r *Reader) lines() func() (client.Event, int, error) {
	line := 0
	return func() (client.Event, int, error) {
		for {
			value, err := r.in.ReadBytes('\n')
			blank := len(bytes.TrimSpace(value)) == 0
			if line++; err != nil && (blank || !errors.Is(err, io.EOF)) {
				return client.Event{}, line, err
			} else if !blank {
				return client.Event{Value: bytes.TrimSuffix(value, []byte("\n"))}, line, nil
			}
		}
	}
}

// identify sets an event's key and id from the fields that lookup finds.
func (r *Reader) identify(event *client.Event, lookup func(name string) (string, error)) error {
	for i, name := range []string{r.opts.KeyField, r.opts.IDField} {
		if name == "" {
			continue
		}
		switch value, err := lookup(name); {
		case err != nil:
			return err
		case value == "":
			return fmt.Errorf("%q is empty, so it cannot be a key or an id", name)
		case i == 0:
			event.Key = []byte(value)
		default:
			event.ID = value
		}
	}
	return nil
}
