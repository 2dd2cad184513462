package machine

import (
	"reflect"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

func FuzzProgressSurvivesEncoding(f *testing.F) {
	f.Add(Progress{Gap: broker.Range{From: 1, To: 4}, GapOpen: true, Runs: []Run{
		{Range: broker.Range{From: 6, To: 9}}, {Range: broker.Range{From: 11, To: 12}, History: &History{Failures: 2, Strikes: 1, Limit: 1, SinceMs: 5, DueMs: 9}},
	}}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := DecodeProgress(5, data, time.Time{})
		if len(p.Runs) > len(data) {
			t.Fatalf("%x gave %d runs", data, len(p.Runs))
		}
		if err != nil || p.Encode() == nil {
			return
		}
		if again, err := DecodeProgress(5, p.Encode(), time.Time{}); err != nil || !reflect.DeepEqual(again, p) {
			t.Fatalf("%x is %+v, and then %+v, %v", data, p, again, err)
		}
	})
}
