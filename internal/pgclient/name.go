package pgclient

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxIdentifierBytes is where Postgres silently cuts a name.
const MaxIdentifierBytes = 63

// Name names a table as the catalog spells it, with no quotes.
type Name struct{ Schema, Table string }

// ParseName reads a table's name as SQL does: a part is folded to lower case
// unless it is in double quotes. The schema is public if none is given.
func ParseName(s string) (Name, error) {
	name := Name{Schema: "public"}
	first, rest, err := cutIdentifier(s)
	name.Table = first
	if second, ok := strings.CutPrefix(rest, "."); ok && err == nil {
		name.Schema = first
		name.Table, rest, err = cutIdentifier(second)
	}
	if err == nil && rest != "" {
		err = errors.New(`write schema.table, with double quotes around a part that holds spaces or punctuation`)
	}
	if err != nil {
		return Name{}, fmt.Errorf("%q is not a table's name: %w", s, err)
	}
	return name, nil
}

func cutIdentifier(s string) (identifier, rest string, err error) {
	var b []byte
	if strings.HasPrefix(s, `"`) {
		// A doubled quote reads as two quoted runs, one straight after the other.
		for strings.HasPrefix(s, `"`) {
			run, after, closed := strings.Cut(s[1:], `"`)
			if !closed {
				return "", "", errors.New("a quote is not closed")
			}
			b, s = append(append(b, run...), '"'), after
		}
		b = b[:len(b)-1]
	} else {
		for ; s != "" && isBare(lower(s[0])); s = s[1:] {
			b = append(b, lower(s[0]))
		}
	}
	identifier = string(b)
	if identifier == "" || len(identifier) > MaxIdentifierBytes || !utf8.ValidString(identifier) || strings.Contains(identifier, "\x00") {
		return "", "", fmt.Errorf("each part has 1 to %d bytes of text", MaxIdentifierBytes)
	}
	return identifier, s, nil
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// isBare reports whether c means itself outside quotes.
func isBare(c byte) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '_' || c == '$' || c >= utf8.RuneSelf
}

// String returns the name for people and for ParseName, with quotes only where
// that needs them. It may be a reserved word: statements use SQL.
func (n Name) String() string { return display(n.Schema) + "." + display(n.Table) }

func display(identifier string) string {
	for _, c := range []byte(identifier) {
		if !isBare(c) {
			return QuoteIdentifier(identifier)
		}
	}
	return identifier
}

// SQL returns the name for use in a statement.
func (n Name) SQL() string { return QuoteIdentifier(n.Schema) + "." + QuoteIdentifier(n.Table) }

// QuoteIdentifier returns s as an SQL identifier.
func QuoteIdentifier(s string) string { return `"` + strings.ReplaceAll(s, `"`, `""`) + `"` }

// QuoteList returns identifiers as a list of columns.
func QuoteList(identifiers []string) string {
	quoted := make([]string, len(identifiers))
	for i, s := range identifiers {
		quoted[i] = QuoteIdentifier(s)
	}
	return strings.Join(quoted, ", ")
}

// QuoteLiteral returns s as a string constant, in the one form that both SQL
// and the replication commands read.
func QuoteLiteral(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
