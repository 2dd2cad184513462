package stress

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// gauge is something that a server may leak.
type gauge struct {
	name string
	// slack is how far its floor may rise without a leak.
	slack int64
}

// The places of gauges in a sample.
const (
	goroutines = iota
	descriptors
	maps
	heapObjects
	heapBytes
	files
	diskBytes
)

var gauges = [...]gauge{
	goroutines:  {"goroutines", 10},
	descriptors: {"descriptors", 20},
	maps:        {"maps", 20},
	heapObjects: {"heap objects", 3000},
	heapBytes:   {"heap bytes", 2 << 20}, // the table of settled receipts swings by 1.7 MB
	files:       {"files", 30},
	diskBytes:   {"disk bytes", 1 << 20},
}

type sample [len(gauges)]int64

func (w *weir) sample() (s sample, err error) {
	var failures []error
	read := func(text string, err error) string {
		failures = append(failures, err)
		return text
	}
	number := func(text, label string) int64 {
		n, err := numberAfter(text, label)
		failures = append(failures, err)
		return n
	}
	s[goroutines] = number(read(w.text("GET /debug/pprof/goroutine?debug=1", "")), "profile: total")
	read(w.text("GET /debug/pprof/heap?gc=1", "")) // it takes two collections to empty a sync.Pool
	heap := read(w.text("GET /debug/pprof/heap?gc=1&debug=1", ""))
	s[heapObjects], s[heapBytes] = number(heap, "# HeapObjects ="), number(heap, "# HeapAlloc =")
	s[maps] = int64(strings.Count(read(w.proc("maps")), w.Dir))
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", w.Process().PID()))
	s[descriptors] = int64(len(open))
	s[files], s[diskBytes] = usage(w.Dir)
	return s, errors.Join(append(failures, err)...)
}

// usage counts what is in dir, leaving out whatever is removed meanwhile.
func usage(dir string) (entries, bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				entries, bytes = entries+1, bytes+info.Size()
			}
		}
		return nil
	})
	return entries, bytes
}

// floor is the least value of each gauge. Work in progress only adds to a
// gauge, so its floor moves only when something is kept for good.
func floor(samples []sample) sample {
	least := samples[0]
	for _, s := range samples {
		for i := range s {
			least[i] = min(least[i], s[i])
		}
	}
	return least
}

// leaked names the gauges that rose by more than their slack.
func leaked(early, late sample) (names []string) {
	for i, g := range gauges {
		if late[i]-early[i] > g.slack {
			names = append(names, g.name)
		}
	}
	return names
}
