package disk

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// syncData leaves out the timestamps, so that overwriting a file in place
// needs no commit of the file system's own journal.
func syncData(f *os.File) error {
	for {
		if err := unix.Fdatasync(int(f.Fd())); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// StartWriteback does not wait: that would consume the error that SyncData must see.
func (f osFile) StartWriteback(position, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), position, length, unix.SYNC_FILE_RANGE_WRITE)
}

// OpenDirect implements FS.
func (OS) OpenDirect(path string) (File, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if setDirect(f, unix.O_DIRECT) != nil { // not every file system can
		return osFile{f}, nil
	}
	return &directFile{osFile: osFile{f}}, nil
}

func setDirect(f *os.File, flag int) error {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, flag)
	return err
}

// directFile copies what it writes into memory that is aligned as O_DIRECT needs.
type directFile struct {
	osFile
	aligned []byte
}

const maxDirectWriteBytes = 1 << 20

func (f *directFile) WriteAt(p []byte, position int64) (int, error) {
	if want := min(len(p), maxDirectWriteBytes); len(f.aligned) < want {
		size := min(2*want, maxDirectWriteBytes)
		buf := make([]byte, size+BlockBytes)
		f.aligned = buf[-uintptr(unsafe.Pointer(unsafe.SliceData(buf)))%BlockBytes:][:size]
	}
	for done := 0; done < len(p); {
		n, err := f.File.WriteAt(f.aligned[:copy(f.aligned, p[done:])], position+int64(done))
		if errors.Is(err, unix.EINVAL) && setDirect(f.File, 0) == nil { // the device wants larger blocks
			return f.File.WriteAt(p, position)
		}
		if done += n; err != nil {
			return done, err
		}
	}
	return len(p), nil
}
