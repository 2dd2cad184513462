package local

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// stalledBackup is a backup whose reader has taken one byte, and then stopped.
type stalledBackup struct {
	io.Reader
	done chan error
}

func stall(t *testing.T, e *Engine) stalledBackup {
	from, to := io.Pipe()
	t.Cleanup(func() { _ = from.Close() })
	done := make(chan error, 1)
	go func() {
		err := e.Backup(t.Context(), to)
		_ = to.CloseWithError(err)
		done <- err
	}()
	first := make([]byte, 1)
	_, err := io.ReadFull(from, first)
	must(t, err)
	return stalledBackup{io.MultiReader(bytes.NewReader(first), from), done}
}

// addBulk makes a topic that is copied first, and does not fit a backup's buffer.
func addBulk(t *testing.T, e *Engine) broker.Partition {
	config := broker.DefaultTopicConfig()
	config.Partitions = 1
	topic, err := e.CreateTopic(t.Context(), "bulk", config)
	must(t, err)
	c := numbered(broker.Partition{Topic: topic.ID}, 0)
	c.Appends[0].Event.Value = make([]byte, 2*backupChunkBytes)
	_, err = e.Commit(t.Context(), c)
	must(t, err)
	return c.Appends[0].Partition
}

func TestBackupHoldsOneMomentWhateverIsRemovedMeanwhile(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	s := newStock(t, e, rand.New(rand.NewPCG(1, 1)))
	addBulk(t, e)
	want, err := readContents(e)
	must(t, err)
	txn, err := e.Begin(t.Context(), broker.TxnSpec{})
	must(t, err)
	s.send(broker.Commit{Txn: txn.ID})

	backup, second := stall(t, e), stall(t, e)
	wantCode(t, e.Backup(t.Context(), io.Discard), broker.CodeLimitReached)
	s.send(broker.Commit{Txn: txn.ID, End: true})
	s.work(9)
	e.applyRetention(time.Now())
	must(t, e.compact(t.Context(), time.Now().Add(time.Minute)))
	for _, topic := range e.catalog.topics() {
		must(t, e.DeleteTopic(t.Context(), topic.ID))
	}

	for _, backup := range []stalledBackup{backup, second} {
		if e.store.HeldBytes() == 0 {
			t.Fatal("nothing is held")
		}
		target := simdisk.New(2)
		_, err = newEngine(on(target), smallTuning()).restore(t.Context(), backup)
		must(t, errors.Join(err, <-backup.done))
		got, _, err := serve(target.Reboot())
		must(t, err)
		must(t, got.compare(want, &Report{}))
		if got.epoch == want.epoch {
			t.Error("the epoch is the original's")
		}
	}
	if left, _ := d.List("/var/weir/topics"); len(left) > 0 {
		t.Errorf("the backups have left %v", left)
	}
}

func TestStalledBackupLetsGoOfTheDisk(t *testing.T) {
	for want, within := range map[broker.Code]time.Duration{
		broker.CodeUnavailable: smallTuning().backupPatience + 2*time.Second,
		broker.CodeDiskFull:    2 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			d := simdisk.New(1)
			opts := on(d)
			opts.MinFreeBytes = 1000
			e := openSmall(t, opts)
			p, other := addBulk(t, e), createTopic(t, e, nil)
			backup := stall(t, e)
			must(t, e.DeleteTopic(t.Context(), p.Topic))
			if bytesOnDisk(t, d, p) == 0 {
				t.Fatal("the backup does not hold the deleted topic")
			}
			if want == broker.CodeDiskFull {
				d.SetFree(0)
				_, err := e.Commit(t.Context(), numbered(other, 0))
				wantCode(t, err, broker.CodeDiskFull)
			}
			time.Sleep(within)
			if _, err := d.List(e.topicDir(p.Topic)); err == nil {
				t.Fatalf("after %s the deleted topic is still on disk", within)
			}
			_, err := CheckArchive(t.Context(), backup)
			wantCode(t, err, want)
		})
	}
}

func TestBackupReportsDamageInsteadOfKeepingIt(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	publishNumbered(t, e, p, 0, 3)
	flipBit(t, d, segmentPath(p), 200)
	err := e.Backup(t.Context(), io.Discard)
	if wantCode(t, err, broker.CodeDataDamaged); !strings.Contains(err.Error(), segmentPath(p)+" is damaged at position 0") {
		t.Fatal(err)
	}
}

func TestBackupStillWorksAfterAFailedSync(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, nil)
	publishNumbered(t, e, p, 0, 3)
	d.FailSyncs()
	_, err := e.Commit(t.Context(), numbered(p, 3))
	wantCode(t, err, broker.CodeOutcomeUnknown)

	var archive bytes.Buffer
	must(t, e.Backup(t.Context(), &archive))
	target := simdisk.New(2)
	must(t, restoreSmall(t, target, archive.Bytes()))
	wantNumbered(t, openSmall(t, on(target)), p, 0, 3)
}
