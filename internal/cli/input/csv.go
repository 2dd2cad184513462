package input

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/spelling"
)

var (
	sepLine    = regexp.MustCompile(`^"?(?i:sep)=(.)"?[,;\t]*\n`)
	quotedCell = regexp.MustCompile(`"[^"]*"`)
	totalLabel = regexp.MustCompile(`(?i)^\s*(grand |sub-?)?totals?:?\s*$`)
	likeData   = regexp.MustCompile(`^[-+]?\d[-\d.,:/ TZ]*$`)
	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
)

// sheet reads each row of CSV as a JSON object, named by the header.
type sheet struct {
	*Reader
	rows *csv.Reader
	// names has "" for a column without one, which must stay empty.
	names []string
	// skipped counts the lines above the header.
	skipped int
}

// findHeader passes over what precedes the header, and returns its text.
func (s *sheet) findHeader() (header string, err error) {
	for {
		header, err = s.in.ReadString('\n')
		if sep := sepLine.FindStringSubmatch(header); sep != nil && s.opts.Delimiter == "" {
			s.opts.Delimiter = sep[1]
		} else if sep == nil && s.skipped+1 >= s.opts.HeaderLine && strings.Trim(header, ",;\t\" \n") != "" {
			break
		}
		if s.skipped++; err != nil {
			return "", err
		}
	}
	for err == nil && strings.Count(header, `"`)%2 == 1 && len(header) < 64<<10 { // a name with a line break
		var more string
		more, err = s.in.ReadString('\n')
		header += more
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return header, err
}

func (s *sheet) delimiter(header string) (rune, error) {
	if given := strings.NewReplacer(`\t`, "\t", "tab", "\t").Replace(s.opts.Delimiter); utf8.RuneCountInString(given) == 1 {
		return []rune(given)[0], nil
	} else if given != "" {
		return 0, fmt.Errorf("--delimiter must be one character or tab, not %q", given)
	}
	header = quotedCell.ReplaceAllString(header, "")
	best, most, tied := ',', 0, false
	for _, r := range ",;\t|" {
		if n := strings.Count(header, string(r)); n > most {
			best, most, tied = r, n, false
		} else if n == most && n > 0 {
			tied = true
		}
	}
	if tied {
		return 0, fmt.Errorf("line %d: the header has several possible delimiters; choose one with --delimiter", s.skipped+1)
	}
	return best, nil
}

func (s *sheet) begin() error {
	header, err := s.findHeader()
	if err != nil {
		return err
	}
	s.rows = csv.NewReader(io.MultiReader(strings.NewReader(header), s.in))
	s.rows.FieldsPerRecord = -1
	if s.rows.Comma, err = s.delimiter(header); err != nil {
		return err
	}
	// A header written as "a, b" says that the space belongs to the delimiter.
	s.rows.TrimLeadingSpace = s.rows.Comma != '\t' && strings.Contains(quotedCell.ReplaceAllString(header, "q"), string(s.rows.Comma)+" ")
	cells, line, err := s.row()
	if err != nil {
		return err
	}
	for i, name := range cells {
		if name = strings.TrimSpace(name); name != "" && slices.Contains(s.names, name) {
			return fmt.Errorf("line %d, column %d: the header has %q twice; rename one", line, i+1, name)
		}
		if s.opts.HeaderLine == 0 && likeData.MatchString(name) { // or the first row would be lost
			return fmt.Errorf("line %d, column %d: %.64q looks like data, not a column's name; add a header, or give its line with --header-line", line, i+1, name)
		}
		s.names = append(s.names, name)
	}
	for s.names[len(s.names)-1] == "" {
		s.names = s.names[:len(s.names)-1]
	}
	for _, name := range append([]string{s.opts.KeyField, s.opts.IDField}, s.opts.Numbers...) {
		if name != "" && !slices.Contains(s.names, name) {
			return fmt.Errorf("line %d: the header has no column %q; %s (if the header is lower down, give --header-line)", line, name, spelling.Advice(name, s.names))
		}
	}
	return nil
}

// row returns the next row that is not empty.
func (s *sheet) row() (cells []string, line int, err error) {
	for strings.TrimSpace(strings.Join(cells, "")) == "" {
		cells, err = s.rows.Read()
		if e, ok := errors.AsType[*csv.ParseError](err); ok {
			err = fmt.Errorf("line %d, byte %d, in the row that begins on line %d: %w; put such a cell in quotes, and double the quotes within it",
				s.skipped+e.Line, e.Column, s.skipped+e.StartLine, e.Err)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	line, _ = s.rows.FieldPos(0)
	return cells, s.skipped + line, nil
}

func (s *sheet) read() (event client.Event, line int, err error) {
	if s.rows == nil {
		if err := s.begin(); err != nil {
			return event, 0, err
		}
	}
	cells, line, err := s.row()
	if err != nil {
		return event, line, err
	}
	if event.Value, err = s.object(cells); err != nil {
		return event, line, fmt.Errorf("line %d, %w", line, err)
	}
	if err = s.identify(&event, func(name string) (string, error) { return cells[slices.Index(s.names, name)], nil }); err != nil {
		err = fmt.Errorf("line %d: %w", line, err)
	}
	return event, line, err
}

func (s *sheet) object(cells []string) ([]byte, error) {
	if len(cells) < len(s.names) {
		return nil, fmt.Errorf("column %d: the row ends before %q; add a delimiter for each empty cell, or remove the row", len(cells)+1, s.names[len(cells)])
	}
	// A title has no delimiter, and would make one cell of each row below it.
	if i := strings.IndexAny(cells[0], ";\t|"); i >= 0 && len(s.names) == 1 && s.opts.Delimiter == "" && s.opts.HeaderLine == 0 {
		return nil, fmt.Errorf("column 1: the row holds %q, but the header on line %d has one column; give the header's line with --header-line", cells[0][i], s.skipped+1)
	}
	// Published as an event, a spreadsheet's total would count its amounts twice.
	if !s.opts.KeepTotals && totalLabel.MatchString(cells[0]) {
		return nil, fmt.Errorf("column 1: %q looks like a sum of other rows; remove the row, or add --keep-totals", cells[0])
	}
	object, repeatsHeader := []byte{'{'}, len(s.names) > 1
	for i, cell := range cells {
		if i >= len(s.names) || s.names[i] == "" {
			if strings.TrimSpace(cell) != "" {
				return nil, fmt.Errorf("column %d: %.64q has no name in the header on line %d; name the column, quote a cell that holds %q, or give --header-line or --delimiter",
					i+1, cell, s.skipped+1, s.rows.Comma)
			}
			continue
		}
		repeatsHeader = repeatsHeader && strings.TrimSpace(cell) == s.names[i]
		object, _ = jsontext.AppendQuote(object, s.names[i]) // text yields only valid UTF-8
		object = append(object, ':')
		switch number := strings.TrimSpace(cell); {
		case !slices.Contains(s.opts.Numbers, s.names[i]):
			object, _ = jsontext.AppendQuote(object, cell)
		case number == "":
			object = append(object, "null"...)
		case jsonNumber.MatchString(number):
			object = append(object, number...)
		default:
			return nil, fmt.Errorf("column %d: %.64q is not a plain number such as -1234.50; correct it, or take %q out of --numbers", i+1, cell, s.names[i])
		}
		object = append(object, ',')
	}
	if repeatsHeader {
		return nil, errors.New("column 1: the header comes again; remove this row")
	}
	object[len(object)-1] = '}'
	return object, nil
}
