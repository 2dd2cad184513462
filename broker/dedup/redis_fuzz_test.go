package dedup

import "testing"

func FuzzARedisHeadIsReadExactlyOrDisowned(f *testing.F) {
	f.Add("1700000000", "12", topField(item{entry: entry{partition: 3, offset: 11, txn: 5}}).value)
	f.Fuzz(func(t *testing.T, generation, mark, top string) {
		h, ok := parseHead(map[string]string{fieldGeneration: generation, fieldWindow: "1", markName(3): mark, fieldTop + "3": top})
		if !ok {
			return
		}
		if len(h.tops) != 1 {
			t.Fatalf("%q gave %+v", top, h)
		}
		for _, got := range h.tops {
			// A transaction of 0 is the same as none.
			if written := topField(got).value; written != top && written+string(make([]byte, txnBytes)) != top {
				t.Fatalf("%q was read as %q", top, written)
			}
		}
	})
}
