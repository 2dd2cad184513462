package torture

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/clock/simclock"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
	"github.com/eventweir/weir/internal/torture/history"
)

const (
	powerCuts    = "power cuts in all"
	recoveryCuts = "power cuts during recovery"
)

// simulated is all of Weir in this process, on a simulated disk and clock.
type simulated struct {
	*run
	disk     *simdisk.Disk
	clock    simclock.Clock
	redis    *testredis.Server // if there is one, it holds the ids in about half of the lives
	cacheDir string            // the enricher's cache needs real files
	plant    func(broker.Engine) broker.Engine
	log      testweir.Output
	life     atomic.Pointer[stack]
}

func startSimulated(r *run, redis *testredis.Server, plant func(broker.Engine) broker.Engine) *simulated {
	s := &simulated{run: r, disk: simdisk.New(*seed), redis: redis, cacheDir: r.t.TempDir(), plant: plant}
	expect.NoError(r.t, s.boot())
	r.t.Cleanup(func() { s.life.Load().close() })
	return s
}

func (s *simulated) boot() error {
	var redisURL string
	if s.redis != nil && s.random.IntN(2) == 0 {
		redisURL = s.redis.URL()
	}
	fmt.Fprintf(&s.log, "--- start at tick %d, Redis %q\n", s.tick(), redisURL)
	life := &stack{disk: s.disk}
	if err := life.open(s, redisURL); err != nil {
		return fmt.Errorf("start: %w", err)
	}
	s.life.Store(life)
	return nil
}

func (s *simulated) address() string {
	if life := s.life.Load(); !life.disk.Off() {
		return life.address
	}
	return ""
}

func (s *simulated) kafkaAddress() string {
	if life := s.life.Load(); !life.disk.Off() {
		return life.kafkaAddress
	}
	return ""
}

// crash cuts the power, and sometimes again during recovery.
func (s *simulated) crash() error {
	s.disk = s.disk.Reboot()
	s.add(powerCuts, 1)
	s.life.Load().close()
	for s.random.IntN(3) == 0 {
		s.disk.FailAt(s.random.IntN(20), simdisk.ErrOff)
		store, err := local.Open(s.storeOptions())
		if s.disk.Off() {
			s.add(recoveryCuts, 1)
		} else if err != nil {
			return fmt.Errorf("start: %w", err)
		}
		s.disk = s.disk.Reboot()
		if s.add(powerCuts, 1); err == nil {
			_ = store.Close() // its disk is dead
		}
	}
	return s.boot()
}

// kill ends the process, but leaves the machine and its unsynced pages.
func (s *simulated) kill() error {
	s.disk = s.disk.Restart()
	s.life.Load().close()
	return s.boot()
}

func (s *simulated) faults() []fault {
	return []fault{
		{"power cut in a commit", func() error { return s.cutPower(simdisk.OpWrite, simdisk.OpSync) }},
		{"power cut as files come and go", func() error {
			return s.cutPower(simdisk.OpCreate, simdisk.OpRename, simdisk.OpRemove, simdisk.OpSyncDir)
		}},
		{"kill -9", s.kill},
		{"failed write", func() error { return s.failOnce(simdisk.OpWrite) }},
		{"failed sync", func() error { return s.failOnce(simdisk.OpSync, simdisk.OpSyncDir) }},
		{"full disk", s.fillDisk},
		{"clock set forward", func() error { return s.jump(1) }},
		{"clock set back", func() error { return s.jump(-1) }},
		{"dropped connections", s.dropConnections},
	}
}

// failSoon makes one of the next calls of these kinds end in err, and waits for that.
func (s *simulated) failSoon(err error, ops ...simdisk.Op) error {
	var struck atomic.Bool
	n := s.random.IntN(20)
	s.disk.Inject(func(op simdisk.Op, _ string) error {
		if !slices.Contains(ops, op) {
			return nil
		}
		if n--; n != -1 {
			return nil
		}
		struck.Store(true)
		return err
	})
	return s.await("the disk to be used", struck.Load)
}

func (s *simulated) cutPower(at ...simdisk.Op) error {
	if err := s.failSoon(simdisk.ErrOff, at...); err != nil {
		return err
	}
	return s.crash()
}

// failOnce restarts Weir only if it reports that it needs that.
func (s *simulated) failOnce(ops ...simdisk.Op) error {
	if err := s.failSoon(syscall.EIO, ops...); err != nil {
		return err
	}
	store, progress := s.life.Load().store, s.progress()
	if err := s.await("progress or a failure", func() bool { return store.Health() != nil || progress() }); err != nil || store.Health() == nil {
		return err
	}
	s.sleepUpTo(200 * time.Millisecond) // reads go on
	if s.random.IntN(2) == 0 {
		return s.kill()
	}
	return s.crash()
}

// fillDisk first takes the reserve, and then, unannounced, all room for files to grow.
// Weir must resume by itself.
func (s *simulated) fillDisk() error {
	s.disk.SetFree(0)
	err := s.await("refusals below the reserve", s.grown(replies("disk_full"), 20))
	s.disk.SetFree(1 << 40)
	if err != nil {
		return err
	}
	var failures atomic.Int64
	defer s.disk.Inject(nil)
	s.disk.Inject(func(op simdisk.Op, path string) error {
		if inPlace := strings.HasSuffix(path, ".journal"); inPlace || op != simdisk.OpWrite && op != simdisk.OpCreate {
			return nil
		}
		failures.Add(1)
		return syscall.ENOSPC
	})
	return s.await("writes to find no room", func() bool { return failures.Load() >= 30 })
}

func (s *simulated) jump(direction int64) error {
	jump := history.Jump{Began: s.tick(), By: time.Duration(direction) * []time.Duration{time.Second, 2 * time.Minute, 3 * time.Hour}[s.random.IntN(3)]}
	s.clock.Jump(jump.By)
	jump.Ended = s.tick()
	s.record(func(h *history.History) { h.Retention.Jumps = append(h.Retention.Jumps, jump) })
	return nil
}
