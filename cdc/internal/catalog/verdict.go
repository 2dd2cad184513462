package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

// verdict collects what is wrong with a database. Its checks do no I/O.
type verdict struct {
	server   server
	problems []string
	warnings []string
}

// refuse notes a problem that no statement can fix.
func (v *verdict) refuse(format string, args ...any) {
	v.problems = append(v.problems, fmt.Sprintf(format, args...))
}

// prescribe notes a problem and its fix. The SQL ends the line, ready to paste.
func (v *verdict) prescribe(sql, format string, args ...any) {
	v.refuse("%s. Run: %s;", fmt.Sprintf(format, args...), sql)
}

func (v *verdict) err() error {
	if len(v.problems) == 0 {
		return nil
	}
	return broker.Errorf(supervise.CodeUnusable, "%s", strings.Join(v.problems, "\n"))
}

func (v *verdict) role() string { return pgclient.QuoteIdentifier(v.server.role) }

func (v *verdict) checkServer() {
	s := v.server
	if s.version < oldestVersion {
		v.refuse("the server is Postgres %d: upgrade it to %d or later", s.version/10000, oldestVersion/10000)
	} else if s.standby && s.version < standbyDecodingVersion {
		v.refuse("the server is a standby, which cannot decode changes before Postgres 16: connect to the primary")
	}
	if s.walLevel != "logical" {
		v.prescribe("ALTER SYSTEM SET wal_level = logical",
			"wal_level is %s, and change capture needs logical, which takes a restart of Postgres (a managed service has a parameter for it)", s.walLevel)
	}
	if s.maxSenders == 0 {
		v.prescribe("ALTER SYSTEM SET max_wal_senders = 10", "max_wal_senders is 0, and raising it takes a restart of Postgres")
	}
	if s.encoding == "SQL_ASCII" {
		v.prescribe("CREATE DATABASE "+pgclient.QuoteIdentifier(s.database+"_utf8")+" ENCODING 'UTF8' TEMPLATE template0",
			"database %s has the encoding SQL_ASCII, so one byte that is not UTF-8 would stop the stream for good: dump it, and restore it into a UTF8 database", s.database)
	}
	if s.mayBeSynchronous {
		v.warnings = append(v.warnings, "synchronous_standby_names matches Weir's connection, so Postgres can take it for a standby, "+
			"and acknowledge commits that no real one has: list the standbys by name")
	}
	if !s.mayReplicate {
		v.prescribe("ALTER ROLE "+v.role()+" REPLICATION", "role %s may not replicate (on Amazon RDS, grant it rds_replication instead)", s.role)
	}
}

func (v *verdict) checkSlot(name string, slot Slot, found bool) {
	s := v.server
	switch {
	case !found && s.slots >= s.maxSlots:
		v.prescribe(fmt.Sprintf("ALTER SYSTEM SET max_replication_slots = %d", s.maxSlots+10),
			"all %d replication slots are taken: drop one that is unused, or allow more, which takes a restart of Postgres", s.maxSlots)
	case found && (slot.Plugin != Plugin || slot.Database != s.database):
		v.refuse("replication slot %s exists, but is not a %s slot of database %s: give the source another slot", name, Plugin, s.database)
	}
}

// checkIsTable reports whether r, which was looked for under name, is a table.
func (v *verdict) checkIsTable(name Name, r *relation) bool {
	switch {
	case r == nil:
		v.refuse("table %s does not exist in database %s: create it, or correct the name (capitals need double quotes)", name, v.server.database)
	case r.kind != kindTable && r.kind != kindPartitioned:
		v.refuse("%s is not a table, and only tables can be captured: for a view, name the tables beneath it", name)
	default:
		return true
	}
	return false
}

// checkExisting checks a publication as it stands, and returns its tables.
func (v *verdict) checkExisting(name string, p *publication) []member {
	if p == nil {
		v.refuse("publication %s does not exist in database %s: give the source tables in its place, or have a DBA run CREATE PUBLICATION %s FOR TABLE ... WITH (publish_via_partition_root = true)",
			name, v.server.database, pgclient.QuoteIdentifier(name))
		return nil
	}
	for _, m := range p.members {
		v.checkLogged(m.relation)
		if p.needsIdentity && v.checkIdentity(m) {
			v.checkSelection(p, m)
		}
	}
	return p.members
}

// checkOwn checks that Weir can publish tables, and returns the statements that
// do. p is nil if the publication has yet to be created.
func (v *verdict) checkOwn(name string, p *publication, tables []member) []string {
	for _, t := range tables {
		v.checkLogged(t.relation)
		v.checkIdentity(t)
		for _, root := range tables {
			if slices.Contains(t.ancestors, root.oid) {
				v.refuse("table %s is a partition of %s, under whose name its changes appear: name only one of them", t.name, root.name)
			}
		}
	}
	if len(tables) == 0 {
		return nil
	}
	if p == nil {
		create := createSQL(name, tables)
		if obstacle := v.obstacle(p, tables); obstacle != "" {
			v.prescribe(create, "role %s cannot create publication %s, because %s: a DBA can create it instead", v.server.role, name, obstacle)
		}
		return []string{create, markSQL(name)}
	}
	sql := p.alterSQL(tables)
	if obstacle := v.obstacle(p, tables); obstacle != "" && len(sql) > 0 {
		v.prescribe(strings.Join(sql, "; "), "publication %s differs from the source's tables, and role %s cannot alter it, because %s: "+
			"name it as the source's publication to take it as it is, or have a DBA alter it", name, v.server.role, obstacle)
	}
	return sql
}

// obstacle says what keeps Weir from making p publish tables, if anything does.
func (v *verdict) obstacle(p *publication, tables []member) string {
	foreign := slices.IndexFunc(tables, func(t member) bool { return !t.owned || !t.reachable })
	switch {
	case p != nil && !p.managed:
		return "Weir did not create it"
	case p != nil && !p.owned:
		return "it does not own it"
	case v.server.readOnly:
		return "its sessions are read-only"
	case p == nil && !v.server.mayPublish:
		return "it lacks CREATE on database " + v.server.database
	case foreign >= 0:
		return fmt.Sprintf("it does not own table %s or cannot use its schema", tables[foreign].name)
	}
	return ""
}

// checkReadable checks that a snapshot will see every row of m.
func (v *verdict) checkReadable(m member) {
	role := v.server.role
	if !m.reachable {
		v.prescribe("GRANT USAGE ON SCHEMA "+pgclient.QuoteIdentifier(m.name.Schema)+" TO "+v.role(), "role %s may not use the schema of table %s", role, m.name)
	}
	if !covers(m.readable, m.carried) || !covers(m.readable, m.filtered) {
		privilege := "SELECT"
		if m.listed { // What the list withholds stays withheld.
			privilege += " (" + pgclient.QuoteList(slices.Concat(m.carried, without(m.filtered, m.carried))) + ")"
		}
		v.prescribe("GRANT "+privilege+" ON "+m.name.SQL()+" TO "+v.role(), "role %s may not read table %s: leave it out of the snapshot, or allow it", role, m.name)
	}
	if m.policed {
		v.prescribe("ALTER ROLE "+v.role()+" BYPASSRLS", "row-level security hides rows of table %s from role %s: leave it out of the snapshot, or exempt the role", m.name, role)
	}
}
