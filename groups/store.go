package groups

import (
	"context"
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

func (g *group) progressKeys() string { return progressKeysOf(g.name) }

func progressKeysOf(name string) string { return progressPrefix + name + "/" }

func progressSuffix(p broker.Partition) string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

func nameIn(settingsKey string) string { return settingsKey[len(settingsPrefix) : len(settingsKey)-1] }

// record is all that is stored of a group, apart from its progress.
type record struct {
	settings  Settings
	salt      string // of its processed ids
	createdMs int64
	redrives  []redrive
	kafka     bool // Kafka clients had it last; see loan.go
	// lentMs is about when they last had it, if nobody else ever has; see abandoned.go.
	lentMs int64
}

// storedRecord is a record as the disk holds it.
type storedRecord struct {
	Topics          []string      `json:"topics"`
	StartLatest     bool          `json:"start_latest,omitempty"`
	StartTime       time.Time     `json:"start_time,omitzero"`
	Order           Order         `json:"order"`
	Lease           time.Duration `json:"lease_ns"`
	Paused          bool          `json:"paused,omitempty"`
	BackoffMin      time.Duration `json:"backoff_min_ns"`
	BackoffMax      time.Duration `json:"backoff_max_ns"`
	MaxAttempts     int           `json:"max_attempts,omitempty"`
	DeadLetter      string        `json:"dead_letter,omitempty"`
	Filter          string        `json:"filter,omitempty"`
	SkipDuplicates  time.Duration `json:"skip_duplicates_ns,omitempty"`
	PushURL         string        `json:"push_url,omitempty"`
	PushSecret      string        `json:"push_secret,omitempty"`
	PushConcurrency int           `json:"push_concurrency,omitempty"`
	CreatedMs       int64         `json:"created_ms"`
	Salt            string        `json:"salt"`
	Redrives        []redrive     `json:"redrives,omitempty"`
	Kafka           bool          `json:"kafka,omitempty"`
	LentMs          int64         `json:"lent_ms,omitempty"`
}

// save stores a record, with the rest of a commit, and makes it the group's.
func (g *group) save(r record, commit broker.Commit) error {
	s := &r.settings
	value, err := json.Marshal(storedRecord{
		Topics: s.Topics, StartLatest: s.Start.Latest, StartTime: s.Start.Time, Order: s.Order,
		Lease: s.Lease, Paused: s.Paused, BackoffMin: s.Backoff.Min, BackoffMax: s.Backoff.Max,
		MaxAttempts: s.MaxAttempts, DeadLetter: s.DeadLetter, Filter: s.Filter, SkipDuplicates: s.SkipDuplicates,
		PushURL: s.Push.URL, PushSecret: s.Push.Secret, PushConcurrency: s.Push.Concurrency,
		CreatedMs: r.createdMs, Salt: r.salt, Redrives: r.redrives, Kafka: r.kafka, LentMs: r.lentMs,
	})
	if err != nil {
		return broker.Errorf(broker.CodeInvalidConfig, "the settings of group %q cannot be stored: %w", g.name, err)
	}
	commit.State = append(commit.State, broker.State{Key: g.settingsKey(), Value: value})
	if err := g.commit(commit); err != nil {
		return err
	}
	g.exists, g.record = true, r
	g.shown.Store(new(s.resolved(g.name)))
	return nil
}

func decodeRecord(state broker.State) (record, error) {
	var s storedRecord
	if err := json.Unmarshal(state.Value, &s); err != nil {
		return record{}, fmt.Errorf("read the settings of group %q: %w", nameIn(state.Key), err)
	}
	return record{createdMs: s.CreatedMs, salt: s.Salt, redrives: s.Redrives, kafka: s.Kafka, lentMs: s.LentMs, settings: Settings{
		Topics: s.Topics, Start: Point{Latest: s.StartLatest, Time: s.StartTime}, Order: s.Order,
		Lease: s.Lease, Paused: s.Paused, Backoff: Backoff{Min: s.BackoffMin, Max: s.BackoffMax},
		MaxAttempts: s.MaxAttempts, DeadLetter: s.DeadLetter, Filter: s.Filter, SkipDuplicates: s.SkipDuplicates,
		Push: Push{URL: s.PushURL, Secret: s.PushSecret, Concurrency: s.PushConcurrency},
	}}, nil
}

// storedProgress is a group's progress in every partition that has any.
type storedProgress struct {
	offsets map[broker.Partition]int64
	details map[string][]byte // by progressSuffix
}

func (g *group) readProgress() (*storedProgress, error) { return g.progressOf(g.ctx, g.name) }

func (c *Coordinator) progressOf(ctx context.Context, name string) (*storedProgress, error) {
	offsets, err := c.engine.Offsets(ctx, name)
	if err != nil {
		return nil, err
	}
	prefix := progressKeysOf(name)
	states, err := c.engine.State(ctx, prefix)
	stored := &storedProgress{offsets: offsets, details: make(map[string][]byte, len(states))}
	for _, s := range states {
		stored.details[s.Key[len(prefix):]] = s.Value
	}
	return stored, err
}

// of returns the progress in a partition. With none stored that is offset 0, so
// that whatever retention has taken since the partition appeared is a gap.
func (s *storedProgress) of(p broker.Partition, now time.Time) (machine.Progress, error) {
	if len(s.details) == 0 { // as is usual
		return machine.Progress{Committed: s.offsets[p]}, nil
	}
	return machine.DecodeProgress(s.offsets[p], s.details[progressSuffix(p)], now)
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
