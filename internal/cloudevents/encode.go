package cloudevents

import (
	"cmp"
	"encoding/base64"
	"mime"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
)

const (
	defaultType = "weir.event"
	timeLayout  = "2006-01-02T15:04:05.000Z"
)

// Encode returns the binary-mode headers for an event of a topic; the body is
// the event's value. Any event yields a valid CloudEvent, however it arrived. A
// key that is not UTF-8 is no partitionkey, and is left out.
func Encode(topic string, e *broker.Event) http.Header {
	header := make(http.Header)
	set := func(name, value string) { header.Set(httpPrefix+name, Escape(value)) }
	for _, h := range e.Headers {
		switch name, ok := attributeOf(h.Name); {
		case !ok || h.Value == nil:
		case utf8.Valid(h.Value):
			set(name, string(h.Value))
		default:
			set(name, base64.StdEncoding.EncodeToString(h.Value)) // the canonical form of a binary attribute
		}
	}
	set("specversion", specVersion)
	set("id", strings.ToValidUTF8(e.ID, "\uFFFD"))
	set("type", strings.ToValidUTF8(cmp.Or(e.Type, defaultType), "\uFFFD"))
	set("time", e.Time.UTC().Format(timeLayout))
	if header.Get(httpPrefix+"source") == "" {
		set("source", "/topics/"+topic)
	}
	if len(e.Key) > 0 && utf8.Valid(e.Key) {
		set("partitionkey", string(e.Key))
	}
	if contentType := contentTypeOf(e); contentType != "" {
		header.Set("Content-Type", contentType)
	}
	return header
}

// Carries reports whether Encode makes an attribute of the named record header.
func Carries(name string) bool {
	_, ok := attributeOf(name)
	return ok || name == contentTypeHeader
}

func attributeOf(recordHeader string) (string, bool) {
	name, ok := strings.CutPrefix(recordHeader, recordPrefix)
	return name, ok && isAttributeName(name) && name != "datacontenttype"
}

// contentTypeOf returns the stored content type or else what the value looks
// like. It never names an envelope, which a receiver would take for the event.
func contentTypeOf(e *broker.Event) string {
	stored := headerText(e, contentTypeHeader)
	media, _, err := mime.ParseMediaType(stored)
	switch {
	case err == nil && !isEnvelope(media) && !strings.ContainsFunc(stored, unicode.IsControl):
		return stored
	case e.Value == nil:
		return ""
	case jsontext.Value(e.Value).IsValid(jsontext.AllowDuplicateNames(true)):
		return "application/json"
	case utf8.Valid(e.Value):
		return "text/plain; charset=utf-8"
	}
	return "application/octet-stream"
}
