package local

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

const slowRead = time.Millisecond

// slowReads is a disk on which new files cannot be mapped, and take slowRead to read.
type slowReads struct{ disk.FS }

func (d slowReads) Create(path string) (disk.File, error) {
	f, err := d.FS.Create(path)
	return slowFile{f}, err
}

type slowFile struct{ disk.File }

func (slowFile) Map(int64) (disk.Mapping, error) { return nil, errors.ErrUnsupported }

func (f slowFile) ReadAt(p []byte, position int64) (int, error) {
	time.Sleep(slowRead)
	return f.File.ReadAt(p, position)
}

func TestAReaderFarBehindGivesWayOnlyToFrequentPublishers(t *testing.T) {
	const events = 600
	for name, c := range map[string]struct {
		every, since time.Duration
		owned        bool
		fetch        broker.Fetch
		rests        bool
	}{
		"far behind":                     {every: slowRead / 2, fetch: broker.Fetch{MaxRecords: 200}, rests: true},
		"near the end":                   {every: slowRead / 2, fetch: broker.Fetch{MaxRecords: 200, Offset: events - 250}},
		"too little read to gain ground": {every: slowRead / 2, fetch: broker.Fetch{MaxRecords: 4}},
		"for the deduplication cache":    {every: slowRead / 2, fetch: broker.Fetch{MaxRecords: 200, OnlyIndexed: true}},
		"publishers have stopped":        {every: slowRead / 2, since: time.Second, fetch: broker.Fetch{MaxRecords: 200}},
		"publishers are few":             {every: 2 * slowRead, fetch: broker.Fetch{MaxRecords: 200}},
		"the writer is Weir's own":       {every: slowRead / 2, owned: true, fetch: broker.Fetch{MaxRecords: 200}},
	} {
		synctest.Test(t, func(t *testing.T) {
			tuning := defaultTuning()
			tuning.journalFileBytes, tuning.farBehindBytes = 4<<20, 100*300
			e := openTuned(t, on(slowReads{simdisk.New(1)}), tuning)
			p := createTopic(t, e, nil)
			owner, err := e.Own(t.Context(), "source")
			must(t, err)
			for n := range events {
				commit := numbered(p, n)
				if commit.Appends[0].Dedup = broker.DedupByID; c.owned {
					commit.Owner = owner
				}
				time.Sleep(c.every)
				_, err := e.Commit(t.Context(), commit)
				must(t, err)
			}
			time.Sleep(c.since)

			c.fetch.Partition, c.fetch.MaxBytes = p, 1<<20
			began := time.Now()
			_, err = e.Fetch(t.Context(), c.fetch)
			must(t, err)
			if took := time.Since(began); took > restPerRead*slowRead != c.rests {
				t.Errorf("%s: the read took %s", name, took)
			}
		})
	}
}
