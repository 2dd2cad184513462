package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/site"
)

// route is a topic at the source, and its copy.
type route struct {
	from site.Entry
	// to has only a name, or too few partitions, if there is a problem.
	to      site.Topic
	problem error
}

func (r *route) key(partition int32) site.Key {
	return site.Key{Source: r.from.ID, Topic: r.to.ID, Partition: partition}
}

// partitions is how many can be copied.
func (r *route) partitions() int32 { return min(r.from.Partitions, r.to.Partitions) }

// leg is what a lane needs in order to copy one partition.
type leg struct {
	site.Key
	sourceName string
	to         site.Topic
	here, next site.Hop
	skipCopies bool
	markers    bool
}

// plan finds the selected topics, makes their copies ready, and tells the lanes.
func (m *mirror) plan(ctx context.Context) error {
	sources, err := m.source.Topics(ctx, site.Query{Selection: m.definition.topics(), Offsets: true})
	if err != nil {
		m.withdrawDeselected()
		return fmt.Errorf("list the source's topics: %w", err)
	}
	copies, err := m.destination.Topics(ctx, site.Query{Selection: m.copies()})
	if err != nil {
		m.withdrawDeselected()
		return fmt.Errorf("list the destination's topics: %w", err)
	}
	if sources.Site == copies.Site {
		return errSameSite
	}
	existing := make(map[string]site.Topic, len(copies.Topics))
	for _, t := range copies.Topics {
		existing[t.Name] = t.Topic
	}
	var routes []route
	var legs [site.Lanes][]leg
	for _, from := range sources.Topics {
		if m.isEcho(from) {
			continue
		}
		r := m.prepare(ctx, from, existing)
		here, next := site.HopAt(sources.Site, from.ID), site.HopAt(copies.Site, r.to.ID)
		for i := range r.partitions() {
			l := leg{Key: r.key(i), sourceName: from.Name, to: r.to, here: here, next: next, skipCopies: m.definition.SkipCopies, markers: copies.Markers}
			legs[l.Lane()] = append(legs[l.Lane()], l)
		}
		routes = append(routes, r)
	}
	m.noticeDeletions(routes)
	m.routes = routes
	for i, l := range m.lanes {
		l.assign(legs[i])
	}
	return nil
}

// withdrawDeselected applies the definition as far as it can with no new survey.
func (m *mirror) withdrawDeselected() {
	for _, l := range m.lanes {
		l.assign(slices.DeleteFunc(slices.Clone(l.current().legs), func(l leg) bool {
			return !m.definition.topics().Has(l.sourceName) || m.definition.copyOf(l.sourceName) != l.to.Name
		}))
	}
}

// copies selects at least the names that the copies can have.
func (m *mirror) copies() (s site.Selection) {
	for _, pattern := range m.definition.Topics {
		s.Include = append(s.Include, m.definition.Prefix+pattern)
	}
	for _, name := range m.definition.Rename {
		s.Include = append(s.Include, name)
	}
	return s
}

// isEcho reports whether a topic may be this mirror's own copy, come back under a
// longer name. Such a topic stays empty, since its records are not copied back,
// and to copy it would make topics without end. One that has events is no echo.
func (m *mirror) isEcho(t site.Entry) bool {
	d := &m.definition
	return d.Prefix != "" && strings.Contains(t.Name, d.Prefix) && !slices.Contains(d.Topics, t.Name) &&
		!slices.ContainsFunc(t.Offsets, func(s site.Span) bool { return s.To > 0 })
}

// prepare creates or grows a topic's copy.
func (m *mirror) prepare(ctx context.Context, from site.Entry, existing map[string]site.Topic) route {
	name := m.definition.copyOf(from.Name)
	r := route{from: from, to: existing[name]}
	r.to.Name = name
	switch r.problem = broker.CheckName("topic", name); {
	case r.problem != nil:
	case r.to.ID == from.ID:
		r.to.Partitions, r.problem = 0, errors.New("the destination has this very topic, as after a restore of the source's backup; delete it there, or give the copy another name")
	case r.to.Partitions < from.Partitions:
		if to, err := m.destination.EnsureTopic(ctx, name, from.Settings); err != nil {
			r.problem = fmt.Errorf("its copy %q needs %d partitions, and cannot be created or grown: %w", name, from.Partitions, err)
		} else {
			r.to, existing[name] = to, to
		}
	}
	return r
}

func (m *mirror) noticeDeletions(routes []route) {
	present := make(map[string]*route, len(routes))
	for i := range routes {
		present[routes[i].from.Name] = &routes[i]
	}
	for _, was := range m.routes {
		switch name, is := was.from.Name, present[was.from.Name]; {
		case is == nil && m.definition.topics().Has(name):
			m.notify(name, noticeDeleted)
		case is != nil && is.to.Name == was.to.Name && is.to.ID != was.to.ID && is.partitions() > 0 && was.partitions() > 0:
			m.notify(name, "its copy was deleted, and is being made again from the source's start")
		}
	}
}
