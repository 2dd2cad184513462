package schemas

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
)

// Level says which earlier versions a new one must read, or be read by.
type Level string

var levels = []Level{"NONE", "BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"}

func (l Level) backward() bool { return strings.HasPrefix(string(l), "BACKWARD") || l.full() }

func (l Level) forward() bool { return strings.HasPrefix(string(l), "FORWARD") || l.full() }

func (l Level) full() bool { return strings.HasPrefix(string(l), "FULL") }

func (l Level) transitive() bool { return strings.HasSuffix(string(l), "_TRANSITIVE") }

// Mode says which changes are allowed.
type Mode string

// The modes.
const (
	ReadWrite Mode = "READWRITE"
	ReadOnly  Mode = "READONLY"
	// ReadOnlyOverride, as the registry's mode, overrides every subject's.
	ReadOnlyOverride Mode = "READONLY_OVERRIDE"
	// Import registers schemas under the ids that they have elsewhere, unchecked for compatibility.
	Import Mode = "IMPORT"
)

// Settings are a subject's or the whole registry's. An empty field is inherited.
type Settings struct {
	Level Level `json:"compatibility,omitempty"`
	Mode  Mode  `json:"mode,omitempty"`
}

// OwnSettings returns what is set on a subject or, for "", on the registry.
func (c *Catalog) OwnSettings(subject string) Settings {
	if subject == "" {
		return c.head.Settings
	} else if s := c.subjects[subject]; s != nil {
		return s.Settings
	}
	return Settings{}
}

// Settings returns what applies to a subject or, for "", to one that sets nothing.
func (c *Catalog) Settings(subject string) Settings {
	own := c.OwnSettings(subject)
	if c.head.Mode == ReadOnlyOverride {
		own.Mode = ReadOnlyOverride
	}
	return Settings{Level: cmp.Or(own.Level, c.head.Level, "BACKWARD"), Mode: cmp.Or(own.Mode, c.head.Mode, ReadWrite)}
}

func (c *Catalog) checkWritable(subject string) error {
	if mode := c.Settings(subject).Mode; mode == ReadOnly || mode == ReadOnlyOverride {
		return broker.Errorf(CodeNotPermitted, "the mode is %s; set it to READWRITE to make changes", mode)
	}
	return nil
}

// SetLevel sets a subject's level or, for "", the registry's. An empty level is inherited.
func (r *Registry) SetLevel(ctx context.Context, subject string, level Level) error {
	if level != "" && !slices.Contains(levels, level) {
		return broker.Errorf(CodeInvalidLevel, "there is no compatibility level %.32q; use one of %v", level, levels)
	}
	return r.change(ctx, func(e *edit) error {
		return cmp.Or(e.checkWritable(subject), e.configure(subject, func(s *Settings) { s.Level = level }))
	})
}

// SetMode is SetLevel for the mode. Import needs force where there are schemas already.
func (r *Registry) SetMode(ctx context.Context, subject string, mode Mode, force bool) error {
	if modes := []Mode{ReadWrite, ReadOnly, ReadOnlyOverride, Import}; mode != "" && !slices.Contains(modes, mode) {
		return broker.Errorf(CodeInvalidMode, "there is no mode %.32q; use one of %v", mode, modes)
	}
	return r.change(ctx, func(e *edit) error {
		occupied := len(e.versions(subject, false)) > 0 || subject == "" && len(e.Subjects(false)) > 0
		if mode == Import && e.Settings(subject).Mode != Import && occupied && !force {
			return broker.Errorf(CodeNotPermitted, "there are schemas already, which an import could clash with; add ?force=true to import beside them")
		}
		return e.configure(subject, func(s *Settings) { s.Mode = mode })
	})
}

func (e *edit) configure(name string, change func(*Settings)) error {
	if name == "" {
		change(&e.head.Settings)
		return nil
	}
	s := e.subject(name)
	change(&s.Settings)
	e.putSubject(name, s)
	if e.subjects[name] == nil {
		return cmp.Or(checkSubject(name), e.checkRoom(0))
	}
	return nil
}
