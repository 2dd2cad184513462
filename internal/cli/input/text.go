package input

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// text reads its source as UTF-8 whose lines end in \n. It returns what it has
// as soon as the source has no more, so that a slow pipe is not held back.
type text struct {
	source *bufio.Reader
	// Unless settled, the first byte above ASCII decides between UTF-8 and Windows-1252.
	settled, legacy bool
	afterCR         bool
	line, column    int
	// budget is how much more may be read for the current record.
	budget int
	err    error
}

func newText(r io.Reader, name string) (*text, error) {
	source := bufio.NewReaderSize(r, 64<<10)
	head, _ := source.Peek(2) // a failure comes again with the first read
	var charset encoding.Encoding
	switch {
	case string(head) == "\xff\xfe":
		charset = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case string(head) == "\xfe\xff":
		charset = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case name != "":
		var err error
		if charset, err = htmlindex.Get(name); err != nil {
			return nil, fmt.Errorf("unknown encoding %q; try utf-8, utf-16le, windows-1250 or shift_jis", name)
		}
	case len(head) == 2 && head[0] != 0 && head[1] == 0:
		charset = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(head) == 2 && head[0] == 0 && head[1] != 0:
		charset = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	if charset != nil && charset != unicode.UTF8 {
		source = bufio.NewReader(transform.NewReader(source, charset.NewDecoder()))
	}
	return &text{source: source, settled: charset != nil, line: 1, column: 1, budget: maxRecordBytes}, nil
}

var errTooLong = errors.New("a record is longer than 32MiB; is a quote or bracket left open?")

// Read implements io.Reader, for a buffer that holds at least one character.
func (t *text) Read(p []byte) (n int, err error) {
	if t.budget < 0 && t.err == nil {
		t.err = fmt.Errorf("line %d: %w", t.line, errTooLong)
	}
	for t.err == nil && n+utf8.UTFMax <= len(p) && (n == 0 || t.source.Buffered() > 0) {
		var r rune
		if r, t.err = t.decode(); t.err != nil {
			break
		}
		skip := r == '\n' && t.afterCR || r == '\ufeff' && t.column == 1
		if t.afterCR = r == '\r'; skip {
			continue
		}
		if t.column++; r == '\r' || r == '\n' {
			r, t.line, t.column = '\n', t.line+1, 1
		}
		n += utf8.EncodeRune(p[n:], r)
	}
	if t.budget -= n; n > 0 {
		return n, nil
	}
	return 0, t.err
}

func (t *text) decode() (rune, error) {
	if t.legacy {
		b, err := t.source.ReadByte()
		return charmap.Windows1252.DecodeByte(b), err
	}
	r, size, err := t.source.ReadRune()
	switch invalid := r == utf8.RuneError && size == 1; {
	case err != nil:
		return 0, err
	case r == 0:
		return 0, fmt.Errorf("line %d, column %d: a NUL byte, so this is not text; save a workbook as CSV, and unpack an archive", t.line, t.column)
	case invalid && t.settled:
		return 0, fmt.Errorf("line %d, column %d: not UTF-8; name the encoding with --encoding", t.line, t.column)
	case invalid:
		t.legacy = true
		_ = t.source.UnreadRune() // cannot fail after a ReadRune
		return t.decode()
	}
	t.settled = t.settled || size > 1
	return r, nil
}
