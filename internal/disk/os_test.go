package disk

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMappingShowsLaterWritesAndSurvivesTruncation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	f, err := OS{}.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	m, err := f.Map(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(m.Close(), f.Close()); err != nil {
			t.Error(err)
		}
	})
	if _, err := f.WriteAt([]byte("hello"), 1<<16); err != nil {
		t.Fatal(err)
	}
	got := make([]byte, 5)
	if err := m.CopyAt(got, 1<<16); err != nil || string(got) != "hello" {
		t.Fatalf("read %q, %v", got, err)
	}

	if err := f.Truncate(0); err != nil {
		t.Fatal(err)
	}
	if err := m.CopyAt(got, 1<<16); err == nil || !strings.Contains(err.Error(), path+" at position 65536") {
		t.Fatalf("reading past the end gave %v, want an error naming file and position", err)
	}
}

func TestLockExcludesASecondHolderUntilClosed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	first, err := OS{}.Lock(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := (OS{}).Lock(path); !errors.Is(err, ErrLocked) {
		t.Fatalf("second lock: %v, want ErrLocked", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	second, err := OS{}.Lock(path)
	if err != nil {
		t.Fatalf("lock after release: %v", err)
	}
	if err := second.Close(); err != nil {
		t.Fatal(err)
	}
}

// A child process shares its parent's descriptors between fork and exec, as a duplicate does.
func TestClosingALockFreesItThoughItsDescriptorIsShared(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	for _, fs := range []FS{OS{}, ReadOnly{}, OS{}} {
		held, err := fs.Lock(path)
		if err != nil {
			t.Fatalf("lock by %T: %v", fs, err)
		}
		shared, err := unix.FcntlInt(held.(lockedFile).file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Close(shared) })
		if err := held.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
