//go:build !linux

package testweir

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
