package window

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/eventweir/weir/alerts/internal/decimal"
)

var origin = time.Date(2020, 6, 1, 0, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return origin.Add(time.Duration(n) * time.Minute) }

func specOf(kind Kind) Spec {
	return Spec{Kind: kind, Size: 10 * time.Minute, Grace: 5 * time.Minute, Zone: time.UTC, MaxEntries: 1 << 20}
}

// script feeds a State as an enricher does, by default with a backlog that arrived at once.
type script struct {
	*testing.T
	*State
	offset  int64
	arrived time.Time
}

func newScript(t *testing.T, spec Spec) *script {
	return &script{T: t, State: New(spec), arrived: origin.AddDate(5, 0, 0)}
}

func (s *script) offer(e Event) (Verdict, Totals) {
	s.offset++
	e.Arrived = s.arrived
	s.Pass(e.Partition, s.offset, e.Arrived)
	if verdict := s.Judge(e); verdict != Countable {
		return verdict, Totals{}
	}
	return Countable, s.Add(e)
}

func (s *script) want(want Verdict, partition int32, minutes ...int) {
	s.Helper()
	for _, m := range minutes {
		if got, _ := s.offer(Event{Key: "k", Partition: partition, Time: minute(m)}); got != want {
			s.Fatalf("minute %d in partition %d has the verdict %d, want %d", m, partition, got, want)
		}
	}
}

func (s *script) wantEntries(want int, unread ...bool) {
	s.Helper()
	if s.Expire(unread, 1<<30); s.Entries() != want {
		s.Fatalf("%d entries, want %d", s.Entries(), want)
	}
}

// recount finds an event's totals from every minute and amount that its key ever had.
func recount(kind Kind, all [][2]int, at int) string {
	start, end, shift := at-at%10, at-at%10+10, 0
	switch kind {
	case Sliding:
		start, end, shift = at-9, at+1, -1
	case Session:
		start, end = at, at+10
		for range all {
			for _, e := range all {
				if e[0] < end && e[0]+10 > start {
					start, end = min(start, e[0]), max(end, e[0]+10)
				}
			}
		}
	}
	count, cents := 0, 0
	for _, e := range all {
		if start <= e[0] && e[0] < end {
			count, cents = count+1, cents+e[1]
		}
	}
	return fmt.Sprintf("%s %s %d %.2f", minute(start+shift), minute(end+shift), count, float64(cents)/100)
}

func TestTotalsEqualARecountThroughExpiryAndRestores(t *testing.T) {
	for seed := range uint64(30) {
		random, kind := rand.New(rand.NewPCG(seed, 0)), Kind(seed%3)
		s, stored, counted := newScript(t, specOf(kind)), map[string][]byte{}, map[string][][2]int{}
		clocks, verdicts := []int{100, 100}, map[Verdict]int{}
		ids := map[string]bool{}
		for range 400 {
			partition, cents := random.IntN(2), random.IntN(2000)-1000
			clocks[partition] += random.IntN(4)
			at := clocks[partition] - random.IntN(2)*random.IntN(20)
			amount, _ := decimal.Parse(fmt.Sprintf("%de-2", cents))
			e := Event{Key: fmt.Sprint(random.IntN(4)), ID: fmt.Sprint(at, random.IntN(2)), Amount: amount, Time: minute(at), Partition: int32(partition)}
			verdict, totals := s.offer(e)
			if verdicts[verdict]++; verdict != Late && (verdict == Duplicate) != ids[e.Key+e.ID] {
				t.Fatalf("seed %d: %+v has the verdict %d", seed, e, verdict)
			}
			if verdict == Countable {
				ids[e.Key+e.ID], counted[e.Key] = true, append(counted[e.Key], [2]int{at, cents})
				if got, want := fmt.Sprint(totals.Start, totals.End, totals.Count, totals.Sum), recount(kind, counted[e.Key], at); got != want {
					t.Fatalf("seed %d, minute %d:\n got %s\nwant %s", seed, at, got, want)
				}
			}
			s.Expire([]bool{true, true}, random.IntN(8))
			for _, r := range s.Changes() {
				if stored[string(r.Key)] = r.Value; r.Value == nil {
					delete(stored, string(r.Key))
				}
			}
			if random.IntN(20) == 0 {
				s.State = restored(t, s.spec, stored)
			}
		}
		if verdicts[Late] == 0 || verdicts[Duplicate] == 0 || verdicts[Countable] < 200 {
			t.Fatalf("seed %d tried too little: %v", seed, verdicts)
		}
		if len(stored) != s.Entries()+1 || s.Entries() > verdicts[Countable]/2 {
			t.Fatalf("seed %d: %d records for %d entries", seed, len(stored), s.Entries())
		}
	}
}

func restored(t *testing.T, spec Spec, stored map[string][]byte) *State {
	s, err := Restore(spec, func(each func(Record) error) error {
		for key, value := range stored {
			if err := each(Record{[]byte(key), value}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestGraceEndsExactly(t *testing.T) {
	for kind, oldest := range map[Kind]int{Tumbling: 20, Sliding: 24, Session: 24} {
		s := newScript(t, specOf(kind))
		s.want(Countable, 0, 29, 30, oldest)
		s.want(Late, 0, oldest-1)
	}
}

func TestOneWildTimeMakesNothingLate(t *testing.T) {
	s := newScript(t, specOf(Sliding))
	s.want(Countable, 0, 1, 2, 1_000_000, 1_000_000, 3, 2_000_000, 4)
	s.arrived = minute(5)
	s.want(Ahead, 0, 9_000, 9_001, 9_002)
	s.want(Countable, 0, 600, 601, 602, 5) // no clock runs ahead of the arrivals
}

func TestASnapshotComesInAnyOrder(t *testing.T) {
	s := newScript(t, specOf(Sliding))
	for _, m := range []int{900, 901, 902, 5, 500} {
		if verdict, _ := s.offer(Event{Time: minute(m), Unordered: true}); verdict != Countable {
			t.Fatalf("minute %d has the verdict %d", m, verdict)
		}
		s.Expire([]bool{false}, 100)
	}
	s.want(Countable, 0, 1)
}

func TestTheSlowestPartitionKeepsWindowsOpenUntilItIsIdle(t *testing.T) {
	s := newScript(t, specOf(Sliding))
	s.want(Countable, 0, 0, 100, 101)
	s.wantEntries(3, false, false)
	s.want(Countable, 1, 1, 2)

	s.arrived = s.arrived.Add(time.Hour) // a silence of all makes none idle
	s.want(Countable, 0, 102)
	s.wantEntries(6, false, false)

	for range 6 {
		s.arrived = s.arrived.Add(time.Minute)
		s.want(Countable, 0, 102)
	}
	s.wantEntries(6, false, true) // nor is one with a backlog
	s.wantEntries(3, false, false)
	s.want(Late, 1, 3)
}

func TestAPartitionBusyWithOtherEventsKeepsNothingOpen(t *testing.T) {
	s := newScript(t, specOf(Sliding))
	for m := range 8 {
		s.arrived = s.arrived.Add(time.Minute)
		s.Pass(1, int64(m), s.arrived)
		s.want(Countable, 0, 100*m)
	}
	s.wantEntries(2, true, true)
}

func TestAFullWindowRefusesUntilTimeMakesRoom(t *testing.T) {
	spec := specOf(Tumbling)
	spec.MaxEntries = 2
	s := newScript(t, spec)
	s.want(Countable, 0, 1, 11, 12)
	s.want(Full, 0, 21, 22)
	s.wantEntries(1, false)
	s.want(Countable, 0, 23)
}

func TestOneKeyCannotTakeAllTheRoom(t *testing.T) {
	s := newScript(t, specOf(Sliding))
	for i := range MaxKeyEntries + 1 {
		if verdict, _ := s.offer(Event{Time: origin.Add(time.Duration(i) * time.Millisecond)}); (verdict == KeyFull) != (i == MaxKeyEntries) {
			t.Fatalf("event %d has the verdict %d", i, verdict)
		}
	}
	s.want(Countable, 0, 1)
}

func TestSinceLastsUntilTheWindowRunsEmpty(t *testing.T) {
	for _, kind := range []Kind{Sliding, Session} {
		s := newScript(t, specOf(kind))
		var got []int
		for _, m := range []int{3, 1, 12, 21, 30, 39, 49} {
			_, totals := s.offer(Event{Time: minute(m)})
			got = append(got, int(totals.Since.Sub(origin).Minutes()))
			s.Expire([]bool{false}, 100)
		}
		if want := []int{3, 3, 3, 3, 3, 3, 49}; !slices.Equal(got, want) {
			t.Errorf("kind %d: got %v, want %v", kind, got, want)
		}
	}
}

func TestDaysFollowTheirZone(t *testing.T) {
	for _, c := range []struct {
		zone           string
		days           int64
		at, start, end string
	}{
		{"Europe/Berlin", 1, "2026-03-29T23:59:59+02:00", "2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00"},
		{"Europe/Berlin", 1, "2026-10-25T00:00:00+02:00", "2026-10-25T00:00:00+02:00", "2026-10-26T00:00:00+01:00"},
		{"Europe/Berlin", 7, "2026-03-29T12:00:00+02:00", "2026-03-23T00:00:00+01:00", "2026-03-30T00:00:00+02:00"},
		{"America/Sao_Paulo", 1, "2018-11-04T12:00:00-02:00", "2018-11-04T01:00:00-02:00", "2018-11-05T00:00:00-02:00"},
		{"America/Havana", 1, "2022-11-06T00:30:00-05:00", "2022-11-06T00:00:00-04:00", "2022-11-07T00:00:00-05:00"},
		{"Pacific/Apia", 1, "2011-12-29T23:00:00-10:00", "2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00"},
		{"Pacific/Apia", 1, "2011-12-31T00:00:00+14:00", "2011-12-31T00:00:00+14:00", "2012-01-01T00:00:00+14:00"},
		{"UTC", 1, "1969-12-31T23:59:59Z", "1969-12-31T00:00:00Z", "1970-01-01T00:00:00Z"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		at, _ := time.Parse(time.RFC3339, c.at)
		totals := New(Spec{Size: time.Duration(c.days) * 24 * time.Hour, Zone: zone}).Add(Event{Time: at})
		if start, end := totals.Start.Format(time.RFC3339), totals.End.Format(time.RFC3339); start != c.start || end != c.end {
			t.Errorf("%+v: got %s to %s", c, start, end)
		}
	}
}

func FuzzRestoreRefusesWhatDoesNotAddUp(f *testing.F) {
	s := New(specOf(Sliding))
	s.Add(Event{Time: origin})
	records := s.Changes()
	f.Add(records[0].Key, records[0].Value)
	f.Add(records[0].Key, []byte("short"))
	f.Add(records[1].Key, records[1].Value)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		got, err := Restore(s.spec, func(each func(Record) error) error {
			if err := each(Record{key, value}); err != nil {
				return err
			}
			return each(records[1])
		})
		if err == nil && got.Entries() != 1 {
			t.Fatalf("restored %d entries of 1", got.Entries())
		}
	})
}
