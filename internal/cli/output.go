package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// steers reports whether r can move a terminal's cursor, begin an escape
// sequence or reorder text.
func steers(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// printable spells out what steers a terminal, and bytes that are not UTF-8.
func printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if steers(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// notef writes a message for people.
func notef(w io.Writer, format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintln(w, printable(strings.ReplaceAll(line, "\t", "  ")))
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// jsonLine returns v as one line of JSON that is safe on a terminal.
func jsonLine(v any) (string, error) {
	var encoded, out strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	for _, r := range encoded.String() {
		if r != '\n' && steers(r) { // compact JSON has these only within strings
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String(), err
}

// table gathers aligned rows.
type table struct{ cells *tabwriter.Writer }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		switch cell := cell.(type) {
		case []string:
			texts[i] = strings.Join(cell, ",")
		case time.Time:
			if !cell.IsZero() {
				texts[i] = cell.UTC().Format(time.RFC3339)
			}
		default:
			texts[i] = fmt.Sprint(cell)
		}
		if texts[i] = printable(texts[i]); texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(t.cells, strings.Join(texts, "\t"))
}

// section draws another table below, if it has any items.
func section[T any](t table, items []T, headings []any, row func(T)) {
	if len(items) > 0 {
		t.row()
		t.row(headings...)
	}
	for _, item := range items {
		row(item)
	}
}

// show writes v as JSON, or else the table that draw makes of it.
func (s *session) show(v any, draw func(table)) error {
	if s.json {
		return s.writeJSON(v)
	}
	t := table{tabwriter.NewWriter(s.out, 0, 0, 2, ' ', 0)}
	draw(t)
	return t.cells.Flush()
}

// count writes "1 event" or "2 events".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (s *session) writeJSON(v any) error {
	line, err := jsonLine(v)
	if err == nil {
		_, err = io.WriteString(s.out, line)
	}
	return err
}
