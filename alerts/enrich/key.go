package enrich

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/alerts/enrich/internal/rowcache"
	"github.com/eventweir/weir/alerts/internal/rawjson"
)

// rowKey is where the row with an event key is kept. The key is one column's
// text or a compact JSON array, in which encoders differ on what they escape.
func rowKey(key string) string {
	if strings.HasPrefix(key, "[") && strings.Contains(key, `\`) {
		if array := jsontext.Value(key); array.Format() == nil {
			key = string(array)
		}
	}
	return rowcache.Key(key)
}

// keyParts splits what a key expression gave. It is nil if any part is null,
// since null equals no key.
func keyParts(p *rawjson.Parser, key []byte) []string {
	values := p.Array(key)
	if values == nil {
		values = [][]byte{key}
	}
	parts := make([]string, len(values))
	for i, value := range values {
		if rawjson.IsNull(value) {
			return nil
		}
		parts[i] = rawjson.Plain(value)
	}
	return parts
}

// keyText is the event key of the row that a key expression's result names.
func keyText(key []byte, parts []string) string {
	if len(parts) == 1 {
		return parts[0]
	}
	return string(key)
}
