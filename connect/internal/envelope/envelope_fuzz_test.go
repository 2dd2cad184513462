package envelope

import (
	"testing"

	"github.com/eventweir/weir/broker"
)

func FuzzRankAgreesWithParse(f *testing.F) {
	f.Add([]byte(`{"a":1,"a":"\ud800"}`), []byte(`,"lsn":18446744073709551615,"seq":7}}`))
	f.Add([]byte(`null`), []byte(`,"lsn":1,"seq":}}`))
	f.Fuzz(func(t *testing.T, row, tail []byte) {
		value := []byte(`{"op":"u","after":` + string(row) + `,"source":{"txId":1` + string(tail))
		rank, ranked := Rank(&broker.Record{Event: broker.Event{Value: value}})
		c, err := Parse(value)
		if err == nil && c.Op == Update && c.After.Kind() != '{' {
			t.Fatalf("%s has no row", value)
		}
		if err == nil && ranked && len(tail) < len(`},"":{"":0,"lsn":0,"seq":0}}`) && rank != c.Source.Rank() {
			t.Fatalf("%s has the rank %v, and then %v", value, rank, c.Source.Rank())
		}
	})
}
