// Package input reads events from JSON, NDJSON, lines and CSV, as people and
// spreadsheets save them. It holds one record at a time, never reformats a
// number, and refuses what is ambiguous with the line and the remedy.
package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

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

// Check refuses options that are wrong whatever the input.
func (o Options) Check() error {
	switch {
	case !slices.Contains([]string{"", "json", "ndjson", "lines", "csv"}, o.Format):
		return fmt.Errorf("unknown format %q; use json, ndjson, lines or csv", o.Format)
	case o.Envelope != nil && *o.Envelope && o.KeyField+o.IDField != "":
		return errors.New("with --envelope, events have their own key and id; drop --key-field and --id-field")
	case o.HeaderLine < 0:
		return errors.New("--header-line counts from 1")
	}
	return nil
}

// Reader reads events.
type Reader struct {
	opts Options
	text *text
	in   *bufio.Reader
	next func() (client.Event, int, error)
	// likeCSV means that the text was taken for lines, though it begins like a header.
	likeCSV bool
}

// NewReader returns a reader of r, of which it may wait for the first line. The options have passed Check.
func NewReader(r io.Reader, opts Options) (*Reader, error) {
	text, err := newText(r, opts.Encoding)
	if err != nil {
		return nil, err
	}
	// The inner buffer always offers text room for a whole character.
	reader := &Reader{opts: opts, text: text, in: bufio.NewReaderSize(bufio.NewReader(text), 64<<10)}
	format := opts.Format
	if format == "" {
		if format, err = reader.sniff(); err != nil {
			return nil, err
		}
	}
	switch {
	case format != "csv" && (opts.Delimiter != "" || opts.HeaderLine != 0 || opts.Numbers != nil):
		return nil, fmt.Errorf("--delimiter, --header-line and --numbers need --format csv, and this is read as %s", format)
	case format == "csv" && opts.Envelope != nil:
		return nil, errors.New("--envelope is for JSON, and this is read as csv; use --key-field and --id-field")
	case format == "csv":
		reader.next = (&sheet{Reader: reader}).read
	case format == "json" || format == "ndjson":
		reader.next = newValues(reader, format == "json").read
	case opts.KeyField != "" || opts.IDField != "" || opts.Envelope != nil:
		return nil, errors.New("plain lines have no fields; give --format csv, json or ndjson")
	default:
		reader.next = reader.lines()
	}
	return reader, nil
}

var likeJSON = regexp.MustCompile(`^(\[\s*)?\{`)

// likeHeader matches names between delimiters, as in id,amount. It is too large to compile at every start.
const likeHeader = `^"?\pL[\pL\d_ ]*"?([,;\t]"?\pL[\pL\d_ ]*"?)+$`

// sniff tells JSON from lines by the first line that is not blank.
func (r *Reader) sniff() (string, error) {
	var line []byte
	for n, whole := 1, false; !whole; n = r.in.Buffered() + 1 {
		_, err := r.in.Peek(n) // a failure comes again with the first read
		head, _ := r.in.Peek(r.in.Buffered())
		line, _, whole = bytes.Cut(bytes.TrimLeft(head, " \t\n"), []byte("\n"))
		if whole = whole || err != nil; likeJSON.Match(line) {
			return "json", nil
		}
	}
	if !bytes.HasPrefix(line, []byte("[")) {
		r.likeCSV = regexp.MustCompile(likeHeader).Match(line)
		return "lines", nil
	}
	// From a pipe, "[2026-03-01] started" would be stored as the number 2026 before it failed.
	for values := jsontext.NewDecoder(bytes.NewReader(line)); ; {
		if err := values.SkipValue(); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return "json", nil
		} else if err != nil {
			return "", errors.New("the first line begins with [ but is not JSON; give --format lines or json")
		}
	}
}

// Read returns the next event and the line on which it begins, or io.EOF.
func (r *Reader) Read() (event client.Event, line int, err error) {
	r.text.budget = maxRecordBytes
	return r.next()
}

// Guesses returns what the user should know of how the text has been read so far.
func (r *Reader) Guesses() (guesses []string) {
	if r.text.legacy {
		guesses = append(guesses, "is not UTF-8, so it is read as Windows-1252; --encoding names another")
	}
	if r.likeCSV {
		guesses = append(guesses, "is read as plain lines, the first too; if that is a header, give --format csv")
	}
	return guesses
}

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
