package eventjson

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/eventweir/weir/broker"
)

// A header takes far more memory than its shortest text, and an empty one adds
// nothing to an event's size, so their number needs bounds of its own.
const (
	maxEventHeaders = 1000
	maxBodyHeaders  = 1_000_000
)

var (
	errHeaderValue    = errors.New(`a header's value is a string, null, {"base64": "…"} or an array of these`)
	errTooManyHeaders = fmt.Errorf("too many; an event may have %d headers and a request %d", maxEventHeaders, maxBodyHeaders)
)

// readHeaders interprets the valid JSON of an event's headers.
func (d *Decoder) readHeaders(raw []byte) ([]broker.Header, error) {
	if raw[0] != '{' {
		return nil, fmt.Errorf("it must be an object of names and values, not %s", kindOf(raw))
	}
	var headers []broker.Header
	s := scanner{text: raw}
	names := make(map[string]bool)
	err := s.object(func(quotedName []byte) error {
		name := string(d.unquote(quotedName))
		switch {
		case names[name]:
			return fmt.Errorf("header %.64q appears twice; give its values as one array", name)
		case len(names) == maxEventHeaders:
			return errTooManyHeaders
		}
		names[name] = true
		add := func() error {
			if d.headers++; len(headers) == maxEventHeaders || d.headers > maxBodyHeaders {
				return errTooManyHeaders
			}
			value, err := d.headerValue(&s)
			if err != nil {
				return fmt.Errorf("header %.64q: %w", name, err)
			}
			headers = append(headers, broker.Header{Name: name, Value: value})
			return nil
		}
		if s.peek() == '[' {
			return s.array(add)
		}
		return add()
	})
	return headers, err
}

// headerValue interprets the next value of s, whose text is known to be valid.
func (d *Decoder) headerValue(s *scanner) (value []byte, err error) {
	if s.peek() != '{' {
		switch raw, _ := s.rawValue(); {
		case isNull(raw):
			return nil, nil
		case raw[0] == '"':
			return d.unquote(raw), nil
		}
		return nil, errHeaderValue
	}
	err = s.object(func(quotedName []byte) (err error) {
		if value != nil || string(d.unquote(quotedName)) != "base64" {
			return errHeaderValue
		}
		raw, _ := s.rawValue()
		value, err = d.base64(raw)
		return err
	})
	if err == nil && value == nil {
		err = errHeaderValue
	}
	return value, err
}

// appendHeaders writes an object in which a repeated name has an array of
// values, at the place where the name first appears.
func appendHeaders(dst []byte, headers []broker.Header) []byte {
	dst = append(dst, '{')
	for i, first := range headers {
		sameName := func(h broker.Header) bool { return h.Name == first.Name }
		if slices.ContainsFunc(headers[:i], sameName) {
			continue
		}
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(AppendString(dst, first.Name), ':')
		if !slices.ContainsFunc(headers[i+1:], sameName) {
			dst = appendHeaderValue(dst, first.Value)
			continue
		}
		separator := byte('[')
		for _, h := range headers[i:] {
			if sameName(h) {
				dst, separator = appendHeaderValue(append(dst, separator), h.Value), ','
			}
		}
		dst = append(dst, ']')
	}
	return append(dst, '}')
}

func appendHeaderValue(dst, value []byte) []byte {
	switch {
	case value == nil:
		return append(dst, "null"...)
	case utf8.Valid(value):
		return AppendString(dst, value)
	}
	return append(appendBase64(append(dst, `{"base64":`...), value), '}')
}
