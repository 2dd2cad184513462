package pgsink

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/connect/internal/envelope"
)

// row has a cell for each column of the table.
type row []cell

type cell struct {
	text  []byte // nil is NULL
	given bool
}

func (r row) given() (columns []int) {
	for i, cell := range r {
		if cell.given {
			columns = append(columns, i)
		}
	}
	return columns
}

func (r *reader) keyed(object []byte, exact map[string]string) (row, string, error) {
	fields, err := r.fields(object)
	if err != nil {
		return nil, "", err
	}
	for name, text := range exact {
		if i, ok := r.byName[name]; ok && fields[i].given && (r.columns[i].form.json || r.columns[i].form.array) {
			fields[i].text = []byte(text)
		}
	}
	key, err := r.keyOf(fields)
	return fields, key, err
}

func (r *reader) keyOf(fields row) (string, error) {
	key := make([]byte, 0, 64)
	for _, i := range r.key {
		if fields[i].text == nil {
			return "", fmt.Errorf("the row has no value for the key column %s", r.columns[i].sql)
		}
		key = append(binary.AppendUvarint(key, uint64(len(fields[i].text))), fields[i].text...)
	}
	return string(key), nil
}

// fields puts the members of a JSON object in the columns of the same names.
func (r *reader) fields(object []byte) (row, error) {
	r.buffer = *bytes.NewBuffer(object) // which the decoder reads in place
	r.decoder.Reset(&r.buffer, envelope.Lenient)
	if token, err := r.decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errors.New("the row is not a JSON object")
	}
	fields := make(row, len(r.columns))
	for r.decoder.PeekKind() != '}' {
		name, nameErr := r.next(object)
		value, err := r.next(object)
		if nameErr != nil || err != nil {
			return nil, errors.New("the row is not valid JSON")
		}
		if i, ok := r.byName[string(unquote(name))]; !ok {
			r.ignore(unquote(name))
		} else if err := r.set(fields, i, value); err != nil {
			return nil, err
		}
	}
	_, _ = r.decoder.ReadToken() // the brace that was peeked at
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("the row has more after its JSON object")
	}
	return fields, nil
}

// next returns the decoder's next name or value, as a part of its input that stays valid.
func (r *reader) next(input []byte) (jsontext.Value, error) {
	value, err := r.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(r.decoder.InputOffset())
	return input[end-len(value) : end : end], nil
}

func (r *reader) set(fields row, i int, value jsontext.Value) (err error) {
	c := &r.columns[i]
	if c.generated {
		return nil
	}
	fields[i].given = true
	if fields[i].text, err = c.form.text(value); err != nil {
		return fmt.Errorf("column %s: %w", c.sql, err)
	}
	return nil
}
