package webhook

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Source is a place in a request: a JSON pointer (RFC 6901) into the body if it
// begins with a slash, and otherwise the name of a header.
type Source string

func (s Source) isPointer() bool { return strings.HasPrefix(string(s), "/") }

func (s Source) validate(field string) error {
	const remedy = `name a header, such as "X-Request-Id", or write a JSON pointer, such as "/data/id"`
	switch {
	case s == "":
		return nil
	case !s.isPointer():
		return checkHeader(field, string(s), remedy)
	case !jsontext.Pointer(s).IsValid() || len(s) > maxTextBytes:
		return invalidSetting(`%s has %.64q; in a JSON pointer, write "~" as "~0" and a "/" within a name as "~1"`, field, s)
	}
	return nil
}

// find returns the header's value, the string's content or the number's exact
// text at the source, and "" if there is none of these.
func (s Source) find(header http.Header, body []byte) string {
	if !s.isPointer() {
		return header.Get(string(s))
	}
	in := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for step := range jsontext.Pointer(s).Tokens() {
		if !descend(in, step) {
			return ""
		}
	}
	if token, err := in.ReadToken(); err == nil && (token.Kind() == '"' || token.Kind() == '0') {
		return token.String()
	}
	return ""
}

// descend enters the next value and stops before its member or element step.
func descend(in *jsontext.Decoder, step string) bool {
	opener, err := in.ReadToken()
	kind := opener.Kind()
	if err != nil || kind != '{' && kind != '[' {
		return false
	}
	for i := 0; in.PeekKind() != '}' && in.PeekKind() != ']'; i++ {
		name := strconv.Itoa(i)
		if kind == '{' {
			token, err := in.ReadToken()
			if err != nil {
				return false
			}
			name = token.String()
		}
		if name == step {
			return true
		}
		if in.SkipValue() != nil {
			return false
		}
	}
	return false
}
