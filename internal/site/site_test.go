package site

import (
	"bytes"
	"math/rand/v2"
	"path"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

func TestTranslationIsNeverAheadAndExactAtTheEnd(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var ledger Ledger
		var sources, copies []int64
		source, copied := int64(0), int64(0)
		for range 2000 {
			source += max(random.Int64N(20)-17, 0) // now and then a gap
			copied += max(random.Int64N(20)-18, 0)
			ledger.Add(Run{Source: source, Copy: copied, Count: 1})
			sources, copies = append(sources, source), append(copies, copied)
			source, copied = source+1, copied+1
		}
		if got := ledger.Translate(source); got != copied || len(ledger.Runs) > maxRuns {
			t.Fatalf("seed %d: the end is at %d, not %d, with %d runs", seed, got, copied, len(ledger.Runs))
		}
		for i := range sources {
			got, behind := ledger.Translate(sources[i]), copied-copies[i]
			if got > copies[i] || copies[i]-got > behind {
				t.Fatalf("seed %d: a group that belongs at %d of %d is put at %d", seed, copies[i], copied, got)
			}
		}
	}
}

func TestMove(t *testing.T) {
	for name, c := range map[string]struct {
		foreign         Span
		committed, want int64
		last            Note
		held            bool
	}{
		"forward":                          {committed: 3, want: 10},
		"not behind its own progress":      {committed: 15, last: Note{Source: 120, Offset: 12}, want: 15},
		"back after a seek at the source":  {committed: 12, last: Note{Source: 120, Offset: 12}, want: 10},
		"not back when runs are thinned":   {committed: 12, last: Note{Source: 100, Offset: 12}, want: 12},
		"up to another's records":          {foreign: Span{5, 7}, committed: 3, want: 5, held: true},
		"not out of another's records":     {foreign: Span{5, 7}, committed: 6, want: 6, held: true},
		"on, once it is past them":         {foreign: Span{5, 7}, committed: 7, want: 10},
		"freely while it is short of them": {foreign: Span{10, 12}, committed: 3, want: 10},
	} {
		got, held := Move{Offset: Offset{Offset: 10}, Source: 100, Foreign: c.foreign}.From(c.committed, c.last)
		if got != c.want || held != c.held {
			t.Errorf("%s: got %d, held %t", name, got, held)
		}
	}
}

func FuzzMatch(f *testing.F) {
	for _, seed := range [][2]string{{"a*a", "a"}, {"*", ""}, {"a*b*b", "abb"}, {"*.x", "a.x.y"}, {"a**", "a"}, {"ab", "abc"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if strings.ContainsAny(pattern+name, `/?[\`) {
			return
		}
		if want, _ := path.Match(pattern, name); Match(pattern, name) != want {
			t.Errorf("Match(%q, %q) is not %t", pattern, name, want)
		}
	})
}

func FuzzDecode(f *testing.F) {
	at := time.UnixMilli(5).UTC()
	chunks := []Chunk{{Want: 1, Payload: Payload{Records: []broker.Record{}}}, {Payload: Payload{Records: []broker.Record{
		{Event: broker.Event{ID: "\xff", Time: at, Key: []byte{}, Headers: []broker.Header{{Name: "ce_id"}}}, Indexed: true},
		{Event: broker.Event{ID: "b", Type: "t", Time: at, Value: []byte("\n")}, Offset: 1 << 40, Indexed: true},
	}}}}
	limits := Limits{HeadBytes: 1000, Records: 2}
	seed, _ := Encode(chunks)
	if decoded, err := Decode[Chunk](seed, limits); err != nil || !reflect.DeepEqual(decoded, chunks) {
		f.Fatalf("decoded %+v, %v; want %+v", decoded, err, chunks)
	}
	if _, err := Decode[Chunk](seed, Limits{HeadBytes: 1000, Records: 1}); broker.CodeOf(err) != broker.CodeTooLarge {
		f.Fatalf("over the limit: %v", err)
	}
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded, err := Decode[Chunk](data, limits)
		if err != nil {
			return
		}
		first, _ := Encode(decoded)
		again, err := Decode[Chunk](first, Limits{HeadBytes: len(first), Records: 2})
		if second, _ := Encode(again); err != nil || !bytes.Equal(first, second) {
			t.Errorf("%q became %q: %v", first, second, err)
		}
	})
}
