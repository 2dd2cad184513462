package disk

import (
	"fmt"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

type osMapping struct {
	path string
	data []byte
}

func (f osFile) Map(length int64) (Mapping, error) {
	data, err := unix.Mmap(int(f.Fd()), 0, int(length), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", f.Name(), err)
	}
	return &osMapping{path: f.Name(), data: data}, nil
}

// CopyAt is the only code that touches mapped memory. An I/O error, or a file
// cut short behind our back, arrives as SIGBUS and leaves as an error.
func (m *osMapping) CopyAt(dst []byte, position int64) (err error) {
	src := m.data[position : position+int64(len(dst))]
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("read %s at position %d: %v", m.path, position, fault)
		}
	}()
	copy(dst, src)
	return nil
}

func (m *osMapping) Close() error { return unix.Munmap(m.data) }
