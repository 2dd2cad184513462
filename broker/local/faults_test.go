package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

func TestFailedSyncIsFinalAndReadsGoOn(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	publishNumbered(t, e, p, 0, 3)

	d.FailSyncs()
	_, err := e.Commit(t.Context(), numbered(p, 3))
	wantCode(t, err, broker.CodeOutcomeUnknown)
	d.Inject(nil)
	_, err = e.Commit(t.Context(), numbered(p, 4))
	wantCode(t, err, broker.CodeUnavailable)
	wantCode(t, e.Health(), broker.CodeUnavailable)
	wantNumbered(t, e, p, 0, 3)
}

func TestLowSpaceRefusesOnlyEventsAndOnlyForAWhile(t *testing.T) {
	d := simdisk.New(1)
	opts := on(d)
	opts.MinFreeBytes = 1000
	e := openSmall(t, opts)
	p := createTopic(t, e, nil)
	publishNumbered(t, e, p, 0, 2)

	d.SetFree(999)
	for _, acks := range []broker.Acks{broker.AcksAll, broker.AcksQueued} {
		commit := numbered(p, 2)
		commit.Acks = acks
		_, err := e.Commit(t.Context(), commit)
		wantCode(t, err, broker.CodeDiskFull)
	}
	_, err := e.Commit(t.Context(), broker.Commit{Offsets: []broker.GroupOffset{{Group: "g", Partition: p, Offset: 1}}})
	if err := errors.Join(err, e.Truncate(t.Context(), p.Topic, time.Now().Add(time.Hour)), e.Health()); err != nil {
		t.Fatal(err)
	}
	d.SetFree(1000)
	publishNumbered(t, e, p, 2, 4)
	wantNumbered(t, e, p, 2, 4)
}

func TestFullDiskRefusesCleanlyAndRecoversByItself(t *testing.T) {
	for _, suffix := range []string{".log", ".journal"} {
		d := simdisk.New(1)
		e := openSmall(t, on(d))
		p := createTopic(t, e, nil)
		publishNumbered(t, e, p, 0, 2)
		d.Inject(func(op simdisk.Op, path string) error {
			if op == simdisk.OpWrite && strings.HasSuffix(path, suffix) {
				return syscall.ENOSPC
			}
			return nil
		})
		_, err := e.Commit(t.Context(), numbered(p, 99))
		wantCode(t, err, broker.CodeDiskFull)
		d.Inject(nil)
		publishNumbered(t, e, p, 2, 4)
		wantNumbered(t, openSmall(t, on(d.Reboot())), p, 0, 4)
	}
}

func TestReadersDoNotSeeWhatIsNotYetSynced(t *testing.T) {
	d := &syncGate{Disk: simdisk.New(1)}
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)

	d.gate.Lock()
	commit := numbered(p, 0)
	commit.Acks = broker.AcksWritten
	if _, err := e.Commit(t.Context(), commit); err != nil {
		t.Fatal(err)
	}
	wantNumbered(t, e, p, 0, 0)
	d.gate.Unlock()
	publishNumbered(t, e, p, 1, 2)
	wantNumbered(t, e, p, 0, 2)
}

func TestFullQueueShedsPublishesButNotAcknowledgements(t *testing.T) {
	d := &syncGate{Disk: simdisk.New(1)}
	small := smallTuning()
	small.maxQueuedBytes = 2000
	e := openTuned(t, on(d), small)
	p := createTopic(t, e, nil)

	d.gate.Lock()
	var err error
	accepted := 0
	for ; err == nil && accepted < 100; accepted++ {
		commit := numbered(p, accepted)
		commit.Acks = broker.AcksQueued
		_, err = e.Commit(t.Context(), commit)
	}
	_, ackErr := e.Commit(t.Context(), broker.Commit{Offsets: []broker.GroupOffset{{Group: "g", Partition: p}}, Acks: broker.AcksQueued})
	d.gate.Unlock()
	wantCode(t, err, broker.CodeOverloaded)
	if err := errors.Join(ackErr, e.checkpoint()); err != nil {
		t.Fatal(err)
	}
	wantNumbered(t, e, p, 0, accepted-1)
}

// syncGate is a disk on which the journal's syncs wait while it is locked.
type syncGate struct {
	*simdisk.Disk
	gate sync.Mutex
}

type gatedFile struct {
	disk.File
	gate *sync.Mutex
}

func (g *syncGate) OpenDirect(path string) (disk.File, error) {
	f, err := g.Open(path)
	return gatedFile{f, &g.gate}, err
}

func (f gatedFile) SyncData() error {
	f.gate.Lock()
	defer f.gate.Unlock()
	return f.File.SyncData()
}

func flipBit(t *testing.T, fs disk.FS, path string, position int64) {
	t.Helper()
	f, err := fs.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	b := make([]byte, 1)
	_, readErr := f.ReadAt(b, position)
	b[0] ^= 4
	_, writeErr := f.WriteAt(b, position)
	if err := errors.Join(readErr, writeErr, f.SyncData(), f.Close()); err != nil {
		t.Fatal(err)
	}
}

func segmentPath(p broker.Partition) string {
	return fmt.Sprintf("/var/weir/topics/%s/0-%020d-0.log", p.Topic, 0)
}

const firstJournal = "/var/weir/journal/00000000000000000001.journal"

func TestDamageIsReportedWithFileAndPosition(t *testing.T) {
	for name, c := range map[string]struct {
		clean  bool
		damage func(*testing.T, *simdisk.Disk, broker.Partition)
		want   string
	}{
		"journal payload": {false, func(t *testing.T, d *simdisk.Disk, _ broker.Partition) { flipBit(t, d, firstJournal, 8192+100) },
			firstJournal + " is damaged at position 8192"},
		"journal header": {false, func(t *testing.T, d *simdisk.Disk, _ broker.Partition) { flipBit(t, d, firstJournal, 8192+20) },
			firstJournal + " is damaged at position 8192"},
		"last entry of an earlier journal file": {false, func(t *testing.T, d *simdisk.Disk, _ broker.Partition) { flipBit(t, d, firstJournal, 28672+100) },
			firstJournal + " is damaged at position 28672"},
		"missing journal": {false, func(_ *testing.T, d *simdisk.Disk, _ broker.Partition) { _ = d.Remove(firstJournal) },
			firstJournal + " is damaged at position 0: the file is missing"},
		"both checkpoints": {true, func(t *testing.T, d *simdisk.Disk, _ broker.Partition) {
			flipBit(t, d, "/var/weir/checkpoint", 40)
			flipBit(t, d, "/var/weir/checkpoint.copy", 50)
		},
			"/var/weir/checkpoint is damaged"},
		"missing checkpoints": {true, func(_ *testing.T, d *simdisk.Disk, _ broker.Partition) {
			_, _ = d.Remove("/var/weir/checkpoint"), d.Remove("/var/weir/checkpoint.copy")
		},
			"/var/weir/checkpoint is damaged at position 0: the file is missing"},
		"missing segment": {true, func(_ *testing.T, d *simdisk.Disk, p broker.Partition) { _ = d.Remove(segmentPath(p)) },
			"-0.log is damaged at position 0: the file is missing or cut short"},
		"newer format": {true, func(_ *testing.T, d *simdisk.Disk, _ broker.Partition) {
			_ = disk.ReplaceFile(d, "/var/weir/format", []byte("weir 2\n"))
		}, `/var/weir/format reads "weir 2"`},
	} {
		t.Run(name, func(t *testing.T) {
			d := simdisk.New(1)
			e := openSmall(t, on(d))
			p := createTopic(t, e, nil)
			publishNumbered(t, e, p, 0, 10)
			if c.clean {
				_ = e.Close()
			}
			d = d.Restart()
			c.damage(t, d, p)
			if _, err := open(on(d), smallTuning()); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}

func TestDamagedRecordIsNeverServedAndHidesNoOthers(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	publishNumbered(t, e, p, 0, 5)
	bounds, _ := e.Bounds(t.Context(), p.Topic)
	third := 2 * bounds[0].Bytes / 5
	flipBit(t, d, segmentPath(p), third+200)

	before, _, err := readAll(e, broker.Fetch{Partition: p})
	wantCode(t, err, broker.CodeDataDamaged)
	if want := fmt.Sprintf("%s is damaged at position %d", segmentPath(p), third); len(before) != 2 || !strings.Contains(err.Error(), want) {
		t.Fatalf("read %d records and %q, want 2 and %q", len(before), err, want)
	}
	if after, _, err := readAll(e, broker.Fetch{Partition: p, Offset: 3}); err != nil || len(after) != 2 {
		t.Fatalf("after the damage: %d records, %v", len(after), err)
	}
}

func TestDataDirectoryIsLockedAndMustBeWeirsOwn(t *testing.T) {
	dir := t.TempDir()
	e := openSmall(t, Options{Dir: dir})
	if _, err := Open(Options{Dir: dir}); !errors.Is(err, disk.ErrLocked) {
		t.Fatalf("second open: %v", err)
	}
	if err := e.Close(); err != nil {
		t.Fatal(err)
	}
	openSmall(t, Options{Dir: dir})

	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, "thesis.txt"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Open(Options{Dir: home})
	if left, _ := os.ReadDir(home); err == nil || !strings.Contains(err.Error(), "thesis.txt") || len(left) != 1 {
		t.Fatalf("got %v, and the directory now holds %v", err, left)
	}
}
