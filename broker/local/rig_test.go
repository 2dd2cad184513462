package local

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"

	"github.com/eventweir/weir/internal/disk/simdisk"
)

var (
	seeds     = flag.Uint64("seeds", 50, "seeds for each test of power cuts; each seed has several")
	firstSeed = flag.Uint64("seed", 0, "the first of those seeds")
	minCuts   = flag.Int("cuts", 0, "take further seeds until each such test has checked this many power cuts")
)

// story is a workload that remembers what it was promised.
type story interface {
	// setUp runs once, with no faults.
	setUp() error
	// step does one random thing. Any call it makes may fail.
	step()
	// check compares the engine's contents with every promise so far.
	check() error
}

// rig puts one seed's story through several lives of an engine: work, a fault,
// recovery (itself cut short a few times), and a check.
type rig struct {
	random *rand.Rand
	disk   *simdisk.Disk
	skip   func(simdisk.Op, string) bool // the calls that the disk only pretends to make
	engine *Engine
	// A power cut counts once the story has been checked after it.
	cuts, checkedCuts int

	mu        sync.Mutex
	phase     string
	cutDuring map[string]int
}

func newRig(seed uint64) *rig {
	return &rig{random: rand.New(rand.NewPCG(seed, 1)), disk: simdisk.New(seed), cutDuring: map[string]int{}}
}

// survive runs a story for every seed, and makes sure that faults fell in each phase.
func survive(t *testing.T, newStory func(*rig) story, phases ...string) {
	t.Helper()
	t.Parallel()
	cutDuring := map[string]int{}
	var tried uint64
	var cuts int
	for ; tried < *seeds || cuts < *minCuts; tried++ {
		seed := *firstSeed + tried
		r := newRig(seed)
		r.cutDuring = cutDuring
		if err := r.run(newStory(r)); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		cuts += r.checkedCuts
	}
	t.Logf("%d power cuts checked in %d seeds from %d; faults in the midst of work: %v", cuts, tried, *firstSeed, cutDuring)
	for _, phase := range phases {
		if cutDuring[phase] == 0 {
			t.Errorf("no fault fell in a %s", phase)
		}
	}
}

func (r *rig) run(s story) error {
	for life := range 6 {
		err := r.boot()
		if err == nil && life == 0 {
			err = s.setUp()
		}
		if err == nil {
			err, r.checkedCuts = s.check(), r.cuts
		}
		if life == 0 {
			r.cuts, r.checkedCuts = 0, 0 // nothing had been promised yet
		}
		r.arm(r.random.IntN(150))
		for step := 0; err == nil && step < 40 && !r.disk.Off(); step++ {
			s.step()
		}
		if r.crash(); err != nil {
			return fmt.Errorf("life %d: %w", life, err)
		}
	}
	return nil
}

// arm makes the n-th call from now fail: mostly by a power cut, sometimes by an
// error that the engine must live through.
func (r *rig) arm(n int) {
	fault := []error{simdisk.ErrOff, simdisk.ErrOff, simdisk.ErrOff, syscall.ENOSPC, syscall.EIO}[r.random.IntN(5)]
	r.disk.Inject(func(op simdisk.Op, path string) error {
		if r.skip != nil && r.skip(op, path) {
			return simdisk.ErrSkip
		}
		if n--; n != -1 {
			return nil
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.phase == "commit" && op == simdisk.OpCreate {
			r.cutDuring["roll"]++
		} else {
			r.cutDuring[r.phase]++
		}
		return fault
	})
}

func (r *rig) enter(phase string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.phase = phase
}

// crash is a power cut or, now and then, only kill -9.
func (r *rig) crash() {
	if r.random.IntN(3) == 0 {
		r.disk = r.disk.Restart()
	} else {
		r.disk = r.disk.Reboot()
		r.cuts++
	}
	if r.engine != nil {
		_ = r.engine.Close() // its disk is dead
	}
}

func (r *rig) boot() (err error) {
	r.enter("recovery")
	for range r.random.IntN(3) {
		r.arm(r.random.IntN(25))
		r.engine, _ = open(on(r.disk), smallTuning())
		r.crash()
	}
	r.arm(-1)
	r.engine, err = open(on(r.disk), smallTuning())
	return err
}
