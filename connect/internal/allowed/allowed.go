// Package allowed confines connectors to the directories that the operator names.
package allowed

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/supervise"
)

// Dirs is the directories that one flag allows.
type Dirs struct {
	Flag  string
	Paths []string
}

// CheckPath finds the mistakes in a definition's path that do not depend on the operator.
func CheckPath(field, path string) error {
	const maxBytes = 1024
	switch {
	case !filepath.IsAbs(path) || strings.ContainsRune(path, 0):
		return supervise.Invalid(field, `%.200q is not an absolute path; begin it with "/"`, path)
	case len(path) > maxBytes:
		return supervise.Invalid(field, "it is %d bytes long; the limit is %d", len(path), maxBytes)
	case strings.Contains(path+"/", "/../"):
		return supervise.Invalid(field, `%.200q has ".." in it; name the place directly`, path)
	}
	return nil
}

// Open returns the outermost allowed directory that holds a path, and the path
// within it. No use of the root can leave it, even by a symbolic link.
func (d Dirs) Open(field, path string) (root *os.Root, within string, err error) {
	var outermost string
	for _, dir := range d.Paths {
		if dir, err = filepath.Abs(dir); err != nil {
			return nil, "", err
		}
		if rest, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(rest) && (outermost == "" || len(dir) < len(outermost)) {
			outermost, within = dir, rest
		}
	}
	if outermost == "" {
		return nil, "", supervise.Invalid(field, "%.200q is in no directory that is allowed; start Weir with one that holds it in %s", path, d.Flag)
	}
	if root, err = os.OpenRoot(outermost); err != nil {
		return nil, "", connector.Unusable(field, err)
	}
	return root, within, nil
}
