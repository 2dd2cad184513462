package groups

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// A group is stored as its offsets and two kinds of keyed state. No name holds a
// '/', so no group's prefix is another's.
const (
	settingsPrefix = "group/"          // + name + "/"
	progressPrefix = "group-progress/" // + name + "/" + topic id + "/" + partition
)

func (g *group) settingsKey() string { return settingsPrefix + g.name + "/" }

func (g *group) progressKeys() string { return progressPrefix + g.name + "/" }

func progressSuffix(p broker.Partition) string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// storedSettings is Settings as the disk holds it.
type storedSettings struct {
	Topics      []string      `json:"topics"`
	StartLatest bool          `json:"start_latest,omitempty"`
	StartTime   time.Time     `json:"start_time,omitzero"`
	Order       Order         `json:"order"`
	Lease       time.Duration `json:"lease_ns"`
	Paused      bool          `json:"paused,omitempty"`
	BackoffMin  time.Duration `json:"backoff_min_ns"`
	BackoffMax  time.Duration `json:"backoff_max_ns"`
}

func (g *group) settingsState(s Settings) (broker.State, error) {
	value, err := json.Marshal(storedSettings{
		Topics: s.Topics, StartLatest: s.Start.Latest, StartTime: s.Start.Time, Order: s.Order,
		Lease: s.Lease, Paused: s.Paused, BackoffMin: s.Backoff.Min, BackoffMax: s.Backoff.Max,
	})
	return broker.State{Key: g.settingsKey(), Value: value}, err
}

func (g *group) readSettings() (settings Settings, exists bool, err error) {
	found, err := g.engine.State(g.ctx, g.settingsKey())
	if err != nil || len(found) == 0 {
		return Settings{}, false, err
	}
	var s storedSettings
	if err := json.Unmarshal(found[0].Value, &s); err != nil {
		return Settings{}, false, fmt.Errorf("read the settings of group %q: %w", g.name, err)
	}
	return Settings{
		Topics: s.Topics, Start: Point{Latest: s.StartLatest, Time: s.StartTime}, Order: s.Order,
		Lease: s.Lease, Paused: s.Paused, Backoff: Backoff{Min: s.BackoffMin, Max: s.BackoffMax},
	}, true, nil
}

// storedProgress is a group's progress in every partition that has any.
type storedProgress struct {
	offsets map[broker.Partition]int64
	details map[string][]byte // by progressSuffix
}

func (g *group) readProgress() (*storedProgress, error) {
	offsets, err := g.engine.Offsets(g.ctx, g.name)
	if err != nil {
		return nil, err
	}
	states, err := g.engine.State(g.ctx, g.progressKeys())
	stored := &storedProgress{offsets: offsets, details: make(map[string][]byte, len(states))}
	for _, s := range states {
		stored.details[s.Key[len(g.progressKeys()):]] = s.Value
	}
	return stored, err
}

// of returns the progress in a partition. With none stored that is offset 0, so
// that whatever retention has taken since the partition appeared is a gap.
func (s *storedProgress) of(p broker.Partition) (machine.Progress, error) {
	return machine.DecodeProgress(s.offsets[p], s.details[progressSuffix(p)])
}

// putProgress adds a partition's progress to a commit.
func (g *group) putProgress(c *broker.Commit, p broker.Partition, progress machine.Progress) {
	c.Offsets = append(c.Offsets, broker.GroupOffset{Group: g.name, Partition: p, Offset: progress.Committed})
	c.State = append(c.State, broker.State{Key: g.progressKeys() + progressSuffix(p), Value: progress.Encode()})
}

// forgetProgress adds to a commit the removal of the progress in all topics but
// those to keep.
func (g *group) forgetProgress(c *broker.Commit, keep map[broker.TopicID]bool) error {
	stored, err := g.readProgress()
	if err != nil {
		return err
	}
	for p := range stored.offsets {
		if keep[p.Topic] {
			delete(stored.details, progressSuffix(p))
		} else {
			c.Offsets = append(c.Offsets, broker.GroupOffset{Group: g.name, Partition: p, Offset: -1})
		}
	}
	for suffix := range stored.details {
		c.State = append(c.State, broker.State{Key: g.progressKeys() + suffix})
	}
	return nil
}
