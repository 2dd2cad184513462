package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/site"
	"github.com/eventweir/weir/internal/supervise"
)

const surveyTimeout = 30 * time.Second

// mirror is one run of a mirror on one gateway.
type mirror struct {
	job    *connector.Job[Definition, Progress]
	engine broker.Engine
	// id names it at the destination.
	id                  string
	source, destination site.Site
	lanes               [site.Lanes]*lane
	// refused maps a site.Key to why the destination will not even store its checkpoint.
	refused sync.Map

	// The rest belongs to the goroutine in run.
	definition Definition
	routes     []route
	followed   map[string]followed
	totals     connector.Totals
	progress   Progress
}

// run surveys the two ends again and again. The lanes go on while that fails.
func (m *mirror) run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)
	for i := range m.lanes {
		m.lanes[i] = newLane(m, i)
		running.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					m.job.Logger.Error("a lane panicked", "cause", cause, "stack", string(debug.Stack()))
					stop(supervise.Permanent(fmt.Errorf("a bug in Weir stopped it: %v", cause)))
				}
			}()
			m.lanes[i].run(ctx)
		})
	}
	for {
		m.definition = m.job.Latest()
		err := m.survey(ctx)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, errSameSite):
			return supervise.Permanent(err)
		}
		m.report(err)
		select {
		case <-time.After(m.definition.refresh()):
		case <-m.job.Revised:
		case <-ctx.Done():
		}
	}
}

// survey brings the lanes, the groups and the progress in line with the two ends.
func (m *mirror) survey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	if err := m.plan(ctx); err != nil {
		return err
	}
	stored, err := m.destination.Checkpoints(ctx, m.id, site.AllLanes)
	if err != nil {
		return fmt.Errorf("read the checkpoints: %w", err)
	}
	checkpoints := make(map[site.Key]*site.Checkpoint, len(stored))
	for i := range stored {
		checkpoints[stored[i].Key] = &stored[i]
	}
	m.addRefusals(checkpoints)
	groups, err := m.followGroups(ctx, checkpoints)
	m.totals, m.progress = m.measure(checkpoints)
	m.progress.Groups = groups
	return err
}

// addRefusals shows the problems that no stored checkpoint can.
func (m *mirror) addRefusals(checkpoints map[site.Key]*site.Checkpoint) {
	for key, problem := range m.refused.Range {
		key := key.(site.Key)
		if checkpoints[key] == nil {
			checkpoints[key] = &site.Checkpoint{Key: key}
		}
		checkpoints[key].Problem = problem.(string)
	}
}

func (m *mirror) report(failure error) {
	progress := m.progress
	for _, l := range m.lanes {
		active, err := l.status()
		if failure = cmp.Or(failure, err); active {
			progress.Lanes = append(progress.Lanes, l.index)
		}
	}
	for _, t := range progress.Topics {
		if t.State == topicHeld && failure == nil {
			failure = fmt.Errorf("topic %q: %s", t.Source, t.Problem)
		}
	}
	state := supervise.Streaming
	if failure != nil {
		state = supervise.Retrying
		m.job.Warn(failure)
	}
	m.job.Report(state, m.totals, progress)
}

// notify reports a break in a source's history. Unlike a warning, it is always logged.
func (m *mirror) notify(topic, notice string) {
	m.job.Logger.Warn("the copy differs from its source", "topic", topic, "notice", notice)
	m.job.Warn(fmt.Errorf("topic %q: %s", topic, notice))
}

// isHere reports whether this gateway is the one to own a name.
func (m *mirror) isHere(ctx context.Context, name string) bool {
	gateway, err := m.engine.Locate(ctx, name)
	return err == nil && gateway.IsSelf()
}
