package schemas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
)

// Submission is a definition to register. ID and Number are for the mode Import,
// and are otherwise 0.
type Submission struct {
	Definition
	ID, Number int32
}

// Register adds a definition to a subject, unless it is there already, which any
// gateway can answer. A definition has the same id in every subject.
func (r *Registry) Register(ctx context.Context, subject string, sub Submission) (v Version, added bool, err error) {
	if err := checkSubject(subject); err != nil {
		return Version{}, false, err
	}
	c, err := r.Current(ctx)
	if err != nil {
		return Version{}, false, err
	}
	s, v, err := c.existing(subject, sub)
	if err != nil || v.Schema != nil {
		return v, false, err
	}
	err = r.change(ctx, func(e *edit) (err error) {
		if s, v, err = e.existing(subject, sub); err != nil || v.Schema != nil {
			added = false
			return err
		}
		if err := r.vet(ctx, e.Catalog, subject, sub, s); err != nil {
			return err
		}
		v, err = e.add(subject, sub, s)
		added = true
		return err
	})
	return v, added && err == nil, err
}

// existing returns a submission's schema, and its version if it has one.
func (c *Catalog) existing(subject string, sub Submission) (*Schema, Version, error) {
	s, err := c.prepare(sub.Definition)
	if err != nil {
		return nil, Version{}, err
	}
	for _, v := range slices.Backward(c.versions(subject, false)) {
		if v.digest == s.digest && (sub.ID <= 0 || sub.ID == v.ID) && (sub.Number <= 0 || sub.Number == v.Number) {
			return s, v, nil
		}
	}
	return s, Version{}, nil
}

func checkSubject(name string) error {
	switch err := broker.CheckLabel("subject", name); {
	case err != nil:
		return broker.Errorf(CodeInvalidSubject, "%v", err)
	case name == "" || name == "__GLOBAL" || name == "__EMPTY":
		return broker.Errorf(CodeInvalidSubject, "%q cannot be a subject", name)
	case strings.HasPrefix(name, ":."):
		return broker.Errorf(CodeInvalidSubject, "subject %q names a context, and Weir has none; use a plain name", name)
	}
	return nil
}

func (r *Registry) vet(ctx context.Context, c *Catalog, subject string, sub Submission, s *Schema) error {
	settings := c.Settings(subject)
	switch err := c.checkWritable(subject); {
	case err != nil:
		return err
	case settings.Mode == Import && sub.ID <= 0:
		return broker.Errorf(CodeNotPermitted, `subject %q is in the mode IMPORT, so a schema needs an "id"`, subject)
	case settings.Mode != Import && sub.ID > 0:
		return broker.Errorf(CodeNotPermitted, `subject %q is not in the mode IMPORT, so a schema cannot choose its "id"`, subject)
	case settings.Mode == Import:
		settings.Level = "NONE"
	}
	for _, ref := range s.References {
		if _, err := c.Version(ref.Subject, ref.Version, false); err != nil {
			return invalidSchema("reference %.200q: %v", ref.Name, err)
		}
	}
	problems, err := r.check(ctx, c, s, settings.Level, c.versions(subject, false))
	if len(problems) > 0 {
		return broker.Errorf(CodeIncompatible, "the schema is incompatible with an earlier schema for subject %q, details: [%s]", subject, strings.Join(problems, ", "))
	}
	return err
}

// Check says why a definition could not follow the given versions of a subject,
// at that subject's level. It returns nothing if it could.
func (r *Registry) Check(ctx context.Context, c *Catalog, subject string, d Definition, earlier []Version) (problems []string, _ error) {
	s, err := c.prepare(d)
	if err != nil {
		return nil, err
	}
	return r.check(ctx, c, s, c.Settings(subject).Level, earlier)
}

// check compiles s, and describes the newest earlier version that it is at odds with.
func (r *Registry) check(ctx context.Context, c *Catalog, s *Schema, level Level, earlier []Version) (problems []string, _ error) {
	const maxTime = 30 * time.Second
	candidate, err := r.compiled.get(ctx, c, s)
	if err != nil || level == "NONE" {
		return nil, err
	}
	if !level.transitive() {
		earlier = earlier[max(len(earlier)-1, 0):]
	}
	ctx, cancel := context.WithTimeout(ctx, maxTime)
	defer cancel()
	for _, v := range slices.Backward(earlier) {
		old, err := r.compiled.get(ctx, c, v.Schema)
		if err = cmp.Or(err, ctx.Err()); errors.Is(err, context.DeadlineExceeded) {
			return nil, broker.Errorf(broker.CodeLimitReached, "comparing the schema with %d versions takes more than %s; delete old ones", len(earlier), maxTime)
		} else if err != nil {
			return nil, err
		}
		if level.forward() {
			problems = appendProblems(problems, old, candidate, "the old schema cannot read the new")
		}
		if level.backward() {
			problems = appendProblems(problems, candidate, old, "the new schema cannot read the old")
		}
		if len(problems) > 0 {
			return append(problems, fmt.Sprintf("{oldSchemaVersion: %d}", v.Number), fmt.Sprintf("{compatibility: '%s'}", level)), nil
		}
	}
	return nil, nil
}

func appendProblems(messages []string, reader, writer *compiled, summary string) []string {
	for _, p := range reader.reads(writer) {
		messages = append(messages, fmt.Sprintf("{errorType:'%s', description:'%s at %s: %s'}", p.Type, summary, cmp.Or(p.Path, "/"), p.Detail))
	}
	return messages
}

func (c *Catalog) checkRoom(moreBytes int) error {
	if len(c.schemas)+len(c.subjects) >= maxEntries || c.bytes+moreBytes > maxCatalogBytes {
		return broker.Errorf(broker.CodeLimitReached, "the registry is full: it holds up to %d schemas and subjects, and %d MiB; delete some permanently",
			maxEntries, maxCatalogBytes>>20)
	}
	return nil
}

func (e *edit) add(name string, sub Submission, s *Schema) (Version, error) {
	subject := e.subject(name)
	if len(subject.Versions) >= maxVersions {
		return Version{}, broker.Errorf(broker.CodeLimitReached, "subject %q has %d versions, which is the limit; delete some permanently", name, maxVersions)
	}
	var last int32
	if n := len(subject.Versions); n > 0 {
		last = subject.Versions[n-1].Number
	}
	number := cmp.Or(max(sub.Number, 0), last+1)
	at, taken := slices.BinarySearchFunc(subject.Versions, number, func(e entry, number int32) int { return cmp.Compare(e.Number, number) })
	switch {
	case taken || number <= 0:
		return Version{}, broker.Errorf(CodeNotPermitted, "version %d of subject %q is taken; delete it permanently first", max(number, last), name)
	case number != last+1 && sub.ID <= 0:
		return Version{}, invalidSchema(`"version" is %d, but the next of subject %q is %d`, number, name, last+1)
	}
	s, err := e.identify(s, sub.ID)
	if err := cmp.Or(err, e.checkRoom(len(sub.Text))); err != nil {
		return Version{}, err
	}
	subject.Versions = slices.Insert(subject.Versions, at, entry{Number: number, ID: s.ID})
	e.putSubject(name, subject)
	return Version{Subject: name, Number: number, Schema: s}, nil
}

// identify returns the registered schema that is s, and stores s if there is none.
func (e *edit) identify(s *Schema, id int32) (*Schema, error) {
	var same *Schema
	for _, other := range e.schemas {
		if other.digest == s.digest && (id <= 0 || id == other.ID) && (same == nil || other.ID < same.ID) {
			same = other
		}
	}
	switch {
	case same != nil:
		return same, nil
	case e.schemas[id] != nil:
		return nil, broker.Errorf(CodeNotPermitted, "id %d belongs to another schema", id)
	case id <= 0 && e.head.LastID == math.MaxInt32:
		return nil, broker.Errorf(broker.CodeLimitReached, "the highest id has been used, so schemas can only be imported")
	}
	s.ID = cmp.Or(max(id, 0), e.head.LastID+1)
	e.head.LastID = max(e.head.LastID, s.ID)
	e.putSchema(s)
	return s, nil
}
