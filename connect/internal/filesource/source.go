package filesource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/filter"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	// maxGone bounds the cursors that are kept for files that have gone.
	maxGone = 1024
	// clockSlack allows for the coarse clock that stamps files.
	clockSlack     = time.Second
	maxListedFiles = 100
	// maxUpsetRounds in a row may end in errChanged before that is a problem.
	maxUpsetRounds = 100
)

// source is one run. Its memory is ahead of what is stored only within a round.
type source struct {
	Kind
	job *connector.Job[Definition, Progress]
	key *filter.Value

	summary summary
	saved   bool // whether summary is as stored
	cursors []*cursor
	holding []*cursor // those with a held file, least recently read first
	warned  string
}

func (k Kind) open(ctx context.Context, job *connector.Job[Definition, Progress]) (_ *source, err error) {
	s := &source{Kind: k, job: job}
	if s.key, err = job.Definition.compileKey(); err != nil {
		return nil, supervise.Permanent(err)
	}
	if s.summary, s.cursors, err = load(ctx, k.Engine, job.Name); err != nil {
		return nil, err
	}
	since := map[string]time.Time{}
	for _, path := range job.Definition.Paths {
		since[path] = cmp.Or(s.summary.Since[path], time.Now().Add(-clockSlack))
	}
	for _, c := range s.cursors {
		if c.Gone.IsZero() && !job.Definition.covers(c.Origin) && !job.Definition.covers(c.Path) { // its pattern was taken out
			c.Gone, c.changed = time.Now(), true
		}
	}
	s.summary.Since = since
	return s, nil
}

func (s *source) close() {
	for _, c := range s.holding {
		c.release()
	}
}

func (s *source) run(ctx context.Context) error {
	for upset := 0; ctx.Err() == nil; {
		more, err := s.round(ctx)
		if err != nil && !errors.Is(err, errChanged) {
			return err
		}
		pause := s.job.Definition.poll()
		if upset++; err == nil {
			if upset = 0; more {
				continue
			}
		} else if upset < maxUpsetRounds {
			pause = minPoll
		} else {
			s.job.Warn(fmt.Errorf("%w, %d times in a row; see that they have true sizes and lasting inode numbers", err, upset))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// round makes at most one commit. After errChanged, what it has read is still stored.
func (s *source) round(ctx context.Context) (more bool, _ error) {
	topic, err := broker.EnsureTopic(ctx, s.Engine, s.job.Definition.Topic, s.TopicDefaults)
	if err != nil {
		return false, err
	}
	patterns, err := openPatterns(s.Dirs, s.job.Definition.Paths) // afresh, since a directory may be made or mounted again
	if err != nil {
		return false, err
	}
	defer patterns.close()
	for i := range patterns {
		patterns[i].since = s.summary.Since[patterns[i].text]
	}
	files, err := s.survey(patterns)
	if err != nil {
		return false, err
	}
	b := &batch{definition: s.job.Definition, key: s.key, topic: topic, now: time.Now()}
	for i := 0; i < len(files) && err == nil && !b.isFull(); i++ {
		err = s.read(files[i], b)
	}
	if err := s.commit(ctx, b); err != nil {
		return false, err
	}
	s.report(files)
	return b.isFull(), err
}

func (s *source) commit(ctx context.Context, b *batch) error {
	dead, err := b.deadAppends(ctx, s.Engine, s.job.Definition.deadLetter(s.job.Name))
	if err != nil {
		return err
	}
	prefix := statePrefix(s.job.Name)
	c := broker.Commit{Owner: s.job.Owner, Appends: append(b.appends, dead...)}
	for _, old := range s.forgetOldest() {
		c.State = append(c.State, broker.State{Key: prefix + old.id})
	}
	for _, cursor := range s.cursors {
		if cursor.changed {
			value, err := json.Marshal(cursor)
			if err != nil {
				return err
			}
			c.State, cursor.changed = append(c.State, broker.State{Key: prefix + cursor.id, Value: value}), false
		}
	}
	if len(c.State) == 0 && s.saved {
		return nil
	}
	s.summary.Events += int64(len(b.appends))
	s.summary.DeadLetters += int64(len(dead))
	value, err := json.Marshal(s.summary)
	if err != nil {
		return err
	}
	c.State, s.saved = append(c.State, broker.State{Key: prefix, Value: value}), true
	if _, err = s.Engine.Commit(ctx, c); err == nil && b.lastProblem != nil {
		s.job.Warn(b.lastProblem)
	}
	return err
}

// forgetOldest drops, and returns, the cursors beyond maxGone whose files went longest ago.
func (s *source) forgetOldest() []*cursor {
	gone := slices.DeleteFunc(slices.Clone(s.cursors), func(c *cursor) bool { return c.Gone.IsZero() })
	if len(gone) <= maxGone {
		return nil
	}
	slices.SortFunc(gone, func(a, b *cursor) int { return b.Gone.Compare(a.Gone) })
	s.cursors = slices.DeleteFunc(s.cursors, func(c *cursor) bool { return slices.Contains(gone[maxGone:], c) })
	return gone[maxGone:]
}

// report estimates the lag from the length of the lines so far.
func (s *source) report(files []*file) {
	p := Progress{DeadLetters: s.summary.DeadLetters, Files: []FileProgress{}}
	var healthy []FileProgress
	var readBytes, readLines int64
	for _, f := range slices.Backward(files) {
		entry := FileProgress{Path: f.path, Position: f.position(), Size: f.size}
		if f.problem != nil {
			entry.Problem = f.problem.Error()
			p.Files = append(p.Files, entry)
			continue
		}
		healthy = append(healthy, entry)
		p.PendingBytes += max(0, entry.Size-entry.Position)
		if f.cursor != nil {
			readBytes, readLines = readBytes+f.cursor.Position, readLines+f.cursor.Breaks
		}
	}
	if len(p.Files) > 0 && s.warned != p.Files[0].Path+p.Files[0].Problem {
		s.warned = p.Files[0].Path + p.Files[0].Problem
		s.job.Warn(fmt.Errorf("%s is not being read: %s", p.Files[0].Path, p.Files[0].Problem))
	}
	p.Following, p.Files = len(healthy), append(p.Files, healthy...)
	p.Files = slices.Clone(p.Files[:min(len(p.Files), maxListedFiles)])
	const guessedLineBytes = 100
	lineBytes := int64(guessedLineBytes)
	if readLines > 0 {
		lineBytes = max(1, readBytes/readLines)
	}
	s.job.Report(supervise.Streaming, connector.Totals{Events: s.summary.Events, Lag: (p.PendingBytes + lineBytes - 1) / lineBytes}, p)
}
