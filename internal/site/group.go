package site

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/units"
)

// Group is a consumer group at a source.
type Group struct {
	Name   string   `json:"name"`
	Topics []string `json:"topics"`
	// Absent where the site keeps none.
	Settings *GroupSettings `json:"settings,omitempty"`
	Offsets  []Offset       `json:"offsets"`
}

// Offset is the next offset that a group will read from a partition.
type Offset struct {
	Topic     broker.TopicID `json:"topic" swaggertype:"string"`
	Partition int32          `json:"partition"`
	Offset    int64          `json:"offset"`
}

// GroupSettings is what a copy of a group inherits. A push is not: it would deliver twice.
type GroupSettings struct {
	Order          string         `json:"order"`
	Lease          units.Duration `json:"lease"`
	BackoffMin     units.Duration `json:"backoff_min"`
	BackoffMax     units.Duration `json:"backoff_max"`
	MaxAttempts    int            `json:"max_attempts"`
	DeadLetter     string         `json:"dead_letter"`
	Filter         string         `json:"filter"`
	SkipDuplicates units.Duration `json:"skip_duplicates"`
}

func groupSettingsOf(s groups.Settings) *GroupSettings {
	return &GroupSettings{
		Order: string(s.Order), Lease: units.Duration(s.Lease), BackoffMin: units.Duration(s.Backoff.Min), BackoffMax: units.Duration(s.Backoff.Max),
		MaxAttempts: s.MaxAttempts, DeadLetter: s.DeadLetter, Filter: s.Filter, SkipDuplicates: units.Duration(s.SkipDuplicates),
	}
}

// Adoption asks a destination to follow a group.
type Adoption struct {
	// The group gains those of these topics that it lacks.
	Topics []string `json:"topics"`
	// For a group that does not exist yet.
	Settings *GroupSettings `json:"settings,omitempty"`
	Moves    []Move         `json:"moves"`
}

// Configure makes a group's settings those that the adoption asks for.
func (a Adoption) Configure(s *groups.Settings) {
	if g := a.Settings; g != nil && len(s.Topics) == 0 {
		s.Order, s.Lease, s.MaxAttempts = groups.Order(g.Order), time.Duration(g.Lease), g.MaxAttempts
		s.Backoff = groups.Backoff{Min: time.Duration(g.BackoffMin), Max: time.Duration(g.BackoffMax)}
		s.DeadLetter, s.Filter, s.SkipDuplicates = g.DeadLetter, g.Filter, time.Duration(g.SkipDuplicates)
	}
	s.Topics = slices.Concat(s.Topics, a.Topics)
}

// Move is where a group belongs in one partition of a destination.
type Move struct {
	Offset
	Name string `json:"-"`
	// The group's offset at the source.
	Source int64 `json:"source"`
	// Records that the group at the source cannot have read.
	Foreign Span `json:"foreign,omitempty,omitzero"`
}

// Note remembers a move, so that a seek at the source can be told from progress at the destination.
type Note struct {
	Source int64 `json:"source"`
	Offset int64 `json:"offset"`
}

// From returns where a group that is at committed must go, and whether foreign
// records keep it short of the move. It goes back only if it has gone back at
// the source, is still where the last move left it, and has no other source.
func (m Move) From(committed int64, last Note) (offset int64, held bool) {
	offset = m.Offset.Offset
	if held = committed < m.Foreign.To && offset > max(committed, m.Foreign.From); held {
		offset = m.Foreign.From
	}
	if last.Offset == committed && m.Source < last.Source && m.Foreign == (Span{}) {
		return offset, false
	}
	return max(offset, committed), held
}

// GroupState says what came of an Adoption.
type GroupState string

// The states.
const (
	GroupFollowing GroupState = "following"
	// GroupActive is in use at the destination, and was left alone.
	GroupActive GroupState = "active"
	// GroupHeld stopped before records that are not from this source.
	GroupHeld GroupState = "held"
)

// Groups implements Site.
func (l Local) Groups(ctx context.Context, s Selection) ([]Group, error) {
	stored, err := l.Coordinator.Stored(ctx)
	if err != nil {
		return nil, err
	}
	var selected []Group
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		settings := stored[name]
		if !s.Has(name) || slices.ContainsFunc(settings.Topics, func(topic string) bool { return !l.allows(topic) }) {
			continue
		}
		offsets, err := l.Engine.Offsets(ctx, name)
		if err != nil {
			return nil, err
		}
		g := Group{Name: name, Topics: settings.Topics, Settings: groupSettingsOf(settings)}
		for p, offset := range offsets {
			g.Offsets = append(g.Offsets, Offset{Topic: p.Topic, Partition: p.Index, Offset: offset})
		}
		selected = append(selected, g)
	}
	return selected, nil
}

const notesPrefix = "mirror-group/" // + group + "/"

// Adopt implements Site. It fails with broker.CodeNotOwner on a gateway that does not own the group.
func (l Local) Adopt(ctx context.Context, group string, a Adoption) (GroupState, error) {
	state, key := GroupFollowing, notesPrefix+group+"/"
	adopted, err := l.Coordinator.Adopt(ctx, group, a.Configure, func(offsets map[broker.Partition]int64) ([]broker.State, error) {
		stored, err := l.Engine.State(ctx, key)
		var last map[string]Note
		if err == nil && len(stored) > 0 {
			err = json.Unmarshal(stored[0].Value, &last)
		}
		if err != nil {
			return nil, err
		}
		notes := map[string]Note{}
		for _, m := range a.Moves {
			p := broker.Partition{Topic: m.Topic, Index: m.Partition}
			committed, reads := offsets[p]
			if !reads {
				continue
			}
			name := fmt.Sprintf("%s/%d", p.Topic, p.Index)
			offset, held := m.From(committed, last[name])
			if offsets[p] = offset; held {
				state = GroupHeld
			}
			if offset != committed || offset == last[name].Offset {
				notes[name] = Note{Source: m.Source, Offset: offset}
			}
		}
		value, err := json.Marshal(notes)
		return []broker.State{{Key: key, Value: value}}, err
	})
	if !adopted {
		state = GroupActive
	}
	return state, err
}

func (l Local) dropStaleNotes(ctx context.Context, commit *broker.Commit) error {
	notes, err := l.Engine.State(ctx, notesPrefix)
	if err != nil || len(notes) == 0 {
		return err
	}
	names, err := l.Coordinator.Names(ctx)
	for _, s := range notes {
		if _, exists := slices.BinarySearch(names, strings.TrimSuffix(s.Key[len(notesPrefix):], "/")); !exists {
			commit.State = append(commit.State, broker.State{Key: s.Key})
		}
	}
	return err
}
