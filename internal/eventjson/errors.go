package eventjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/spelling"
)

// Line returns the line of text, counted from 1, that holds the byte at pos.
func Line(text []byte, pos int) int {
	return 1 + bytes.Count(text[:min(pos, len(text))], []byte{'\n'})
}

// DescribeSyntaxError words an error of jsontext for the person who wrote text.
// The error's offset counts from start.
func DescribeSyntaxError(text []byte, start int, err *jsontext.SyntacticError) string {
	pos := min(start+int(err.ByteOffset), len(text))
	column := 1 + utf8.RuneCount(text[bytes.LastIndexByte(text[:pos], '\n')+1:pos])
	place := fmt.Sprintf("line %d, column %d", Line(text, pos), column)
	if err.JSONPointer != "" {
		place += fmt.Sprintf(" (at %.100q)", err.JSONPointer)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return place + ": the JSON ends before it is complete"
	}
	return fmt.Sprintf("%s: malformed JSON: %v", place, err.Err)
}

// invalid refuses the event being read, because of the text at pos.
func (d *Decoder) invalid(pos int, format string, args ...any) error {
	return broker.Errorf(broker.CodeInvalidEvent, "event %d, line %d: %w", len(d.messages), Line(d.text, pos), fmt.Errorf(format, args...))
}

func (d *Decoder) unknownField(name member, withoutValue bool) error {
	known := fieldNames[:]
	if d.topic != "" {
		known = known[:fieldTopic]
	}
	near, isNear := spelling.Nearest(string(name.raw), known)
	switch {
	case withoutValue && isNear:
		return d.invalid(name.pos, "unknown field %q (did you mean %q?) and no value; %w", name.raw, near, ErrBareObject)
	case withoutValue:
		return d.invalid(name.pos, "unknown field %.64q and no value; %w", name.raw, ErrBareObject)
	case string(name.raw) == fieldNames[fieldTopic]:
		return d.invalid(name.pos, `unknown field "topic"; the URL names the topic here, and POST /v1/commit takes events for several`)
	}
	return d.invalid(name.pos, "unknown field %.64q; %s", name.raw, spelling.Advice(string(name.raw), known))
}

// explain gives a code and a place to an error that has none yet. The
// top-level value that caused it begins at start.
func (d *Decoder) explain(err error, start int) error {
	if broker.CodeOf(err) != "" {
		return err
	}
	if errors.Is(err, errSyntax) {
		_, cause := jsontext.NewDecoder(bytes.NewBuffer(d.text[start:]), jsontext.AllowDuplicateNames(true)).ReadValue()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](cause); ok {
			return broker.Errorf(broker.CodeInvalidEvent, "event %d, %s", len(d.messages), DescribeSyntaxError(d.text, start, syntax))
		}
	}
	return d.invalid(d.pos, "%w", err)
}
