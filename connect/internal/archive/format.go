package archive

import (
	"bytes"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/eventjson"
)

// encoder writes one file.
type encoder interface {
	add(*groups.Event) error
	finish() error
}

func newEncoder(format string, out io.Writer) encoder {
	if format == formatNDJSON {
		return &ndjsonEncoder{out: out}
	}
	return &parquetEncoder{out: parquet.NewWriter(out, parquet.SchemaOf(event{}), parquet.Compression(&parquet.Zstd),
		parquet.SkipPageBounds("key"), parquet.SkipPageBounds("value"), parquet.SkipPageBounds("headers", "list", "element", "value"))}
}

// ndjsonEncoder writes events as the HTTP API returns them.
type ndjsonEncoder struct {
	out  io.Writer
	json eventjson.Encoder
	line []byte
}

func (n *ndjsonEncoder) add(e *groups.Event) error {
	if n.json.Encoding = eventjson.EncodingValue; bytes.ContainsAny(e.Value, "\r\n") {
		n.json.Encoding = eventjson.EncodingText
	}
	n.line = append(n.json.Append(n.line[:0], e.Topic, e.Partition, &e.Record, 0), '\n')
	_, err := n.out.Write(n.line)
	return err
}

func (*ndjsonEncoder) finish() error { return nil }

// event is the schema of a Parquet file. The topic is in the folder's name.
type event struct {
	Partition int32  `parquet:"partition"`
	Offset    int64  `parquet:"offset,delta"`
	ID        string `parquet:"id"`
	Type      string `parquet:"type,optional"`
	Time      int64  `parquet:"time,timestamp(millisecond)"`
	Received  int64  `parquet:"received,timestamp(millisecond)"`
	Key       []byte `parquet:"key,optional"`
	Value     []byte `parquet:"value,optional"`
	Headers   []struct {
		Name  string `parquet:"name"`
		Value []byte `parquet:"value,optional"`
	} `parquet:"headers,list"`
}

// A row group is in memory until it is whole. Each row counts for rowBytes besides its event.
const rowGroupBytes, rowBytes = 16 << 20, 32

// parquetEncoder builds rows by hand, which keeps null apart from empty.
type parquetEncoder struct {
	out      *parquet.Writer //nolint:staticcheck // its successor differs only in taking structs
	rows     [1]parquet.Row
	buffered int
}

func (p *parquetEncoder) add(e *groups.Event) error {
	row, column := p.rows[0][:0], 0
	put := func(v parquet.Value, definition int) {
		row, column = append(row, v.Level(0, definition, column)), column+1
	}
	put(parquet.Int32Value(e.Partition), 0)
	put(parquet.Int64Value(e.Offset), 0)
	put(parquet.ByteArrayValue([]byte(e.ID)), 0)
	put(optional([]byte(e.Type), e.Type != ""))
	put(parquet.Int64Value(e.Time.UnixMilli()), 0)
	put(parquet.Int64Value(e.Received.UnixMilli()), 0)
	put(optional(e.Key, e.Key != nil))
	put(optional(e.Value, e.Value != nil))
	if len(e.Headers) == 0 {
		put(parquet.NullValue(), 0)
		put(parquet.NullValue(), 0)
	}
	for i, h := range e.Headers {
		row = append(row, parquet.ByteArrayValue([]byte(h.Name)).Level(min(i, 1), 1, column))
	}
	for i, h := range e.Headers {
		value, definition := optional(h.Value, h.Value != nil)
		row = append(row, value.Level(min(i, 1), 1+definition, column+1))
	}
	p.rows[0] = row
	if _, err := p.out.WriteRows(p.rows[:]); err != nil {
		return err
	}
	if p.buffered += rowBytes + e.Size(); p.buffered < rowGroupBytes {
		return nil
	}
	p.buffered = 0
	return p.out.Flush()
}

// optional returns a value and its definition level.
func optional(data []byte, present bool) (parquet.Value, int) {
	if !present {
		return parquet.NullValue(), 0
	}
	return parquet.ByteArrayValue(data), 1
}

func (p *parquetEncoder) finish() error { return p.out.Close() }
