package local

import (
	"bytes"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// repairAndRead returns the report, and the ids that a reader of committed events then gets.
func repairAndRead(t *testing.T, d disk.FS, p broker.Partition) (*Report, string) {
	t.Helper()
	report, err := Repair(t.Context(), on(d))
	must(t, err)
	records, bounds, err := readAll(openSmall(t, on(d)), broker.Fetch{Partition: p, Isolation: broker.ReadCommitted})
	if must(t, err); bounds.Stable != bounds.End {
		t.Fatalf("a transaction is still open: %+v", bounds)
	}
	var ids []string
	for _, r := range records {
		ids = append(ids, r.ID)
	}
	return report, strings.Join(ids, " ")
}

func TestEveryFlippedBitInTheLastJournalEntryIsPutRight(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	publishNumbered(t, e, p, 0, 1)
	sound := readFiles(t, d.Restart(), "/var/weir")
	for position := range int64(400) {
		d := sound.disk()
		flipBit(t, d, firstJournal, 4096+position)
		if _, err := open(on(d), smallTuning()); err == nil || !strings.Contains(err.Error(), "damaged at position 4096") {
			t.Fatalf("byte %d: a start gives %v", position, err)
		}
		if position%50 == 0 {
			if report, ids := repairAndRead(t, d, p); ids != "0" || report.Has(Loss) {
				t.Fatalf("byte %d: read %q after %+v", position, ids, report)
			}
		}
	}
}

func TestNoLostJournalEntryExposesAnAbortedTransaction(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	txn, err := e.Begin(t.Context(), broker.TxnSpec{})
	must(t, err)
	for _, n := range []int{7, 8} {
		c := numbered(p, n)
		c.Txn = txn.ID
		_, err = e.Commit(t.Context(), c)
		must(t, err)
	}
	must(t, e.Abort(t.Context(), txn.ID))
	publishNumbered(t, e, p, 9, 10)
	sound := readFiles(t, d.Restart(), "/var/weir")
	for lost := range 1 << 5 { // any of: the topic, the beginning, the events and the abort
		damaged := slices.Clone(sound[firstJournal])
		for entry := range 5 {
			if lost>>entry&1 == 1 {
				clear(damaged[entry*4096:][:4096])
			}
		}
		d := sound.disk()
		must(t, disk.WriteSynced(d, firstJournal, damaged))
		if report, ids := repairAndRead(t, d, p); ids != "9" || report.Has(Loss) != (lost > 0) {
			t.Fatalf("without the entries %05b: read %q after %+v", lost, ids, report)
		}
	}
}

func TestRepairDoesNotTakeAnEventsValueForAFrame(t *testing.T) {
	var b batch.Builder
	b.Add(batch.Kind{}, &batch.Record{ID: "forged"})
	forged := batch.Frame(b.Flush())
	forged.Place(1, 1)

	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	c := numbered(p, 0)
	c.Appends[0].Event.Value = forged
	_, err := e.Commit(t.Context(), c)
	must(t, err)
	publishNumbered(t, e, p, 1, 3)
	must(t, e.Close())
	flipBit(t, d, segmentPath(p), 20)
	if _, ids := repairAndRead(t, d, p); ids != "1 2" {
		t.Fatalf("read %q", ids)
	}
}

// badSector is a disk that cannot read the second block of one file.
type badSector struct {
	disk.FS
	path string
}

type badFile struct{ disk.File }

func (b badSector) Open(path string) (disk.File, error) {
	f, err := b.FS.Open(path)
	if err == nil && path == b.path {
		f = badFile{f}
	}
	return f, err
}

func (f badFile) ReadAt(p []byte, position int64) (int, error) {
	if position < 8192 && position+int64(len(p)) > 4096 {
		return 0, syscall.EIO
	}
	return f.File.ReadAt(p, position)
}

func TestRepairReadsAroundABadSector(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	publishNumbered(t, e, p, 0, 25)
	must(t, e.Close())
	report, ids := repairAndRead(t, badSector{d, segmentPath(p)}, p)
	if ids != "0 1 2 3 4 5 6 7 8 9 21 22 23 24" || !slices.Equal(report.Findings[0].Lost, []OffsetRange{{"t", 0, 10, 20}}) {
		t.Fatalf("read %q after %+v", ids, report)
	}
}

func TestBadSectorUnderTheLastJournalEntryIsALoss(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	publishNumbered(t, e, p, 0, 1)
	report, ids := repairAndRead(t, badSector{d.Restart(), firstJournal}, p)
	if ids != "" || !report.Has(Loss) || !slices.Equal(report.Findings[0].Lost, []OffsetRange{{"t", 0, 0, 0}}) {
		t.Fatalf("read %q after %+v", ids, report)
	}
}

func TestLostOffsetsAreRememberedUntilTheyWouldHaveExpired(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	publishNumbered(t, e, p, 0, 25)
	must(t, e.Close())
	_, err := Repair(t.Context(), on(badSector{d, segmentPath(p)}))
	must(t, err)

	var archive bytes.Buffer
	must(t, BackupDirectory(t.Context(), on(d), &archive))
	d = simdisk.New(2)
	_, err = newEngine(on(d), smallTuning()).restore(t.Context(), &archive)
	must(t, err)
	e = openSmall(t, on(d))
	wantLost := func(within broker.Range, want ...broker.Range) {
		t.Helper()
		if got, err := e.Lost(t.Context(), p, within); err != nil || !slices.Equal(got, want) {
			t.Fatalf("within %v: got %v, %v, want %v", within, got, err, want)
		}
	}
	wantLost(broker.Range{To: 25}, broker.Range{From: 10, To: 21})
	wantLost(broker.Range{From: 12, To: 15}, broker.Range{From: 12, To: 15})
	wantLost(broker.Range{To: 10})
	must(t, e.Truncate(t.Context(), p.Topic, time.Now().Add(time.Hour)))
	wantLost(broker.Range{To: 25})
}

func TestRepairTouchesNothingWithoutACheckpoint(t *testing.T) {
	d := simdisk.New(1)
	must(t, openSmall(t, on(d)).Close())
	for _, name := range checkpointNames {
		must(t, disk.WriteSynced(d, "/var/weir/"+name, bytes.Repeat([]byte{0}, 100)))
	}
	d.Inject(func(simdisk.Op, string) error { return simdisk.ErrOff })
	if report, err := Repair(t.Context(), on(d)); err != nil || !report.Has(Fatal) {
		t.Fatalf("got %+v, %v", report, err)
	}
}
