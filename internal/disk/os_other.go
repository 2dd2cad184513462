//go:build !linux

package disk

import "os"

// syncData relies on os.File.Sync, which on macOS asks for F_FULLFSYNC.
func syncData(f *os.File) error { return f.Sync() }

func (osFile) StartWriteback(_, _ int64) {}

// OpenDirect implements FS, with the page cache.
func (fs OS) OpenDirect(path string) (File, error) { return fs.Open(path) }
