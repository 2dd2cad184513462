package window

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/eventweir/weir/alerts/internal/decimal"
)

// Record is a part of a State. A later one with its key replaces it, and a nil Value removes it.
//
// An entry's key is its name and start. Its value is its end, since and count,
// and then its sum as text. Numbers are 8 bytes, big-endian.
type Record struct{ Key, Value []byte }

const (
	summaryKey      = "summary"
	entryKeyBytes   = len(name{}) + 8
	entryFixedBytes = 3 * 8
)

// summary is the last record of each set of changes.
type summary struct {
	progress
	Entries int `json:"entries"`
}

// Changes returns what has changed since it was last called.
func (s *State) Changes() []Record {
	if len(s.store.changed) == 0 && !s.progress.changed {
		return nil
	}
	records := make([]Record, 0, len(s.store.changed)+1)
	for at := range s.store.changed {
		r := Record{Key: appendNumbers(at.name[:], at.start)}
		held := s.store.of(at.name)
		if i, found := find(held, at.start); found {
			e := held[i]
			r.Value = append(appendNumbers(nil, e.end, e.since, e.count), e.sum.String()...)
		}
		records = append(records, r)
	}
	clear(s.store.changed)
	s.progress.changed = false
	text, _ := json.Marshal(summary{s.progress, s.store.entries}) // it has nothing that can fail
	return append(records, Record{[]byte(summaryKey), text})
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.BigEndian.AppendUint64(dst, uint64(n))
	}
	return dst
}

func number(encoded []byte) int64 { return int64(binary.BigEndian.Uint64(encoded)) }

// Restore builds a State from all its records, which read passes on in order.
// Those that were replaced or removed may be missing.
func Restore(spec Spec, read func(each func(Record) error) error) (*State, error) {
	s := New(spec)
	last := summary{progress: s.progress}
	err := read(func(r Record) error {
		if string(r.Key) == summaryKey {
			return json.Unmarshal(r.Value, &last)
		}
		defer clear(s.store.changed)
		return s.store.restore(r)
	})
	if err != nil {
		return nil, err
	}
	if s.progress = last.progress; s.store.entries != last.Entries {
		return nil, fmt.Errorf("%d entries were stored, and %d were found", last.Entries, s.store.entries)
	}
	if spec.Kind == Sliding {
		for _, held := range s.store.series {
			accumulate(held.entries, 0)
		}
	}
	return s, nil
}

func (s *store) restore(r Record) error {
	if len(r.Key) != entryKeyBytes || r.Value != nil && len(r.Value) < entryFixedBytes {
		return errors.New("a record is no entry")
	}
	n, start := name(r.Key), number(r.Key[len(name{}):])
	from, found := find(s.of(n), start)
	to := from
	if found {
		to++
	}
	if r.Value == nil {
		if found {
			s.replace(n, from, to)
		}
		return nil
	}
	sum, err := decimal.Parse(string(r.Value[entryFixedBytes:]))
	if err == nil {
		s.replace(n, from, to, entry{start: start, end: number(r.Value), since: number(r.Value[8:]), tally: tally{number(r.Value[16:]), sum}})
	}
	return err
}
