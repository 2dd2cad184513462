package cdc

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

// spec is a valid Definition with its names parsed and its defaults applied.
type spec struct {
	name              string
	slot, publication string
	// slotIsNamed says that the user chose the slot, which may then exist already.
	slotIsNamed bool
	sharedTopic string
	// tables is empty if the publication is not Weir's.
	tables      []catalog.Name
	snapshotAll bool
	snapshot    []catalog.Name
	columns     map[catalog.Name]Columns
}

// Validate reports the first mistake that shows without asking the database.
func (d Definition) Validate() error {
	_, err := newSpec("source", d)
	return err
}

func newSpec(name string, d Definition) (s *spec, err error) {
	s = &spec{
		name: name, slot: cmp.Or(d.Slot, defaultSlot(name)), slotIsNamed: d.Slot != "", sharedTopic: d.Topic,
		snapshotAll: !d.Snapshot.Off && len(d.Snapshot.Tables) == 0,
	}
	s.publication = cmp.Or(d.Publication, s.slot)
	if err := checkScalars(d); err != nil {
		return nil, err
	}
	if s.tables, err = parseTables("tables", d.Tables); err != nil {
		return nil, err
	}
	if !d.Snapshot.Off {
		if s.snapshot, err = parseTables("snapshot", d.Snapshot.Tables); err != nil {
			return nil, err
		}
	}
	for i, table := range s.snapshot {
		if !s.mayCapture(table) {
			return nil, supervise.Invalid(fmt.Sprintf("snapshot[%d]", i), "%s is not one of tables", table)
		}
	}
	if err := s.checkTopics(s.tables); err != nil {
		return nil, supervise.Invalid("tables", "%v", err)
	}
	return s, s.parseColumns(d.Columns)
}

func checkScalars(d Definition) error {
	switch {
	case d.Postgres == "":
		return supervise.Invalid("postgres", "give a connection string, such as postgres://user:password@host/database")
	case len(d.Tables) == 0 && d.Publication == "":
		return supervise.Invalid("tables", "list the tables to capture, or name an existing publication")
	case len(d.Tables) > 0 && d.Publication != "":
		return supervise.Invalid("publication", "give tables or publication, not both")
	case len(d.Publication) > pgclient.MaxIdentifierBytes || strings.ContainsRune(d.Publication, 0):
		return supervise.Invalid("publication", "a name in Postgres has up to %d bytes, none of them zero", pgclient.MaxIdentifierBytes)
	case len(d.Slot) > pgclient.MaxIdentifierBytes || strings.Map(slotRune, d.Slot) != d.Slot:
		return supervise.Invalid("slot", "use up to %d lower-case letters, digits and underscores", pgclient.MaxIdentifierBytes)
	}
	if err := pgclient.CheckDSN(d.Postgres); err != nil {
		return supervise.Invalid("postgres", "%v", err)
	}
	if err := broker.CheckName("topic", d.Topic); err != nil && d.Topic != "" {
		return supervise.Invalid("topic", "%v", err)
	}
	return nil
}

func parseTables(path string, texts []string) ([]catalog.Name, error) {
	var names []catalog.Name
	for i, text := range texts {
		name, err := pgclient.ParseName(text)
		if err == nil && slices.Contains(names, name) {
			err = fmt.Errorf("%s is listed twice", name)
		}
		if err != nil {
			return nil, supervise.Invalid(fmt.Sprintf("%s[%d]", path, i), "%v", err)
		}
		names = append(names, name)
	}
	return names, nil
}

func (s *spec) parseColumns(byTable map[string]Columns) error {
	s.columns = map[catalog.Name]Columns{}
	for _, text := range slices.Sorted(maps.Keys(byTable)) {
		path, columns := "columns."+text, byTable[text]
		name, err := pgclient.ParseName(text)
		if err != nil {
			return supervise.Invalid(path, "%v", err)
		} else if !s.mayCapture(name) {
			return supervise.Invalid(path, "%s is not one of tables", name)
		} else if _, twice := s.columns[name]; twice {
			return supervise.Invalid(path, "%s is listed twice", name)
		}
		all := slices.Concat(columns.Key, columns.Exclude, columns.Mask)
		for i, column := range all {
			if slices.Contains(all[:i], column) {
				return supervise.Invalid(path, "column %q is listed twice; it can be in one of key, exclude and mask", column)
			}
		}
		s.columns[name] = columns
	}
	return nil
}

func (s *spec) ownsPublication() bool { return len(s.tables) > 0 }

func (s *spec) mayCapture(table catalog.Name) bool {
	return !s.ownsPublication() || slices.Contains(s.tables, table)
}

func (s *spec) snapshots(table catalog.Name) bool {
	return s.snapshotAll || slices.Contains(s.snapshot, table)
}

func (s *spec) request() catalog.Request {
	return catalog.Request{Publication: s.publication, Tables: s.tables, Slot: s.slot, Snapshot: s.snapshots}
}

// checkTables compares the definition with the tables that the database has.
func (s *spec) checkTables(tables []catalog.Table) error {
	names := make([]catalog.Name, len(tables))
	for i, table := range tables {
		if err := s.columns[table.Name].check(table); err != nil {
			return unusable("columns of %s: %w", table.Name, err)
		}
		names[i] = table.Name
	}
	for _, name := range slices.AppendSeq(slices.Clone(s.snapshot), maps.Keys(s.columns)) {
		if !slices.Contains(names, name) {
			return unusable("publication %q has no table %s; remove it from snapshot and columns, or publish it", s.publication, name)
		}
	}
	if err := s.checkTopics(names); err != nil {
		return unusable("%w", err)
	}
	return nil
}

func (c Columns) check(table catalog.Table) error {
	for _, name := range slices.Concat(c.Key, c.Exclude, c.Mask) {
		if !hasColumn(table, name) {
			return fmt.Errorf("the table publishes no column %q; correct the definition", name)
		}
	}
	for _, name := range c.Key {
		if len(table.Identity) > 0 && !slices.Contains(table.Identity, name) {
			return fmt.Errorf("a delete would not carry the key column %q; choose another, or run: ALTER TABLE %s REPLICA IDENTITY FULL", name, table.Name.SQL())
		}
	}
	if len(c.Key) > 0 {
		return nil
	}
	return c.checkKeyIsVisible(table.Key)
}

func (c Columns) hides(column string) bool {
	return slices.Contains(c.Exclude, column) || slices.Contains(c.Mask, column)
}

func (c Columns) checkKeyIsVisible(key []string) error {
	if i := slices.IndexFunc(key, c.hides); i >= 0 {
		return fmt.Errorf("%q would show in every event's key; give other columns as key, or stop hiding it", key[i])
	}
	return nil
}

func hasColumn(table catalog.Table, name string) bool {
	return slices.ContainsFunc(table.Columns, func(c catalog.Column) bool { return c.Name == name })
}

// defaultSlot differs for any two names, though a slot's alphabet is smaller.
func defaultSlot(source string) string {
	slot := "weir_" + strings.Map(slotRune, source)
	if slot == "weir_"+source && len(slot) <= pgclient.MaxIdentifierBytes {
		return slot
	}
	return fmt.Sprintf("%.54s_%08x", slot, uint32(xxh3.HashString(source)))
}

func slotRune(r rune) rune {
	switch {
	case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
		return r
	case 'A' <= r && r <= 'Z':
		return r - 'A' + 'a'
	}
	return '_'
}

func unusable(format string, args ...any) error {
	return broker.Errorf(supervise.CodeUnusable, format, args...)
}
