package main

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime returns what all the threads of a process have used, to the nanosecond.
func cpuTime(pid int) (time.Duration, error) {
	clock := ^int32(pid)<<3 | 2 // what clock_getcpuclockid(3) returns
	var used unix.Timespec
	err := unix.ClockGettime(clock, &used)
	return time.Duration(used.Nano()), err
}

// evict drops a file from the page cache, except for pages that are mapped.
func evict(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	// Dirty pages would stay.
	return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
}

func freeBytes(dir string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return int64(stat.Bavail) * stat.Bsize, err
}

// settle writes out the dirty pages of the file system that holds dir.
func settle(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}
