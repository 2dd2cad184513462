package connect

import (
	"context"
	"errors"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/supervise"
)

// section is a kind of connector, seen through whole definitions.
type section interface {
	name() string
	isIn(Definition) bool
	validate(Definition) error
	redact(*Definition)
	spreads(Options, Definition) bool
	canRevise(o Options, running, next Definition) bool
	admit(ctx context.Context, o Options, name string, d Definition, previous *Definition) error
	declared(ctx context.Context, o Options, name string, d Definition) error
	run(context.Context, Options, *supervise.Job[Definition, Progress]) error
	remove(ctx context.Context, o Options, name string, d Definition) error
}

// IsPaused reports whether the connector is to stand still.
func (d Definition) IsPaused() bool { return d.Paused }

// Kind returns the name of the definition's section, such as "mirror".
func (d Definition) Kind() string {
	if s, err := d.section(); err == nil {
		return s.name()
	}
	return ""
}

// Validate finds the mistakes that can be found without contacting anything.
func (d Definition) Validate() error {
	s, err := d.section()
	if err != nil {
		return err
	}
	return s.validate(d)
}

// Redacted returns a copy that is fit to show.
func (d Definition) Redacted() Definition {
	for _, s := range sections {
		if s.isIn(d) {
			s.redact(&d)
		}
	}
	return d
}

func (d Definition) section() (found section, err error) {
	var names []string
	for _, s := range sections {
		names = append(names, s.name())
		switch {
		case !s.isIn(d):
		case found != nil:
			return nil, supervise.Invalid(s.name(), "a connector is of one kind, and this one has %q already; make two connectors", found.name())
		default:
			found = s
		}
	}
	if found == nil {
		return nil, broker.Errorf(broker.CodeInvalidConfig, "the connector has no kind; give it one of these sections: %s", strings.Join(names, ", "))
	}
	return found, nil
}

// kindOf is the section whose definitions are of type D and progress of type P.
type kindOf[D connector.Definition[D], P any] struct {
	key        string
	definition func(*Definition) **D
	progress   func(*Progress) **P
	// open is called for each use, so what it returns keeps no state.
	open func(Options) connector.Kind[D, P]
}

func (k kindOf[D, P]) name() string           { return k.key }
func (k kindOf[D, P]) isIn(d Definition) bool { return *k.definition(&d) != nil }
func (k kindOf[D, P]) of(d Definition) D      { return **k.definition(&d) }
func (k kindOf[D, P]) redact(d *Definition)   { *k.definition(d) = new(k.of(*d).Redacted()) }

func (k kindOf[D, P]) validate(d Definition) error { return k.within(k.of(d).Validate()) }

// within makes the path of a mistake in the section a path in the whole.
func (k kindOf[D, P]) within(err error) error {
	if mistake, ok := errors.AsType[*supervise.FieldError](err); ok {
		path := strings.TrimSuffix(k.key+"."+mistake.Path, ".")
		return broker.Errorf(broker.CodeOf(err), "%w", &supervise.FieldError{Path: path, Err: mistake.Err})
	}
	return err
}

func (k kindOf[D, P]) spreads(o Options, d Definition) bool {
	kind, ok := k.open(o).(interface{ Spread(D) bool })
	return ok && kind.Spread(k.of(d))
}

func (k kindOf[D, P]) canRevise(o Options, running, next Definition) bool {
	kind, ok := k.open(o).(interface{ CanRevise(running, next D) bool })
	return ok && k.isIn(next) && kind.CanRevise(k.of(running), k.of(next))
}

func (k kindOf[D, P]) admit(ctx context.Context, o Options, name string, d Definition, previous *Definition) error {
	if err := k.validate(d); err != nil {
		return err
	}
	var before *D
	if previous != nil {
		if before = *k.definition(previous); before == nil {
			return supervise.Invalid(k.key, "connector %q has the kind %q, which cannot change; delete it first, or use another name", name, previous.Kind())
		}
	}
	return k.within(k.open(o).Admit(ctx, name, k.of(d), before))
}

func (k kindOf[D, P]) declared(ctx context.Context, o Options, name string, d Definition) error {
	if kind, ok := k.open(o).(interface {
		Declared(context.Context, string, D) error
	}); ok {
		return kind.Declared(ctx, name, k.of(d))
	}
	return nil
}

func (k kindOf[D, P]) run(ctx context.Context, o Options, job *supervise.Job[Definition, Progress]) error {
	return k.open(o).Run(ctx, &connector.Job[D, P]{
		Name: job.Name, Definition: k.of(job.Definition), Owner: job.Owner, Logger: job.Logger, Warn: job.Warn,
		Revised: job.Revised(), Latest: func() D { return k.of(job.Latest()) },
		Report: func(state supervise.State, totals connector.Totals, details P) {
			progress := Progress{Totals: totals}
			*k.progress(&progress) = &details
			job.Report(state, progress)
		},
	})
}

func (k kindOf[D, P]) remove(ctx context.Context, o Options, name string, d Definition) error {
	return k.open(o).Remove(ctx, name, k.of(d))
}
