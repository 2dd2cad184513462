package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eventweir/weir/internal/pgclient"
)

// Postgres lets anyone publish a table whose rows it cannot identify, and then
// fails the application's UPDATE and DELETE. The checks here ask beforehand what
// its executor asks then (CheckCmdReplicaIdentity), of every partition.

const breaksWrites = "the application's UPDATE and DELETE fail while it is published"

func (r *relation) withLeaves() []*relation { return append([]*relation{r}, r.leaves...) }

func (r *relation) alter(action string) string { return "ALTER TABLE " + r.name.SQL() + " " + action }

// checkLogged checks that all of a table's changes reach the WAL.
func (v *verdict) checkLogged(table *relation) {
	for _, r := range table.withLeaves() {
		switch {
		case r.kind != kindTable && r.kind != kindPartitioned:
			v.refuse("partition %s of table %s is a foreign table, whose changes Postgres cannot see: name the other partitions instead", r.name, table.name)
		case !r.logged:
			v.prescribe(r.alter("SET LOGGED"), "table %s is unlogged, so its changes cannot be captured", r.name)
		}
	}
}

// checkIdentity reports whether updates and deletes of m will work, and will say
// which row they changed.
func (v *verdict) checkIdentity(m member) bool {
	before := len(v.problems)
	if !m.isFull() && len(m.identity()) == 0 {
		sql, how := identify(m.relation)
		v.prescribe(sql, "table %s %s, so %s: %s", m.name, m.lack(), breaksWrites, how)
		return false
	}
	for _, leaf := range m.leaves {
		v.checkLeaf(m.relation, leaf)
	}
	// A partition may be FULL where its root is not.
	for _, r := range m.withLeaves() {
		hidden := without(without(r.identity(), r.plainColumns()), m.carried)
		if len(hidden) > 0 && (!r.isFull() || v.server.version >= generatedIdentityVersion) {
			v.refuseGenerated(m, r, hidden)
			break
		}
	}
	if m.kind == kindPartitioned && m.replicaIdentity != identityDefault {
		v.warnings = append(v.warnings, fmt.Sprintf("a new partition of table %s does not inherit its replica identity: "+
			"set that when creating one, or the application's UPDATE and DELETE can fail on it", m.name))
	}
	return len(v.problems) == before
}

// lack says why r has no replica identity.
func (r *relation) lack() string {
	switch {
	case r.replicaIdentity == identityIndex:
		return "has lost the index that was its replica identity"
	case r.replicaIdentity != identityDefault:
		return "has REPLICA IDENTITY NOTHING"
	case r.deferrable:
		return "has a deferrable primary key, which is no replica identity"
	}
	return "has no primary key or other replica identity"
}

// identify returns the cheapest statements that give r a replica identity, and
// what they do.
func identify(r *relation) (sql, how string) {
	switch {
	case len(r.primaryKey) > 0 && !r.deferrable:
		return r.alter("REPLICA IDENTITY DEFAULT"), "identify its rows by the primary key"
	case r.uniqueIndex != "" && r.kind == kindTable:
		return r.alter("REPLICA IDENTITY USING INDEX " + pgclient.QuoteIdentifier(r.uniqueIndex)), "identify its rows by its unique index"
	}
	return fullSQL(r), "give it a plain primary key, or log whole rows"
}

// fullSQL names each partition too, since the setting does not reach them.
func fullSQL(table *relation) string {
	var sql []string
	for _, r := range table.withLeaves() {
		if !r.isFull() {
			sql = append(sql, r.alter("REPLICA IDENTITY FULL"))
		}
	}
	return strings.Join(sql, "; ")
}

// checkLeaf checks a partition against its root. An old row holds what the
// partition logs, but the stream labels it with the root's replica identity, so
// anything that the partition leaves out would pass for NULL.
func (v *verdict) checkLeaf(root, leaf *relation) {
	if leaf.kind != kindTable || leaf.isFull() || !root.isFull() && covers(leaf.identity(), root.identity()) {
		return
	}
	sql := fullSQL(leaf)
	if root.replicaIdentity == identityDefault {
		sql, _ = identify(leaf)
	}
	if len(leaf.identity()) == 0 {
		v.prescribe(sql, "partition %s of table %s %s, so %s", leaf.name, root.name, leaf.lack(), breaksWrites)
	} else {
		v.prescribe(sql, "partition %s logs less of an old row than the replica identity of table %s promises", leaf.name, root.name)
	}
}

// refuseGenerated refuses r, which is m or a partition of it, for a replica
// identity with generated columns that the stream leaves out.
func (v *verdict) refuseGenerated(m member, r *relation, hidden []string) {
	problem := fmt.Sprintf("the replica identity of table %s has the generated column %s, which is not streamed", r.name, hidden[0])
	if v.server.version < generatedIdentityVersion {
		v.prescribe(fullSQL(m.relation), "%s, so a delete would not say which row it removed", problem)
		return
	}
	v.refuse("%s, so %s: identify its rows by other columns, or name a publication created WITH (publish_generated_columns = stored)", problem, breaksWrites)
}

// checkSelection checks the column list and row filter that a DBA gave m.
func (v *verdict) checkSelection(p *publication, m member) {
	// The table is added back whole: widening a column list or a filter in part is
	// the DBA's choice to make.
	republish := p.alter("DROP TABLE ONLY "+m.name.SQL()) + "; " + p.alter("ADD TABLE ONLY "+m.name.SQL())
	violates := func(rule func(*relation) bool) bool {
		return slices.ContainsFunc(m.withLeaves(), func(r *relation) bool { return r.kind == kindTable && rule(r) })
	}
	switch {
	case m.listed && violates(func(r *relation) bool { return r.isFull() || !covers(m.carried, r.identity()) }):
		v.prescribe(republish, "publication %s has a column list for table %s that does not cover its replica identity (no list covers FULL), so %s: "+
			"publish every column, and exclude or mask columns in the source", p.name, m.name, breaksWrites)
	case violates(func(r *relation) bool { return !covers(r.identity(), m.filtered) }):
		sql, how := fullSQL(m.relation), "log whole rows"
		if m.listed { // Which FULL would invalidate.
			sql, how = republish, "publish the whole table, and exclude or mask columns in the source"
		}
		v.prescribe(sql, "publication %s has a row filter for table %s that reads columns outside its replica identity, so %s: %s",
			p.name, m.name, breaksWrites, how)
	}
}
