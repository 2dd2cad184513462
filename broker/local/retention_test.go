package local

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

func bytesOnDisk(t *testing.T, d *simdisk.Disk, p broker.Partition) (total int64) {
	t.Helper()
	entries, _ := d.List("/var/weir/topics/" + p.Topic.String()) // none, once it is gone
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, ".log") {
			total += entry.Size
		}
	}
	return total
}

func TestRetentionByTimeRunsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := simdisk.New(1)
		tuning := smallTuning()
		tuning.maintainEvery = time.Second
		e := openTuned(t, on(d), tuning)
		p := createTopic(t, e, func(c *broker.TopicConfig) { c.Retention = time.Minute })
		publishNumbered(t, e, p, 0, 3)
		time.Sleep(40 * time.Second)
		publishNumbered(t, e, p, 3, 5)
		time.Sleep(19 * time.Second)
		wantNumbered(t, e, p, 0, 5)
		time.Sleep(3 * time.Second)
		wantNumbered(t, e, p, 3, 5)
		time.Sleep(time.Minute)
		wantNumbered(t, e, p, 5, 5)
		if left := bytesOnDisk(t, d, p); left != 0 {
			t.Fatalf("%d bytes are still on disk", left)
		}
	})
}

func TestRetentionBySizeKeepsTheNewestAndDeletionFreesAll(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, func(c *broker.TopicConfig) { c.SegmentBytes, c.RetentionBytes = 2000, 5000 })
	publishNumbered(t, e, p, 0, 100)
	e.applyRetention(time.Now())

	bounds, _ := e.Bounds(t.Context(), p.Topic)
	if kept := bytesOnDisk(t, d, p); kept != bounds[0].Bytes || kept < 5000 || kept >= 7000 {
		t.Fatalf("%d bytes on disk, bounds %+v", kept, bounds[0])
	}
	wantNumbered(t, e, p, int(bounds[0].Start), 100)
	if err := e.DeleteTopic(t.Context(), p.Topic); err != nil || bytesOnDisk(t, d, p) != 0 {
		t.Fatalf("after deletion: %v, %d bytes", err, bytesOnDisk(t, d, p))
	}
}

// On the real disk, where unmapping under a reader would be a fault.
func TestReadersRaceRetentionAndEvictionSafely(t *testing.T) {
	e := openSmall(t, Options{Dir: t.TempDir()})
	p := createTopic(t, e, func(c *broker.TopicConfig) { c.SegmentBytes, c.RetentionBytes = 1024, 4000 })
	done := make(chan struct{})
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for {
				fetched, err := e.Fetch(t.Context(), broker.Fetch{Partition: p, MaxRecords: 100, MaxBytes: 1 << 20})
				for i, r := range fetched.Records {
					if r.Offset != fetched.Bounds.Start+int64(i) {
						t.Errorf("record %d has offset %d within %+v", i, r.Offset, fetched.Bounds)
					}
				}
				select {
				case <-done:
					return
				case <-time.After(100 * time.Microsecond):
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for n := 0; n < 300; n += 10 {
		publishNumbered(t, e, p, n, n+10)
		e.applyRetention(time.Now())
	}
	close(done)
	readers.Wait()
}

// Time is simulated, or a slow checkpoint would have the publisher refused.
func TestJournalIsRecycledRatherThanGrown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := simdisk.New(1)
		tuning := smallTuning()
		tuning.checkpointBytes, tuning.maxBacklogBytes = 64<<10, 128<<10
		e := openTuned(t, on(d), tuning)
		p := createTopic(t, e, nil)
		publishNumbered(t, e, p, 0, 1000) // 125 files' worth
		if files, _ := d.List("/var/weir/journal"); len(files) > 20 {
			t.Fatalf("the journal has %d files", len(files))
		}
		wantNumbered(t, openSmall(t, on(d.Reboot())), p, 0, 1000)
	})
}
