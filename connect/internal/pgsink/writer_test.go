package pgsink

import (
	"slices"
	"testing"

	"github.com/eventweir/weir/groups"
)

func TestPartEndsBetweenTransactions(t *testing.T) {
	var first, second, tombstone, plain groups.Event
	first.Value = []byte(`{"source":{"txId":1,"lsn":10,"seq":0}}`)
	second.Value = []byte(`{"source":{"txId":2,"lsn":20,"seq":0}}`)
	plain.Value = []byte(`{}`)
	many := func(events ...groups.Event) []groups.Event { return slices.Repeat(events, partEvents+1) }
	for name, c := range map[string]struct {
		events []groups.Event
		want   int
	}{
		"updates":                     {append(many(first), second), partEvents + 1},
		"deletes, and the tombstones": {append(many(first, tombstone), second), 2 * (partEvents + 1)},
		"small transactions":          {many(first, second), partEvents},
		"no changes":                  {many(plain), partEvents},
	} {
		if got := endOfPart(c.events, 0); got != c.want {
			t.Errorf("%s: the part has %d events, want %d", name, got, c.want)
		}
	}
}
