package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
)

// Verify reads all of a data directory that no server is using, and changes
// nothing. An error means that it could not; damage is in the Report.
func Verify(ctx context.Context, opts Options) (*Report, error) {
	if opts.FS == nil {
		opts.FS = disk.ReadOnly{}
	}
	s := newSurvey(opts)
	if err := errors.Join(s.run(ctx), s.release()); err != nil {
		return nil, err
	}
	return &s.report, nil
}

// survey works out what a data directory holds, damaged or not, without writing
// to it. Its Engine never runs: it lends its catalog, and the code that applies
// the journal to that. Records go to a Salvage for each partition instead.
type survey struct {
	*Engine
	saved      *checkpointFile
	partitions map[broker.Partition]*log.Salvage

	report Report
	aside  []disk.Extent // what a repair must keep a copy of
	losses []loss
	// gap is the latest loss of journal entries, if there is one.
	gap        *gap
	unreadable map[string]map[int64]bool // the positions of such blocks, by file
}

// loss is offsets [first, next) that a finding accounts for.
type loss struct {
	finding     int
	partition   broker.Partition
	first, next int64
	skipped     bool
}

func newSurvey(opts Options) *survey {
	s := &survey{
		Engine: newEngine(opts, defaultTuning()), report: Report{Findings: []Finding{}},
		partitions: map[broker.Partition]*log.Salvage{}, unreadable: map[string]map[int64]bool{},
	}
	s.opts.FS = disk.Lenient{FS: s.opts.FS, Unreadable: func(block disk.Extent) {
		if s.unreadable[block.Path] == nil {
			s.unreadable[block.Path] = map[int64]bool{}
		}
		s.unreadable[block.Path][block.From] = true
	}}
	return s
}

func (s *survey) run(ctx context.Context) error {
	if err := s.checkIsDataDirectory(); err != nil {
		return err
	}
	if err := s.lockDirectory("Weir is running on " + s.opts.Dir + "; stop it first"); err != nil {
		return err
	}
	if err := s.checkIsRestored(); err != nil {
		return err
	}
	if err := s.examineCheckpoints(); err != nil || s.saved == nil {
		return err
	}
	s.load(s.saved)
	if err := s.examineSegments(ctx); err != nil {
		return err
	}
	if err := s.replay(ctx); err != nil {
		return err
	}
	s.nameLosses()
	for _, path := range slices.Sorted(maps.Keys(s.unreadable)) {
		if !slices.ContainsFunc(s.report.Findings, func(f Finding) bool { return f.File == s.relative(path) && f.Severity != Note }) {
			s.find(Repairable, path, slices.Min(slices.Collect(maps.Keys(s.unreadable[path]))), errors.New("the device cannot read this block"))
		}
	}
	s.report.Topics = len(s.catalog.byID)
	earlier, err := s.list(s.path(damagedName))
	for _, entry := range earlier {
		s.report.EarlierRepairs = append(s.report.EarlierRepairs, filepath.Join(s.path(damagedName), entry.Name))
	}
	return err
}

func (s *survey) relative(path string) string {
	relative, _ := filepath.Rel(s.opts.Dir, path) // every path here is joined to it
	return relative
}

// find adds a finding, and returns its index.
func (s *survey) find(severity Severity, path string, position int64, problem error) int {
	s.report.Findings = append(s.report.Findings, Finding{Severity: severity, File: s.relative(path), Position: position, Problem: problem.Error()})
	return len(s.report.Findings) - 1
}

// examineCheckpoints leaves s.saved nil if neither copy can be used.
func (s *survey) examineCheckpoints() error {
	var damages []*disk.DamageError
	for _, name := range checkpointNames {
		saved, _, err := s.readCheckpoint(name)
		if damage, ok := errors.AsType[*disk.DamageError](err); ok {
			damages = append(damages, damage)
		} else if err != nil {
			return err
		} else if s.saved == nil {
			s.saved = saved
		}
	}
	severity := Repairable
	// An intact checkpoint has told the format. Without one, only this file can.
	if err := s.checkFormat(); s.saved == nil {
		if severity = Fatal; err != nil {
			return err
		}
	} else if err != nil {
		s.find(Repairable, s.path(formatName), 0, fmt.Errorf("the file should read %q", formatLine))
		s.aside = append(s.aside, disk.WholeFile(s.path(formatName)))
	}
	for _, damage := range damages {
		s.find(severity, damage.Path, damage.Position, damage.Err)
		s.aside = append(s.aside, disk.WholeFile(damage.Path))
	}
	return nil
}

func (s *survey) examineSegments(ctx context.Context) error {
	for _, t := range s.saved.Topics {
		for i, state := range t.Logs {
			p := broker.Partition{Topic: t.ID, Index: int32(i)}
			s.partitions[p] = log.NewSalvage(s.opts.FS, s.topicDir(t.ID), p.Index, state)
			flaws, err := s.partitions[p].Examine(ctx)
			if err != nil {
				return err
			}
			for _, flaw := range flaws {
				if flaw.First == flaw.Next {
					s.find(Note, flaw.Path, flaw.From, fmt.Errorf("%w; an index is only a hint, and is rebuilt", flaw.Err))
					continue
				}
				finding := s.find(Repairable, flaw.Path, flaw.From, flaw.Err) // a Loss, unless retention wanted them gone
				s.losses = append(s.losses, loss{finding: finding, partition: p, first: flaw.First, next: flaw.Next})
				s.aside = append(s.aside, flaw.Extent)
			}
		}
	}
	for _, segment := range s.saved.segments() {
		s.report.Segments++
		s.report.Bytes += segment.Bytes
	}
	return nil
}

// salvage returns a partition's Salvage, which is empty if it is newer than the checkpoint.
func (s *survey) salvage(p broker.Partition) *log.Salvage {
	if s.partitions[p] == nil {
		s.partitions[p] = log.NewSalvage(s.opts.FS, s.topicDir(p.Topic), p.Index, log.State{})
	}
	return s.partitions[p]
}

// nameLosses comes last, when it is known what the journal deleted or trimmed anyway.
func (s *survey) nameLosses() {
	for _, l := range s.losses {
		t, first := s.catalog.byID[l.partition.Topic], max(l.first, s.salvage(l.partition).Start())
		if t == nil || first >= l.next {
			continue
		}
		f, offsets := &s.report.Findings[l.finding], OffsetRange{Topic: t.Name, Partition: l.partition.Index, First: first, Last: l.next - 1}
		if f.Severity = Loss; l.skipped {
			f.Skipped = append(f.Skipped, offsets)
		} else {
			f.Lost = append(f.Lost, offsets)
		}
	}
}
