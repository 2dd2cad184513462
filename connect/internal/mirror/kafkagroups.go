package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eventweir/weir/internal/site"
)

// notePrefix and the group's offset at the source are the metadata of an offset
// that a mirror has set. A consumer's own commit replaces them.
const notePrefix = "weir-mirror:"

func (c *cluster) Groups(ctx context.Context, s site.Selection) (groups []site.Group, _ error) {
	listed, err := c.admin.ListGroups(ctx)
	names := slices.DeleteFunc(listed.Groups(), func(name string) bool { return !s.Has(name) })
	if err != nil || len(names) == 0 {
		return nil, err
	}
	// Ids on both sides of the offsets show that those are not of an earlier or a later topic.
	before, err := c.describe(ctx, nil)
	if err != nil {
		return nil, err
	}
	fetched := c.admin.FetchManyOffsets(ctx, names...)
	after, err := c.describe(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := fetched[name].Err; err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("group %q: %w", name, err)
		}
		g := site.Group{Name: name}
		for _, o := range fetched[name].Fetched.Sorted() {
			if o.Err != nil {
				return nil, fmt.Errorf("group %q, topic %q: %w", name, o.Topic, o.Err)
			}
			if t, exists := before.topics[o.Topic]; exists && t.ID == after.topics[o.Topic].ID && o.At >= 0 {
				g.Topics = append(g.Topics, o.Topic)
				g.Offsets = append(g.Offsets, site.Offset{Topic: t.ID, Partition: o.Partition, Offset: o.At})
			}
		}
		g.Topics = slices.Compact(g.Topics)
		groups = append(groups, g)
	}
	return groups, nil
}

// Adopt relies on Kafka to refuse the commit if a member has joined meanwhile.
func (c *cluster) Adopt(ctx context.Context, group string, a site.Adoption) (site.GroupState, error) {
	described, err := c.admin.DescribeGroups(ctx, group)
	if err := cmp.Or(err, described[group].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return "", err
	}
	if len(described[group].Members) > 0 {
		return site.GroupActive, nil
	}
	present, err := c.admin.FetchOffsets(ctx, group)
	if err := cmp.Or(err, present.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return "", err
	}
	state, moved := site.GroupFollowing, kadm.Offsets{}
	for _, m := range a.Moves {
		at, has := present.Lookup(m.Name, m.Partition)
		var last site.Note
		if source, noted := strings.CutPrefix(at.Metadata, notePrefix); noted {
			last.Source, _ = strconv.ParseInt(source, 10, 64) // 0 never moves a group back
			last.Offset = at.At
		}
		offset, held := m.From(max(at.At, 0), last)
		if held {
			state = site.GroupHeld
		}
		if !has || offset != at.At { // even 0 is committed, or a consumer might begin at the end
			moved.Add(kadm.Offset{Topic: m.Name, TopicID: kadm.TopicID(m.Topic), Partition: m.Partition, At: offset, LeaderEpoch: -1, Metadata: notePrefix + strconv.FormatInt(m.Source, 10)})
		}
	}
	if len(moved) == 0 {
		return state, nil
	}
	committed, err := c.admin.CommitOffsets(ctx, group, moved)
	if err = cmp.Or(err, committed.Error()); errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress) {
		return site.GroupActive, nil
	}
	return state, err
}
