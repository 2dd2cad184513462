//go:build !linux

package disk

import "os"

// syncData relies on os.File.Sync, which on macOS asks for F_FULLFSYNC.
func syncData(f *os.File) error { return f.Sync() }
