//go:build !linux

package main

import (
	"errors"
	"syscall"
	"time"
)

var errNeedsLinux = errors.New("this measure needs Linux; leave it out with -only")

func cpuTime(int) (time.Duration, error) { return 0, errNeedsLinux }
func evict(string) error                 { return errNeedsLinux }
func freeBytes(string) (int64, error)    { return 0, errNeedsLinux }
func settle(string) error                { return syscall.Sync() }
