package stress

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/eventweir/weir/internal/expect"
)

// separateCores gives the server one core and this process the others, until the
// test ends. Otherwise the server would be charged for the generator's work.
func separateCores(t *testing.T, server int) {
	var all, first unix.CPUSet
	expect.NoError(t, unix.SchedGetaffinity(0, &all))
	if all.Count() < 2 {
		t.Fatal("the server and the generator need a core each")
	}
	core := 0
	for !all.IsSet(core) {
		core++
	}
	others := all
	others.Clear(core)
	first.Set(core)
	confine(t, server, first)
	confine(t, os.Getpid(), others)
	before := runtime.GOMAXPROCS(others.Count())
	t.Cleanup(func() {
		confine(t, os.Getpid(), all)
		runtime.GOMAXPROCS(before)
	})
}

// confine sets the cores of each of a process's threads. New ones inherit them.
func confine(t *testing.T, pid int, cores unix.CPUSet) {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	expect.NoError(t, err)
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		expect.NoError(t, err)
		expect.NoError(t, unix.SchedSetaffinity(id, &cores))
	}
}
