package main

import (
	"os"
	"runtime"
)

// spareProcessor lets Go run one goroutine more than there are cores, unless the
// user has set the number. The committer spends much of its time in disk calls
// that are too short for the runtime to lend its processor out, so on a small
// machine a core would idle while requests wait.
func spareProcessor() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
}
