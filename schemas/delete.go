package schemas

import (
	"context"
	"slices"

	"github.com/eventweir/weir/broker"
)

// DeleteSubject deletes every version, and the subject's settings, and returns
// their numbers. A soft deletion, which must come first, leaves the schemas
// readable by id.
func (r *Registry) DeleteSubject(ctx context.Context, name string, permanent bool) (numbers []int32, err error) {
	err = r.change(ctx, func(e *edit) error {
		doomed, live := e.versions(name, true), e.versions(name, false)
		switch {
		case len(doomed) == 0:
			return subjectNotFound(name)
		case permanent && len(live) > 0:
			return broker.Errorf(CodeSubjectNotDeleted, "subject %q must be soft-deleted first; repeat this without permanent=true", name)
		case !permanent && len(live) == 0:
			return broker.Errorf(CodeSubjectDeleted, "subject %q was soft-deleted already; add permanent=true to delete it for good", name)
		case !permanent:
			doomed = live
		}
		numbers = nil
		for _, v := range doomed {
			numbers = append(numbers, v.Number)
		}
		return r.delete(ctx, e, name, numbers, permanent)
	})
	return numbers, err
}

// DeleteVersion is DeleteSubject for one version, which may be the Latest.
func (r *Registry) DeleteVersion(ctx context.Context, name string, number int32, permanent bool) (deleted int32, err error) {
	err = r.change(ctx, func(e *edit) error {
		v, err := e.Version(name, number, permanent || number != Latest)
		switch {
		case err != nil:
			return err
		case permanent && !v.Deleted:
			return broker.Errorf(CodeVersionNotDeleted, "version %d of subject %q must be soft-deleted first; repeat this without permanent=true", v.Number, name)
		case !permanent && v.Deleted:
			return broker.Errorf(CodeVersionDeleted, "version %d of subject %q was soft-deleted already; add permanent=true to delete it for good", v.Number, name)
		}
		deleted = v.Number
		return r.delete(ctx, e, name, []int32{deleted}, permanent)
	})
	return deleted, err
}

// delete removes the versions of some numbers, which are in order.
func (r *Registry) delete(ctx context.Context, e *edit, name string, numbers []int32, permanent bool) error {
	if err := e.checkWritable(name); err != nil {
		return err
	}
	subject, orphans := e.subject(name), map[int32]bool{}
	doomed := func(v entry) bool {
		_, found := slices.BinarySearch(numbers, v.Number)
		return found
	}
	for i, v := range subject.Versions {
		if doomed(v) {
			subject.Versions[i].Deleted, orphans[v.ID] = true, true
		}
	}
	if permanent {
		subject.Versions = slices.DeleteFunc(subject.Versions, doomed)
	}
	e.spareUsed(orphans, name, subject.Versions, permanent)
	// A schema that is only soft-deleted still decodes records, and needs its references for that.
	referrers := e.referrers(name, permanent)
	for _, number := range numbers {
		if ids := slices.DeleteFunc(referrers[number], func(id int32) bool { return orphans[id] }); len(ids) > 0 {
			return broker.Errorf(CodeReferenced, "schema %d refers to version %d of subject %q; delete that first", ids[0], number, name)
		}
	}
	if !slices.ContainsFunc(subject.Versions, func(v entry) bool { return !v.Deleted }) {
		if err := r.checkUnbound(ctx, e.Catalog, name); err != nil {
			return err
		}
		subject.Settings = Settings{}
	}
	e.putSubject(name, subject)
	for id := range orphans {
		if permanent {
			e.removeSchema(id)
		}
	}
	return nil
}

// spareUsed takes from ids those of every version, once a subject has only the remaining ones.
func (c *Catalog) spareUsed(ids map[int32]bool, name string, remaining []entry, withDeleted bool) {
	for other, s := range c.subjects {
		versions := s.Versions
		if other == name {
			versions = remaining
		}
		for _, v := range versions {
			if withDeleted || !v.Deleted {
				delete(ids, v.ID)
			}
		}
	}
}
