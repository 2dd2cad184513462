package local

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"path/filepath"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

const reportName = "report.json"

// Repair does what Verify reports: it copies the damaged bytes aside and leaves
// a directory that holds everything else, under a new epoch. It changes nothing
// if there is no finding, or one that is Fatal.
//
// All it writes has new names until one checkpoint puts it into effect. So
// after a crash the directory is as it was or repaired, and Repair can run again.
func Repair(ctx context.Context, opts Options) (*Report, error) {
	s := newSurvey(opts)
	err := s.run(ctx)
	if err == nil && len(s.report.Findings) > 0 && !s.report.Has(Fatal) {
		err = s.repair(ctx)
	}
	if err := errors.Join(err, s.release()); err != nil {
		return nil, err
	}
	return &s.report, nil
}

func (s *survey) repair(ctx context.Context) error {
	if err := s.setAside(); err != nil {
		return fmt.Errorf("set the damage aside: %w", err)
	}
	s.epoch, s.salt = rand.Text(), mathrand.Uint32()
	start, err := journal.Succeed(s.journalOptions(), s.saved.Journal)
	if err != nil {
		return err
	}
	repaired := s.describe(s.capture(start))
	for _, t := range repaired.Topics {
		for i := range t.Logs {
			if err := ctx.Err(); err != nil {
				return err
			}
			if t.Logs[i], err = s.salvage(broker.Partition{Topic: t.ID, Index: int32(i)}).Rebuild(policy(t.topic().Config)); err != nil {
				return err
			}
		}
	}
	if err := s.syncNames(repaired); err != nil {
		return err
	}
	if err := s.writeFormat(); err != nil {
		return err
	}
	if err := s.writeCheckpoint(repaired); err != nil {
		return err
	}
	return errors.Join(journal.DropBefore(s.journalOptions(), start), s.store.Recover(repaired.logs()))
}

// Lost implements broker.Engine.
func (e *Engine) Lost(_ context.Context, p broker.Partition, within broker.Range) (lost []broker.Range, err error) {
	_, partition, err := e.catalog.partition(p)
	if err != nil {
		return nil, err
	}
	for _, r := range partition.Lost(log.Range(within)) {
		lost = append(lost, broker.Range(r))
	}
	return lost, nil
}

// setAside names its directory after the epoch that is ending, so that a second
// try uses the same one.
func (s *survey) setAside() error {
	dir := filepath.Join(s.path(damagedName), s.epoch)
	if err := s.opts.FS.Mkdir(dir); err != nil {
		return err
	}
	s.report.SetAside = dir
	for _, extent := range s.aside {
		name := fmt.Sprintf("%s@%d", strings.ReplaceAll(s.relative(extent.Path), string(filepath.Separator), "_"), extent.From)
		if err := s.copyExtent(extent, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	report, _ := json.MarshalIndent(s.report, "", "  ") // plain fields cannot fail
	if err := disk.ReplaceFile(s.opts.FS, filepath.Join(dir, reportName), append(report, '\n')); err != nil {
		return err
	}
	return errors.Join(s.opts.FS.SyncDir(filepath.Dir(dir)), s.opts.FS.SyncDir(s.opts.Dir))
}

func (s *survey) copyExtent(extent disk.Extent, to string) error {
	f, err := s.opts.FS.Open(extent.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	err = disk.WriteStream(s.opts.FS, to, func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(f, extent.From, extent.To-extent.From))
		return err
	})
	return errors.Join(err, f.Close())
}
