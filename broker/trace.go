package broker

import "strings"

// IsTrace reports whether h is part of a W3C trace context: traceparent or
// tracestate, as a plain header or as a CloudEvent's attribute.
func (h Header) IsTrace() bool {
	name := strings.TrimPrefix(h.Name, "ce_")
	return strings.EqualFold(name, "traceparent") || strings.EqualFold(name, "tracestate")
}

// TraceHeaders returns the headers with which an event that follows from e
// continues its trace. Their values are e's own memory.
func (e *Event) TraceHeaders() []Header {
	var trace []Header
	for _, h := range e.Headers {
		if h.IsTrace() {
			trace = append(trace, Header{Name: strings.TrimPrefix(h.Name, "ce_"), Value: h.Value})
		}
	}
	return trace
}
