package cdc

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/cdc/internal/change"
	"github.com/eventweir/weir/cdc/internal/pgoutput"
)

// relations holds the tables that one stream has described.
type relations struct {
	source *source
	byOID  map[uint32]*relation
	// byTopic finds collisions among tables that appear while streaming.
	byTopic map[string]catalog.Table
	// generation counts transactions. A topic's settings hold for one.
	generation uint64
}

// relation is resolved by its first change, since the stream also describes
// partitions, whose changes then come under their root.
type relation struct {
	pgoutput.Relation
	resolved bool
	// table is nil if the source does not capture it.
	table      *change.Table
	generation uint64
}

func newRelations(s *source) *relations {
	return &relations{source: s, byOID: map[uint32]*relation{}, byTopic: map[string]catalog.Table{}}
}

func (rs *relations) describe(r pgoutput.Relation) {
	old := rs.byOID[r.OID]
	// Under a full identity, a new primary key does not show in the description.
	if old == nil || r.FullIdentity || old.FullIdentity || old.Schema != r.Schema || old.Name != r.Name || !slices.Equal(old.Columns, r.Columns) {
		rs.byOID[r.OID] = &relation{Relation: r}
	}
}

func (rs *relations) expireTopics() { rs.generation++ }

// table returns nil for a table that is not captured.
func (rs *relations) table(ctx context.Context, oid uint32) (_ *change.Table, err error) {
	r := rs.byOID[oid]
	switch {
	case r == nil:
		return nil, fmt.Errorf("the replication stream changes table %d without describing it", oid)
	case !r.resolved:
		r.table, err = rs.resolve(ctx, r.Relation)
	case r.table != nil && r.generation != rs.generation:
		r.table.Topic, err = rs.source.engine.TopicByID(ctx, r.table.Topic.ID)
	}
	if err != nil {
		return nil, err
	}
	r.resolved, r.generation = true, rs.generation
	return r.table, nil
}

func (rs *relations) resolve(ctx context.Context, r pgoutput.Relation) (*change.Table, error) {
	s, name := rs.source, catalog.Name{Schema: r.Schema, Table: r.Name}
	if !s.spec.mayCapture(s.configuredName(r.OID, name)) {
		return nil, nil
	}
	conn, err := catalog.Connect(ctx, s.job.Definition.Postgres)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	current, err := catalog.InspectOID(ctx, conn, r.OID)
	if err != nil {
		return nil, err
	}
	topic := s.spec.topicOf(name)
	if other, is := rs.byTopic[topic]; is && other.Name != name && other.OID != r.OID && s.spec.sharedTopic == "" {
		return nil, errCollision(other.Name, name, topic)
	}
	rs.byTopic[topic] = catalog.Table{OID: r.OID, Name: name}
	return s.newTable(ctx, conn, r, current)
}

// configuredName is the name by which the definition knows a table, so that
// renaming a table does not uncover its hidden columns.
func (s *source) configuredName(oid uint32, name catalog.Name) catalog.Name {
	if i := slices.IndexFunc(s.tables, func(t catalog.Table) bool { return t.OID == oid }); i >= 0 {
		return s.tables[i].Name
	}
	return name
}

// newTable applies the definition to a table as it was, r. Current is the table
// as it is now, which is the zero Table if it has been dropped.
func (s *source) newTable(ctx context.Context, conn *pgx.Conn, r pgoutput.Relation, current catalog.Table) (*change.Table, error) {
	name := catalog.Name{Schema: r.Schema, Table: r.Name}
	shape, err := shapeOf(r, current, s.spec.columns[s.configuredName(r.OID, name)], s.ledger.Hidden[r.OID])
	if err != nil {
		return nil, unusable("columns of %s: %w", name, err)
	}
	shape.Database, shape.Shared = s.ledger.Database, s.spec.sharedTopic != ""
	for i, column := range r.Columns {
		if shape.Columns[i].Type, err = s.types.Lookup(ctx, conn, column.Type); err != nil {
			return nil, err
		}
	}
	topic, err := s.ensureTopic(ctx, s.spec, s.spec.topicOf(name))
	if err != nil {
		return nil, err
	}
	return change.NewTable(shape, topic), nil
}

// shapeOf decides a table's key and hidden columns. Those that were hidden once,
// and that rules no longer name, are masked.
func shapeOf(r pgoutput.Relation, current catalog.Table, rules Columns, hidden []string) (change.Shape, error) {
	index := func(name string) int {
		return slices.IndexFunc(r.Columns, func(c pgoutput.Column) bool { return c.Name == name })
	}
	// A hidden column that r lacks may be there under an earlier or a later name.
	mayBeRenamed := false
	for _, name := range slices.Concat(rules.Exclude, rules.Mask) {
		if index(name) < 0 && !hasColumn(current, name) {
			return change.Shape{}, fmt.Errorf("the table no longer has the hidden column %q; give its new name, or remove it from the definition", name)
		}
		mayBeRenamed = mayBeRenamed || index(name) < 0
	}
	shape := change.Shape{Schema: r.Schema, Name: r.Name}
	key := keyOf(r, current, rules)
	if err := rules.checkKeyIsVisible(key); err != nil {
		return shape, err
	} else if slices.ContainsFunc(key, func(name string) bool { return slices.Contains(hidden, name) }) {
		key = nil
	}
	for _, name := range key {
		shape.Key = append(shape.Key, index(name))
	}
	for _, c := range r.Columns {
		suspect := mayBeRenamed && !hasColumn(current, c.Name) && !slices.Contains(key, c.Name)
		shape.Columns = append(shape.Columns, change.Column{
			Name: c.Name, Identity: c.Identity,
			Excluded: slices.Contains(rules.Exclude, c.Name), Masked: slices.Contains(rules.Mask, c.Name) || slices.Contains(hidden, c.Name) || suspect,
		})
	}
	return shape, nil
}

// keyOf prefers the configured key, then the catalog's, but only one that a
// delete carries. A full identity flags every column, so it is no key itself.
func keyOf(r pgoutput.Relation, current catalog.Table, rules Columns) []string {
	var all, identity []string
	for _, c := range r.Columns {
		if all = append(all, c.Name); c.Identity {
			identity = append(identity, c.Name)
		}
	}
	carried := identity
	if len(identity) == 0 { // such a table publishes only inserts
		carried = all
	}
	for _, key := range [][]string{rules.Key, current.Key} {
		if len(key) > 0 && !slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(carried, name) }) {
			return key
		}
	}
	if r.FullIdentity {
		return nil
	}
	return identity
}
