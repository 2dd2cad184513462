package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/eventweir/weir/internal/testweir"
)

// rig starts the servers that measures need. Each lives in a directory of its
// own that goes when it stops, so no turn pays for another's unwritten pages.
type rig struct {
	options
	root     string
	weir     string // the binary
	profiles int    // written so far
}

func newRig(opts options) (*rig, error) {
	r := &rig{options: opts}
	var err error
	if r.dir, err = makeDir(r.dir); err != nil {
		return nil, err
	}
	if r.profileDir != "" {
		if r.profileDir, err = makeDir(r.profileDir); err != nil {
			return nil, err
		}
	}
	if r.root, err = os.MkdirTemp(r.dir, "bench-"); err != nil {
		return nil, err
	}
	if r.weir, err = testweir.Build(r.root); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

// makeDir returns an absolute path, since servers run in other directories.
func makeDir(path string) (string, error) {
	if err := os.MkdirAll(path, 0o750); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func (r *rig) close() error { return os.RemoveAll(r.root) }

// with launches a server in a new directory, calls use, and cleans up.
func (r *rig) with(launch func(dir string) (*testweir.Process, error), use func(*testweir.Process) error) error {
	dir, err := os.MkdirTemp(r.root, "server-")
	if err != nil {
		return err
	}
	server, err := launch(dir)
	if err == nil {
		err = errors.Join(use(server), server.Stop())
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// withWeir calls use with a new Weir that has the workload's topic and is
// otherwise as it ships. The label names its profile.
func (r *rig) withWeir(label string, use func(*testweir.Process) error, flags ...string) error {
	if r.profileDir != "" {
		r.profiles++
		flags = append(flags, "--cpu-profile", filepath.Join(r.profileDir, fmt.Sprintf("%s-%d.pprof", label, r.profiles)))
	}
	launch := func(dir string) (*testweir.Process, error) {
		return testweir.Launch(testweir.Command(r.weir, dir, flags...))
	}
	return r.with(launch, func(weir *testweir.Process) error {
		if err := createTopic(weir.Addr); err != nil {
			return err
		}
		return use(weir)
	})
}
