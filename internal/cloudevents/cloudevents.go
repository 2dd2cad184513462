// Package cloudevents maps CloudEvents 1.0 over HTTP to events and back.
//
// The id, type and time attributes and the partitionkey extension are the
// event's own fields. Every other attribute is the record header that the
// CloudEvents Kafka binding gives it: content-type, ce_source, ce_subject and so
// on. As in that binding, an event without data is a tombstone.
package cloudevents

import (
	"net/http"
	"strings"

	"github.com/eventweir/weir/broker"
)

const (
	specVersion = "1.0"

	httpPrefix        = "ce-"
	recordPrefix      = "ce_"
	contentTypeHeader = "content-type"

	structuredType = "application/cloudevents+json"
	batchType      = "application/cloudevents-batch+json"
)

// Detect reports whether a request is meant as CloudEvents, in any mode. It need
// not be valid: Decode says what it lacks.
func Detect(header http.Header) bool {
	return isEnvelope(mediaType(header.Get("Content-Type"))) || header["Ce-Specversion"] != nil || header["Ce-Id"] != nil
}

// Decode reads a request in binary, structured or batch mode, of up to maxEvents
// events for a topic. The messages may point into body. Its errors are of type
// *broker.Error and name event and attribute.
func Decode(header http.Header, body []byte, topic string, maxEvents int) ([]broker.Message, error) {
	d := decoder{topic: topic, maxEvents: maxEvents}
	var err error
	switch media := mediaType(header.Get("Content-Type")); {
	case media == structuredType:
		err = d.document(body, d.structured)
	case media == batchType:
		err = d.document(body, d.batch)
	case isEnvelope(media):
		err = broker.Errorf(broker.CodeInvalidRequest,
			"Weir does not read the CloudEvents format %.100q; send %s, %s or binary mode", media, structuredType, batchType)
	default:
		err = d.binary(header, body)
	}
	switch {
	case err == nil:
		return d.messages, nil
	case broker.CodeOf(err) != "":
		return nil, err
	}
	return nil, broker.Errorf(broker.CodeInvalidEvent, "event %d: %w", len(d.messages), err)
}

// mediaType returns a content type in lower case and without its parameters.
func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

// isEnvelope reports whether a body of this media type holds whole events.
func isEnvelope(media string) bool { return strings.HasPrefix(media, "application/cloudevents") }

func isJSON(media string) bool {
	return strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
}

func isAttributeName(name string) bool {
	return name != "" && name != "data" && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
}
