package cloudevents

import (
	"encoding/hex"
	"fmt"
	"strings"
)

// Escape returns any bytes as a header value, percent-encoding no more than the
// HTTP binding requires: several SDKs never decode.
func Escape(text string) string {
	var out []byte
	for i, c := range []byte(text) {
		trimmed := c == ' ' && (i == 0 || i == len(text)-1)
		if trimmed || c < ' ' || c > '~' || c == '"' || c == '%' {
			out = fmt.Appendf(out, "%%%02X", c)
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

// unescape decodes a header value. Several SDKs never encode, so a percent sign
// that begins no escape stands for itself, as do quotes that do not enclose the
// whole value.
func unescape(value string) string {
	value = stripQuotes(value)
	if !strings.Contains(value, "%") {
		return value
	}
	out := make([]byte, 0, len(value))
	for i := 0; i < len(value); i++ {
		if value[i] == '%' && i+2 < len(value) {
			if longer, err := hex.AppendDecode(out, []byte(value[i+1:i+3])); err == nil {
				out, i = longer, i+2
				continue
			}
		}
		out = append(out, value[i])
	}
	return string(out)
}

// stripQuotes returns the content of an HTTP quoted-string, and any other value
// as it is.
func stripQuotes(value string) string {
	if !strings.HasPrefix(value, `"`) {
		return value
	}
	var out []byte
	for i, last := 1, len(value)-1; i <= last; i++ {
		switch {
		case value[i] == '"' && i == last:
			return string(out)
		case value[i] == '"':
			return value
		case value[i] == '\\' && i < last:
			i++
		}
		out = append(out, value[i])
	}
	return value
}
