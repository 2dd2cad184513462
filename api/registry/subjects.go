package registry

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/schemas"
)

type submission struct {
	definition
	ID       int32          `json:"id"`
	Version  int32          `json:"version"`
	Metadata jsontext.Value `json:"metadata,omitempty"`
	RuleSet  jsontext.Value `json:"ruleSet,omitempty"`
}

func (r *request) submission() (schemas.Submission, error) {
	s, err := decode[submission](r)
	switch {
	case err != nil:
	case s.Schema == "":
		err = broker.Errorf(schemas.CodeInvalidSchema, `the field "schema" is missing; give the schema there, as a string`)
	case !isBlank(s.Metadata) || !isBlank(s.RuleSet):
		err = broker.Errorf(schemas.CodeInvalidSchema, `Weir does not support data contracts; leave out "metadata" and "ruleSet"`)
	}
	return schemas.Submission{Definition: schemas.Definition{Type: s.Type, Text: s.Schema, References: s.References}, ID: s.ID, Number: s.Version}, err
}

// isBlank reports whether a value says nothing: it is absent, null, false or
// empty, or an object or array of such.
func isBlank(value jsontext.Value) bool {
	for tokens := jsontext.NewDecoder(bytes.NewBuffer(value)); ; {
		token, err := tokens.ReadToken()
		if err != nil {
			return true
		}
		kind, length := tokens.StackIndex(tokens.StackDepth())
		isName := kind == '{' && length%2 == 1
		if k := token.Kind(); k == 't' || k == '0' || k == '"' && !isName && token.String() != "" {
			return false
		}
	}
}

func (r *request) register() error {
	subject := r.subject()
	if err := confluent.MayRegister(r.Caller(), subject); err != nil {
		return err
	}
	s, err := r.submission()
	if err != nil {
		return err
	}
	if s.ID > 0 && !r.Caller().Admin {
		return confluent.Errorf(confluent.CodeForbidden, `only an administrator may choose a schema's "id"`)
	}
	v, added, err := r.registry.Register(r.Context(), subject, s)
	if err != nil {
		return err
	} else if !added {
		r.Unchanged()
	}
	return send(r, struct {
		ID int32 `json:"id"`
	}{v.ID})
}

func (r *request) lookup() error {
	s, err := r.submission()
	if err != nil {
		return err
	}
	c, err := r.catalog()
	if err != nil {
		return err
	}
	v, err := c.Lookup(r.subject(), s.Definition, r.withDeleted())
	if err != nil {
		return err
	}
	return send(r, versionOf(v))
}

func (r *request) listSubjects() error {
	versions, err := r.visibleVersions()
	if err != nil {
		return err
	}
	live := map[string]bool{}
	for _, v := range versions {
		live[v.Subject] = live[v.Subject] || !v.Deleted
	}
	subjects := convert(newest(versions), subjectOf)
	if r.flag("deletedOnly") {
		subjects = slices.DeleteFunc(subjects, func(subject string) bool { return live[subject] })
	}
	return send(r, page(r, subjects))
}

func (r *request) listVersions() error {
	c, err := r.catalog()
	if err != nil {
		return err
	}
	versions, err := c.Versions(r.subject(), r.withDeleted())
	if err != nil {
		return err
	}
	if r.flag("deletedOnly") {
		versions = slices.DeleteFunc(versions, func(v schemas.Version) bool { return !v.Deleted })
	}
	return send(r, page(r, convert(versions, func(v schemas.Version) int32 { return v.Number })))
}

// version finds the path's. Any caller may read one that is referred to, since
// it is part of a schema that they can get by id.
func (r *request) version() (*schemas.Catalog, schemas.Version, error) {
	number, err := r.versionNumber()
	if err != nil {
		return nil, schemas.Version{}, err
	}
	c, err := r.registry.Current(r.Context())
	if err != nil {
		return nil, schemas.Version{}, err
	}
	if err := r.maySee(c); err != nil && len(c.Referrers(r.subject(), number, true)) == 0 {
		return nil, schemas.Version{}, err
	}
	v, err := c.Version(r.subject(), number, r.withDeleted())
	return c, v, err
}

func (r *request) getVersion() error {
	_, v, err := r.version()
	if err != nil {
		return err
	}
	return send(r, versionOf(v))
}

func (r *request) getVersionText() error {
	_, v, err := r.version()
	if err != nil {
		return err
	}
	return r.Send(ContentType, []byte(v.Text))
}

func (r *request) listReferrers() error {
	c, v, err := r.version()
	if err != nil {
		return err
	}
	return send(r, page(r, c.Referrers(v.Subject, v.Number, false)))
}

func (r *request) deleteSubject() error {
	numbers, err := r.registry.DeleteSubject(r.Context(), r.subject(), r.flag("permanent"))
	if err != nil {
		return err
	}
	return send(r, numbers)
}

func (r *request) deleteVersion() error {
	number, err := r.versionNumber()
	if err == nil {
		number, err = r.registry.DeleteVersion(r.Context(), r.subject(), number, r.flag("permanent"))
	}
	if err != nil {
		return err
	}
	return send(r, number)
}

type compatibility struct {
	IsCompatible bool `json:"is_compatible"`
	// Messages is nil unless they were asked for.
	Messages []string `json:"messages,omitzero"`
}

func (r *request) checkCompatibility() error {
	s, err := r.submission()
	if err != nil {
		return err
	}
	c, err := r.catalog()
	if err != nil {
		return err
	}
	earlier, err := r.versionsToCheck(c)
	if err != nil {
		return err
	}
	problems, err := r.registry.Check(r.Context(), c, r.subject(), s.Definition, earlier)
	if broker.CodeOf(err) == schemas.CodeInvalidSchema && r.flag("verbose") {
		problems = []string{err.Error()}
	} else if err != nil {
		return err
	}
	reply := compatibility{IsCompatible: len(problems) == 0}
	if r.flag("verbose") {
		reply.Messages = append([]string{}, problems...)
	}
	return send(r, reply)
}

// versionsToCheck returns the path's version, or all. A subject with no
// versions admits any schema.
func (r *request) versionsToCheck(c *schemas.Catalog) ([]schemas.Version, error) {
	versions, _ := c.Versions(r.subject(), false)
	if r.Param("version") == "" {
		return versions, nil
	}
	number, err := r.versionNumber()
	if err != nil || number == schemas.Latest && len(versions) == 0 {
		return nil, err
	}
	v, err := c.Version(r.subject(), number, false)
	if err != nil {
		return nil, broker.Errorf(schemas.CodeVersionNotFound, "version %d of subject %.256q not found", number, r.subject())
	}
	return []schemas.Version{v}, nil
}
