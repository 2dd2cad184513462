package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/eventweir/weir/internal/testweir"
)

// rig starts the servers that measures need. Each lives in a directory of its
// own that goes when it stops, so no turn pays for another's unwritten pages.
type rig struct {
	options
	root     string
	weir     string // the binary
	profiles int    // written so far
	rates    map[*entrant]float64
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

// preflight refuses at once what would otherwise fail many minutes into a run.
func (r *rig) preflight(ctx context.Context, chosen []measure) error {
	if slices.ContainsFunc(chosen, func(m measure) bool { return m.name == "restart" }) {
		free, err := freeBytes(r.root)
		if err != nil {
			return err
		}
		// The rest is for what is published between restarts, the journal and Weir's floor.
		if need := r.storedBytes + r.storedBytes/4 + 1e9; free < need {
			return fmt.Errorf("the restart measure needs %d MB in %s, which has %d MB free; lower -stored or choose another -dir", need/1e6, r.dir, free/1e6)
		}
	}
	if r.kafka == "" {
		return nil
	}
	return r.warmKafkaUp(ctx)
}

// server is a process and the directory that it runs in.
type server struct {
	*testweir.Process
	dir string
}

// segments lists the segment files of a Weir.
func (s server) segments() ([]string, error) {
	return filepath.Glob(filepath.Join(s.dir, "weir-data", "topics", "*", "*.log"))
}

// with launches a server in a new directory, calls use, and cleans up.
func (r *rig) with(launch func(dir string) (*testweir.Process, error), use func(server) error) error {
	dir, err := os.MkdirTemp(r.root, "server-")
	if err != nil {
		return err
	}
	process, err := launch(dir)
	if err == nil {
		err = errors.Join(use(server{process, dir}), process.Stop())
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// withEmptyWeir calls use with a new Weir. The label names its profile.
func (r *rig) withEmptyWeir(label string, use func(server) error, flags ...string) error {
	if r.profileDir != "" {
		r.profiles++
		flags = append(flags, "--cpu-profile", filepath.Join(r.profileDir, fmt.Sprintf("%s-%d.pprof", label, r.profiles)))
	}
	return r.with(func(dir string) (*testweir.Process, error) {
		return testweir.Launch(testweir.Command(r.weir, dir, flags...))
	}, use)
}

// withWeir is withEmptyWeir with the workload's topic.
func (r *rig) withWeir(label string, use func(server) error, flags ...string) error {
	return r.withEmptyWeir(label, func(weir server) error {
		if err := createTopic(weir.Addr); err != nil {
			return err
		}
		return use(weir)
	}, flags...)
}
