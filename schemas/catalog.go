package schemas

import (
	"maps"
	"slices"

	"github.com/eventweir/weir/broker"
)

// Latest stands for the highest version number.
const Latest int32 = -1

// Catalog is the registry at one moment. It is immutable. Where a method takes
// withDeleted, that includes the versions that have been soft-deleted.
type Catalog struct {
	head     head
	schemas  map[int32]*Schema
	subjects map[string]*subject
	bindings map[broker.TopicID]string
	bytes    int
}

// Version is a schema's place in a subject.
type Version struct {
	Subject string
	Number  int32
	Deleted bool
	*Schema
}

// Schema finds a schema by id.
func (c *Catalog) Schema(id int32) (*Schema, error) {
	if s := c.schemas[id]; s != nil {
		return s, nil
	}
	return nil, broker.Errorf(CodeSchemaNotFound, "schema %d not found", id)
}

// SubjectOf returns the subject to which a topic is bound, or "".
func (c *Catalog) SubjectOf(topic broker.TopicID) string { return c.bindings[topic] }

// Subjects lists those that have a version, sorted.
func (c *Catalog) Subjects(withDeleted bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.subjects)), func(name string) bool {
		return !slices.ContainsFunc(c.subjects[name].Versions, func(e entry) bool { return withDeleted || !e.Deleted })
	})
}

// subject returns a copy that may be changed, which is empty if there is none.
func (c *Catalog) subject(name string) subject {
	s := c.subjects[name]
	if s == nil {
		return subject{}
	}
	return subject{Versions: slices.Clone(s.Versions), Settings: s.Settings}
}

func (c *Catalog) entries(name string) []entry {
	if s := c.subjects[name]; s != nil {
		return s.Versions
	}
	return nil
}

func (c *Catalog) version(subject string, e entry) Version {
	return Version{Subject: subject, Number: e.Number, Deleted: e.Deleted, Schema: c.schemas[e.ID]}
}

func (c *Catalog) versions(subject string, withDeleted bool) (versions []Version) {
	for _, e := range c.entries(subject) {
		if withDeleted || !e.Deleted {
			versions = append(versions, c.version(subject, e))
		}
	}
	return versions
}

func subjectNotFound(subject string) error {
	return broker.Errorf(CodeSubjectNotFound, "subject %.256q not found", subject)
}

// Versions lists a subject's, oldest first.
func (c *Catalog) Versions(subject string, withDeleted bool) ([]Version, error) {
	if versions := c.versions(subject, withDeleted); len(versions) > 0 {
		return versions, nil
	}
	return nil, subjectNotFound(subject)
}

// Version finds a version by its number, or the Latest.
func (c *Catalog) Version(subject string, number int32, withDeleted bool) (Version, error) {
	exists := false
	for _, e := range slices.Backward(c.entries(subject)) {
		if e.Deleted && !withDeleted {
			continue
		}
		if exists = true; number == Latest || number == e.Number {
			return c.version(subject, e), nil
		}
	}
	if !exists {
		return Version{}, subjectNotFound(subject)
	}
	return Version{}, broker.Errorf(CodeVersionNotFound, "version %d of subject %q not found", number, subject)
}

// VersionOf finds the newest version of a subject that is the schema of an id.
func (c *Catalog) VersionOf(subject string, id int32, withDeleted bool) (Version, error) {
	for _, e := range slices.Backward(c.entries(subject)) {
		if e.ID == id && (withDeleted || !e.Deleted) {
			return c.version(subject, e), nil
		}
	}
	return Version{}, broker.Errorf(CodeSchemaNotFound, "schema %d not found in subject %.256q", id, subject)
}

// Lookup finds the version of a subject that is a definition, however that is written.
func (c *Catalog) Lookup(subject string, d Definition, withDeleted bool) (Version, error) {
	if _, err := c.Version(subject, Latest, withDeleted); err != nil {
		return Version{}, err
	}
	s, err := c.prepare(d)
	if err != nil {
		return Version{}, err
	}
	if v, found := c.find(subject, s, withDeleted); found {
		return v, nil
	}
	return Version{}, broker.Errorf(CodeSchemaNotFound, "schema not found in subject %q", subject)
}

func (c *Catalog) find(subject string, s *Schema, withDeleted bool) (Version, bool) {
	for _, e := range slices.Backward(c.entries(subject)) {
		if c.schemas[e.ID].digest == s.digest && (withDeleted || !e.Deleted) {
			return c.version(subject, e), true
		}
	}
	return Version{}, false
}

// prepare is newSchema with each reference to the Latest given its number.
func (c *Catalog) prepare(d Definition) (*Schema, error) {
	if len(d.References) > maxImports {
		return nil, invalidSchema("it has %d references; the limit is %d", len(d.References), maxImports)
	}
	d.References = slices.Clone(d.References)
	for i, ref := range d.References {
		if ref.Name == "" || slices.ContainsFunc(d.References[:i], func(other Reference) bool { return other.Name == ref.Name }) {
			return nil, invalidSchema("reference %d needs a name of its own", i)
		}
		if v, err := c.Version(ref.Subject, ref.Version, false); err == nil {
			d.References[i].Version = v.Number
		}
	}
	return newSchema(d)
}

// All lists every version, by subject and number.
func (c *Catalog) All(withDeleted bool) (versions []Version) {
	for _, subject := range slices.Sorted(maps.Keys(c.subjects)) {
		versions = append(versions, c.versions(subject, withDeleted)...)
	}
	return versions
}

// Referrers lists, in order, the ids of the schemas that refer to a version of a subject.
func (c *Catalog) Referrers(subject string, number int32, withDeleted bool) (ids []int32) {
	return c.referrers(subject, withDeleted)[number]
}

func (c *Catalog) referrers(subject string, withDeleted bool) map[int32][]int32 {
	byNumber := map[int32][]int32{}
	for _, s := range c.subjects {
		for _, e := range s.Versions {
			for _, ref := range c.schemas[e.ID].References {
				if ref.Subject == subject && (withDeleted || !e.Deleted) {
					byNumber[ref.Version] = append(byNumber[ref.Version], e.ID)
				}
			}
		}
	}
	for number, ids := range byNumber {
		slices.Sort(ids)
		byNumber[number] = slices.Compact(ids)
	}
	return byNumber
}
