package filesource

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/eventweir/weir/connect/internal/allowed"
)

const (
	maxFiles = 1024
	// maxNames bounds the directory entries that one listing looks at.
	maxNames = 100_000
)

// errChanged ends a round during which the files moved. The next one sees the result.
var errChanged = errors.New("the files changed while they were being looked at")

// rotationSuffix is what logrotate and its like add to a name: ".1", "-20260102", ".2026-01-02_15".
var rotationSuffix = regexp.MustCompile(`[._-][0-9][0-9._T-]*$`)

// isRotationOf reports whether a file is named as a rotation of another would be,
// with a number or a date after its name or before its extension.
func isRotationOf(path, original string) bool {
	name, base := filepath.Base(path), filepath.Base(original)
	extension := filepath.Ext(base)
	added, ok := strings.CutPrefix(name, base)
	if !ok {
		added, ok = strings.CutPrefix(strings.TrimSuffix(name, extension), strings.TrimSuffix(base, extension))
	}
	return ok && added != "" && rotationSuffix.FindString(added) == added
}

// version tells whether a file may have changed.
type version struct {
	device, inode  uint64
	size, modified int64
}

func versionOf(info fs.FileInfo) version {
	v := version{size: info.Size(), modified: info.ModTime().UnixNano()}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		v.device, v.inode = uint64(stat.Dev), stat.Ino //nolint:unconvert // Dev is narrower on macOS
	}
	return v
}

// file is a file as one round found it.
type file struct {
	version
	root *os.Root
	// name is path within root.
	name, path string
	// origin is its path before any rotation. Without one, it is read only to finish a cursor.
	origin string
	// problem is why it cannot be read.
	problem error

	cursor *cursor
	head   []byte
	// unlinked says that it has no name any more, and is cursor.held.
	unlinked bool
}

// open fails with errChanged unless the name still leads to the same file.
func (f *file) open() (*os.File, error) {
	handle, err := f.root.OpenFile(f.name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0) // it may be a FIFO by now
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errChanged
	} else if err != nil {
		return nil, err
	}
	info, err := handle.Stat()
	if err == nil && (!info.Mode().IsRegular() || versionOf(info).inode != f.inode) {
		err = errChanged
	}
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	f.version = versionOf(info)
	return handle, nil
}

// inspect runs look on the open file. Any failure but errChanged becomes the file's problem.
func (f *file) inspect(look func(*os.File) error) error {
	handle, err := f.open()
	if err == nil {
		err = look(handle)
		_ = handle.Close() // it was only read
	}
	if errors.Is(err, errChanged) || errors.Is(err, io.EOF) {
		return errChanged
	}
	f.problem = err
	return nil
}

// pattern is one of a definition's paths.
type pattern struct {
	text  string
	root  *os.Root
	glob  string // text within root
	since time.Time
}

type patterns []pattern

func openPatterns(dirs allowed.Dirs, paths []string) (all patterns, _ error) {
	for i, path := range paths {
		root, glob, err := dirs.Open(pathField(i), path)
		if err != nil {
			all.close()
			return nil, err
		}
		all = append(all, pattern{text: path, root: root, glob: glob})
	}
	return all, nil
}

func (all patterns) close() {
	for _, p := range all {
		_ = p.root.Close() // it was only read
	}
}

// listing is the files that the patterns lead to, each once however many names it has.
type listing struct {
	files []*file
	seen  map[[2]uint64]*file
	names int
}

// add lists the files that match, their rotations, and those others in the same
// directories for which also is true.
func (l *listing) add(all patterns, also func(path string) bool) error {
	l.names = 0
	for _, p := range all {
		if err := l.walk(p, ".", strings.Split(p.glob, "/"), also); err != nil {
			return fmt.Errorf("%s: %w", p.text, err)
		}
	}
	return nil
}

func (l *listing) walk(p pattern, dir string, globs []string, also func(string) bool) error {
	if len(globs) > 1 && !strings.ContainsAny(globs[0], `*?[\`) {
		return l.walk(p, filepath.Join(dir, globs[0]), globs[1:], also)
	}
	names, err := readNames(p.root, dir, maxNames-l.names+1)
	if l.names += len(names); l.names > maxNames {
		return fmt.Errorf("its directories hold more than %d names, the limit; move old files away", maxNames)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		l.files = append(l.files, &file{path: filepath.Join(p.root.Name(), dir), origin: p.text, problem: err})
	}
	for _, name := range names {
		if len(globs) == 1 {
			l.consider(p, dir, name, also)
		} else if matches(globs[0], name) {
			if err := l.walk(p, filepath.Join(dir, name), globs[1:], also); err != nil {
				return err
			}
		}
	}
	return nil
}

func readNames(root *os.Root, dir string, limit int) (names []string, _ error) {
	d, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = d.Close() }() // it was only read
	if names, err = d.Readdirnames(limit); errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Sort(names)
	return names, err
}

// matches is as a shell's: a wildcard passes over the hidden files that editors and rsync make.
func matches(glob, name string) bool {
	matched, _ := filepath.Match(glob, name) // Validate has checked it
	return matched && (!strings.HasPrefix(name, ".") || strings.HasPrefix(glob, "."))
}

func (l *listing) consider(p pattern, dir, name string, also func(string) bool) {
	f := &file{root: p.root, name: filepath.Join(dir, name), path: filepath.Join(p.root.Name(), dir, name)}
	glob, unrotated := filepath.Base(p.glob), rotationSuffix.ReplaceAllString(name, "")
	isNamed := matches(glob, name)
	// Under a pattern such as "*", order-123 is a name of its own.
	isRotated := unrotated != name && matches(glob, unrotated) && (!isNamed || filepath.Ext(unrotated) != "")
	if !isNamed && !isRotated && !also(f.path) {
		return
	}
	info, err := p.root.Stat(f.name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir():
		return
	case err == nil && !info.Mode().IsRegular():
		err = errors.New("it is a device, a socket or a pipe, and only regular files are read")
	}
	if err != nil {
		if f.origin, f.problem = f.path, err; isNamed {
			l.files = append(l.files, f)
		}
		return
	}
	switch {
	case isRotated && (isNamed || !info.ModTime().Before(p.since)):
		f.origin = filepath.Join(filepath.Dir(f.path), unrotated)
	case isNamed:
		f.origin = f.path
	case !also(f.path):
		return
	}
	f.version = versionOf(info)
	if other := l.seen[[2]uint64{f.device, f.inode}]; other == nil {
		l.files, l.seen[[2]uint64{f.device, f.inode}] = append(l.files, f), f
	} else if other.origin == "" {
		other.origin = f.origin
	}
}
