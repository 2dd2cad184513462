package registry

import (
	"slices"
	"strconv"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/schemas"
)

type definition struct {
	// Type is left out for Avro.
	Type       schemas.Type        `json:"schemaType,omitempty"`
	References []schemas.Reference `json:"references,omitempty"`
	Schema     string              `json:"schema"`
}

func definitionOf(s *schemas.Schema) definition {
	d := definition{Schema: s.Text, References: s.References}
	if s.Type != schemas.Avro {
		d.Type = s.Type
	}
	return d
}

type place struct {
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

type version struct {
	place
	ID int32 `json:"id"`
	definition
	Deleted bool `json:"deleted,omitzero"`
}

func versionOf(v schemas.Version) version {
	return version{place: place{v.Subject, v.Number}, ID: v.ID, definition: definitionOf(v.Schema), Deleted: v.Deleted}
}

// schema finds the path's. Any caller may, since a record names only an id.
func (r *request) schema() (*schemas.Schema, error) {
	id, err := strconv.ParseInt(r.Param("id"), 10, 32)
	if err != nil {
		return nil, broker.Errorf(schemas.CodeSchemaNotFound, "schema %.32q not found; an id is a number", r.Param("id"))
	}
	return r.registry.Schema(r.Context(), int32(id))
}

func (r *request) getSchema() error {
	s, err := r.schema()
	if err != nil {
		return err
	}
	return send(r, definitionOf(s))
}

func (r *request) getSchemaText() error {
	s, err := r.schema()
	if err != nil {
		return err
	}
	return r.Send(ContentType, []byte(s.Text))
}

// visibleVersions lists those that the caller may see and the query selects.
func (r *request) visibleVersions() ([]schemas.Version, error) {
	c, err := r.catalog()
	if err != nil {
		return nil, err
	}
	visible, err := r.visibility(c)
	prefix := strings.TrimPrefix(strings.TrimPrefix(r.query("subjectPrefix"), ":*:"), ":.:")
	return slices.DeleteFunc(c.All(r.withDeleted()), func(v schemas.Version) bool {
		return !strings.HasPrefix(v.Subject, prefix) || !visible(v.Subject)
	}), err
}

// newest keeps the last version of each subject.
func newest(versions []schemas.Version) (last []schemas.Version) {
	for i, v := range versions {
		if i+1 == len(versions) || versions[i+1].Subject != v.Subject {
			last = append(last, v)
		}
	}
	return last
}

func (r *request) listSchemas() error {
	const maxTextBytes = 64 << 20 // many subjects can share one large schema
	versions, err := r.visibleVersions()
	if err != nil {
		return err
	}
	if r.flag("latestOnly") {
		versions = newest(versions)
	}
	versions, bytes := page(r, versions), 0
	for _, v := range versions {
		if bytes += len(v.Text); bytes > maxTextBytes {
			return broker.Errorf(broker.CodeTooLarge, "those schemas take more than %d MiB; ask for fewer, with limit and offset", maxTextBytes>>20)
		}
	}
	return send(r, convert(versions, versionOf))
}

func (r *request) versionsOfSchema() ([]schemas.Version, error) {
	s, err := r.schema()
	if err != nil {
		return nil, err
	}
	versions, err := r.visibleVersions()
	return slices.DeleteFunc(versions, func(v schemas.Version) bool { return v.ID != s.ID }), err
}

func (r *request) listSubjectsOfSchema() error {
	versions, err := r.versionsOfSchema()
	if err != nil {
		return err
	}
	return send(r, page(r, convert(newest(versions), subjectOf)))
}

func (r *request) listVersionsOfSchema() error {
	versions, err := r.versionsOfSchema()
	if err != nil {
		return err
	}
	return send(r, page(r, convert(versions, func(v schemas.Version) place { return place{v.Subject, v.Number} })))
}

func subjectOf(v schemas.Version) string { return v.Subject }

func convert[To any](versions []schemas.Version, f func(schemas.Version) To) []To {
	to := make([]To, len(versions))
	for i, v := range versions {
		to[i] = f(v)
	}
	return to
}
