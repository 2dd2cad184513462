package mirror

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/site"
)

// recheckInterval is how often a group is adopted again although its source has not moved.
const recheckInterval = time.Minute

// followed is the last adoption of a group that left nothing to do.
type followed struct {
	adoption site.Adoption
	at       time.Time
}

// followGroups translates the offsets of the selected groups that this gateway owns.
func (m *mirror) followGroups(ctx context.Context, checkpoints map[site.Key]*site.Checkpoint) (progress []GroupProgress, _ error) {
	if len(m.definition.Groups) == 0 {
		return nil, nil
	}
	groups, err := m.source.Groups(ctx, site.Selection{Include: m.definition.Groups, Exclude: m.definition.ExcludeGroups})
	if err != nil {
		return nil, fmt.Errorf("list the source's groups: %w", err)
	}
	routes := map[string]*route{}
	for i := range m.routes {
		routes[m.routes[i].from.Name] = &m.routes[i]
	}
	last := m.followed
	m.followed = map[string]followed{}
	for _, g := range groups {
		if !slices.ContainsFunc(g.Topics, func(topic string) bool { return routes[topic] != nil }) || !m.isHere(ctx, broker.GroupName(g.Name)) {
			continue
		}
		p := GroupProgress{Name: g.Name, State: string(site.GroupFollowing)}
		if a, was := m.translate(g, routes, checkpoints), last[g.Name]; time.Since(was.at) < recheckInterval && reflect.DeepEqual(a, was.adoption) {
			m.followed[g.Name] = was
		} else if state, err := m.destination.Adopt(ctx, g.Name, a); err != nil {
			p.State, p.Problem = "failed", err.Error()
			m.job.Warn(fmt.Errorf("group %q: %w", g.Name, err))
		} else if p.State = string(state); state == site.GroupFollowing {
			m.followed[g.Name] = followed{adoption: a, at: time.Now()}
		}
		progress = append(progress, p)
	}
	return progress[:min(len(progress), maxListed)], nil
}

func (m *mirror) translate(g site.Group, routes map[string]*route, checkpoints map[site.Key]*site.Checkpoint) site.Adoption {
	offsets := make(map[broker.Partition]int64, len(g.Offsets))
	for _, at := range g.Offsets {
		offsets[broker.Partition{Topic: at.Topic, Index: at.Partition}] = at.Offset
	}
	a := site.Adoption{Settings: g.Settings}
	for _, topic := range g.Topics {
		r := routes[topic]
		// A topic that is not copied stays in the group, so that the same poll works at both ends.
		if m.definition.topics().Has(topic) {
			topic = m.definition.copyOf(topic)
		}
		if a.Topics = append(a.Topics, topic); r == nil {
			continue
		}
		for i := range r.partitions() {
			if c := checkpoints[r.key(i)]; c != nil {
				source := offsets[broker.Partition{Topic: r.from.ID, Index: i}]
				at := site.Offset{Topic: r.to.ID, Partition: i, Offset: c.Translate(source)}
				a.Moves = append(a.Moves, site.Move{Offset: at, Name: r.to.Name, Source: source, Foreign: c.Foreign})
			}
		}
	}
	return a
}
