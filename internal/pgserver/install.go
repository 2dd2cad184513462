package pgserver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
)

// errNotInstalled means that Postgres's server programs were not found.
var errNotInstalled = errors.New("found no Postgres server programs: install them with `apt-get install postgresql` " +
	"or `brew install postgresql`, or set WEIR_PG_BIN to the directory that holds initdb")

// versionedPlaces are where packages keep the server programs off the PATH.
var versionedPlaces = []string{
	"/usr/lib/postgresql/*/bin/initdb",
	"/usr/pgsql-*/bin/initdb",
	"/opt/homebrew/opt/postgresql@*/bin/initdb",
	"/usr/local/opt/postgresql@*/bin/initdb",
}

// findPrograms returns the directory of Postgres's programs: WEIR_PG_BIN, else
// the newest packaged version, else the one on the PATH.
func findPrograms() (string, error) {
	if dir := os.Getenv("WEIR_PG_BIN"); dir != "" {
		if _, err := os.Stat(filepath.Join(dir, "initdb")); err != nil {
			return "", fmt.Errorf("WEIR_PG_BIN must name the directory that holds initdb: %w", err)
		}
		return filepath.Abs(dir)
	}
	var found []string
	for _, pattern := range versionedPlaces {
		matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		found = append(found, matches...)
	}
	if len(found) > 0 {
		return filepath.Dir(newest(found)), nil
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return "", errNotInstalled
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

// newest returns the path with the highest major version, which is its first number.
func newest(paths []string) string {
	number := regexp.MustCompile(`\d+`)
	major := func(path string) int {
		n, _ := strconv.Atoi(number.FindString(path)) // a path without one sorts first
		return n
	}
	return slices.MaxFunc(paths, func(a, b string) int { return cmp.Compare(major(a), major(b)) })
}

// findOwner returns whom to run Postgres as, since it refuses to run as root.
// Nil means this process's own user.
func findOwner() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		account, err = user.Lookup("nobody")
	}
	if err != nil {
		return nil, fmt.Errorf("find a user other than root to run Postgres as: %w", err)
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}
