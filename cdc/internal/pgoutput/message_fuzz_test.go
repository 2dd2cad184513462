package pgoutput

import (
	"bytes"
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"
)

func FuzzMessagesAgreeWithPglogrepl(f *testing.F) {
	f.Add([]byte("I\x00\x00\x00\x01N\x00\x02t\x00\x00\x00\x02abn"))
	f.Add([]byte("U\x00\x00\x00\x01O\x00\x01t\x00\x00\x00\x01aN\x00\x01u"))
	f.Add([]byte("D\x00\x00\x00\x01K\x00\x01t\x00\x00\x00\x01a"))
	f.Add([]byte("R\x00\x00\x00\x01public\x00t\x00f\x00\x01\x01id\x00\x00\x00\x00\x17\xff\xff\xff\xff"))
	f.Add([]byte("T\x00\x00\x00\x01\x00\x00\x00\x00\x07"))
	f.Add([]byte("B0000000100000002xid!"))
	f.Fuzz(func(t *testing.T, logical []byte) {
		var m Message
		err := m.decode(slices.Concat([]byte{pglogrepl.XLogDataByteID}, make([]byte, 24), logical))
		if len(m.Old)+len(m.New)+len(m.OIDs)+len(m.Relation.Columns) > len(logical) {
			t.Fatalf("%q grew into %+v", logical, m)
		}
		// The library trusts its input, so it sees only what has been accepted.
		if err != nil || !bytes.ContainsRune([]byte("BRIUDT"), rune(m.Kind)) {
			return
		}
		reference, err := pglogrepl.Parse(logical)
		if err != nil { // it asks for a least length that a row of no columns lacks
			return
		}
		same := func(got []Value, want *pglogrepl.TupleData) bool {
			if want == nil {
				return len(got) == 0
			}
			return slices.EqualFunc(got, want.Columns, func(v Value, c *pglogrepl.TupleDataColumn) bool {
				return byte(v.Form) == c.DataType && bytes.Equal(v.Text, c.Data)
			})
		}
		var agree bool
		switch r := reference.(type) {
		case *pglogrepl.BeginMessage:
			agree = m.LSN == r.FinalLSN && m.XID == r.Xid
		case *pglogrepl.RelationMessage:
			agree = m.Relation.OID == r.RelationID && m.Relation.Schema == r.Namespace && m.Relation.Name == r.RelationName &&
				slices.EqualFunc(m.Relation.Columns, r.Columns, func(c Column, want *pglogrepl.RelationMessageColumn) bool {
					return c == Column{Name: want.Name, Type: want.DataType, Identity: want.Flags&1 != 0}
				})
		case *pglogrepl.InsertMessage:
			agree = m.OID == r.RelationID && same(m.New, r.Tuple)
		case *pglogrepl.UpdateMessage:
			agree = m.OID == r.RelationID && same(m.Old, r.OldTuple) && same(m.New, r.NewTuple)
		case *pglogrepl.DeleteMessage:
			agree = m.OID == r.RelationID && same(m.Old, r.OldTuple)
		case *pglogrepl.TruncateMessage:
			agree = slices.Equal(m.OIDs, r.RelationIDs)
		}
		if !agree {
			t.Fatalf("%q is %+v; pglogrepl gives %+v", logical, m, reference)
		}
	})
}
