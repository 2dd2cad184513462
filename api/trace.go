package api

import (
	"net/http"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
)

// maxTraceStateBytes is the length that W3C Trace Context asks to be passed on.
const maxTraceStateBytes = 512

// trace is a request's W3C trace context, as event headers. Weir records no
// spans, so it passes the context on unchanged.
type trace []broker.Header

// traceOf returns nil for a request without a valid traceparent.
func traceOf(header http.Header) trace {
	parents := header["Traceparent"]
	if len(parents) != 1 || !validTraceParent(parents[0]) {
		return nil
	}
	t := trace{{Name: "traceparent", Value: []byte(parents[0])}}
	if state := traceState(header["Tracestate"]); state != "" {
		t = append(t, broker.Header{Name: "tracestate", Value: []byte(state)})
	}
	return slices.Clip(t)
}

// addTo gives the context to each event that has none of its own. It comes after
// routing, so that tracing a request cannot make its events too large. Headers
// are no part of what makes two events the same, so a retry may have another.
func (t trace) addTo(appends []broker.Append) {
	if t == nil {
		return
	}
	for i := range appends {
		switch e := &appends[i].Event; {
		case len(e.Headers) == 0:
			e.Headers = t
		case !slices.ContainsFunc(e.Headers, broker.Header.IsTrace):
			e.Headers = slices.Concat(e.Headers, []broker.Header(t))
		}
	}
}

// bytes is what the context adds to an event.
func (t trace) bytes() int64 {
	return int64((&broker.Event{Headers: t}).Size())
}

// validTraceParent accepts version-traceid-parentid-flags. A later version than
// 00 may have more fields, which are kept within reason.
func validTraceParent(s string) bool {
	const length, maxLength = 55, 256
	if len(s) < length || len(s) > maxLength || s[2] != '-' || s[35] != '-' || s[52] != '-' {
		return false
	}
	version, traceID, parentID, flags, rest := s[:2], s[3:35], s[36:52], s[53:length], s[length:]
	if version == "ff" || rest != "" && (version == "00" || rest[0] != '-' || !isPrintableASCII(rest)) {
		return false
	}
	return isLowerHex(version) && isLowerHex(traceID) && isLowerHex(parentID) && isLowerHex(flags) &&
		strings.Trim(traceID, "0") != "" && strings.Trim(parentID, "0") != ""
}

// traceState joins the header's lines. It drops whole members from the end to fit
// the limits, and all of them if one is malformed.
func traceState(lines []string) string {
	const maxMembers = 32
	var members []string
	length := -1
	for member := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		if member = strings.Trim(member, " \t"); member == "" {
			continue
		}
		if key, value, _ := strings.Cut(member, "="); key == "" || value == "" || !isPrintableASCII(member) {
			return ""
		}
		if length += 1 + len(member); length > maxTraceStateBytes || len(members) == maxMembers {
			break
		}
		members = append(members, member)
	}
	return strings.Join(members, ",")
}

func isLowerHex(s string) bool { return strings.Trim(s, "0123456789abcdef") == "" }

func isPrintableASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}
