package eventjson

import (
	"encoding/base64"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
)

// Encoding is the member in which an event's stored bytes are written. Bytes
// that an encoding cannot express exactly are written in the next one that can.
// A tombstone has no bytes, and is always "value": null.
type Encoding uint8

// The encodings.
const (
	EncodingValue  Encoding = iota // one JSON value other than null, with no whitespace around it
	EncodingText                   // any UTF-8
	EncodingBase64                 // anything
)

// Encoder writes records as JSON objects. Its zero value is ready to use.
type Encoder struct {
	Encoding Encoding

	time, received timeCache
}

// Append appends a record of the given partition. An attempt of 0 is left out.
// A value is copied as it is stored, so the result can hold line breaks.
func (e *Encoder) Append(dst []byte, topic string, partition int32, r *broker.Record, attempt int) []byte {
	dst = AppendString(append(dst, `{"topic":`...), topic)
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(partition), 10)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), r.Offset, 10)
	dst = AppendString(append(dst, `,"id":`...), r.ID)
	switch {
	case r.Key == nil:
	case utf8.Valid(r.Key):
		dst = AppendString(append(dst, `,"key":`...), r.Key)
	default:
		dst = appendBase64(append(dst, `,"key_base64":`...), r.Key)
	}
	if r.Type != "" {
		dst = AppendString(append(dst, `,"type":`...), r.Type)
	}
	dst = e.time.append(append(dst, `,"time":`...), r.Time)
	dst = e.received.append(append(dst, `,"received":`...), r.Received)
	if attempt > 0 {
		dst = strconv.AppendInt(append(dst, `,"attempt":`...), int64(attempt), 10)
	}
	if len(r.Headers) > 0 {
		dst = appendHeaders(append(dst, `,"headers":`...), r.Headers)
	}
	return append(e.appendPayload(dst, r.Value, r.JSON), '}')
}

func (e *Encoder) appendPayload(dst, stored []byte, isJSON bool) []byte {
	switch {
	case stored == nil:
		return append(dst, `,"value":null`...)
	case e.Encoding <= EncodingValue && !isNull(stored) && (isJSON || isValue(stored)):
		return append(append(dst, `,"value":`...), stored...)
	case e.Encoding <= EncodingText && utf8.Valid(stored):
		return AppendString(append(dst, `,"text":`...), stored)
	}
	return appendBase64(append(dst, `,"base64":`...), stored)
}

// AppendString appends text as a JSON string, with U+FFFD for invalid UTF-8.
func AppendString[Text string | []byte](dst []byte, text Text) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c >= utf8.RuneSelf || c == '"' || c == '\\' {
			dst, _ = jsontext.AppendQuote(dst, text) // the error only reports the replacement
			return dst
		}
	}
	return append(append(append(dst, '"'), text...), '"')
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}
