package change

import (
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/pgoutput"
)

func newTestTable() *Table {
	shape := Shape{Database: "d", Schema: "s", Name: "t", Key: []int{0}, Columns: []Column{{Name: "id", Identity: true}, {Name: "big"}, {Name: "n"}}}
	return NewTable(shape, broker.Topic{Config: broker.DefaultTopicConfig()})
}

func text(s string) pgoutput.Value { return pgoutput.Value{Form: pgoutput.Text, Text: []byte(s)} }

func TestAbsentColumnsAreNamed(t *testing.T) {
	table, e := newTestTable(), NewEncoder("seed")
	e.maxRowBytes = 30
	e.Begin(8, 7, time.UnixMilli(5))
	e.Update(table, nil, false, []pgoutput.Value{text("1"), {Form: pgoutput.Unchanged}, text("2")})
	e.Insert(table, []pgoutput.Value{text("1"), text("more than the thirty bytes allowed"), text("2")})
	const source = `"ts_ms":5,"source":{"db":"d","schema":"s","table":"t","txId":7,"lsn":8,`
	for i, want := range []string{
		`{"op":"u","before":null,"after":{"id":"1","n":"2"},"unchanged":["big"],` + source + `"seq":0}}`,
		`{"op":"c","before":null,"after":{"id":"1","n":"2"},"omitted":["big"],` + source + `"seq":1}}`,
	} {
		if got := string(e.Appends[i].Event.Value); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestARowCostsNoAllocationOfItsOwn(t *testing.T) {
	table, e, row := newTestTable(), NewEncoder("seed"), []pgoutput.Value{text("1"), text("a"), text("2")}
	if n := testing.AllocsPerRun(1000, func() { e.Insert(table, row); e.Reset() }); n != 0 {
		t.Errorf("%v allocations a row", n)
	}
}
