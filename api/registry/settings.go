package registry

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/schemas"
)

// In this file the subject "" is the whole registry.

type config struct {
	Level schemas.Level `json:"compatibilityLevel"`
}

type configChange struct {
	Level schemas.Level `json:"compatibility,omitempty"`
	// Normalize is accepted, since schemas are always compared so.
	Normalize *bool                     `json:"normalize,omitempty"`
	Other     map[string]jsontext.Value `json:",embed"` //nolint:staticcheck // the JSON library knows this option
}

type mode struct {
	Mode schemas.Mode `json:"mode"`
}

// settings returns those that are set on the path's subject, or that apply to it.
func (r *request) settings(inherited bool) (schemas.Settings, error) {
	c, err := r.catalog()
	if err != nil {
		return schemas.Settings{}, err
	} else if inherited || r.subject() == "" {
		return c.Settings(r.subject()), nil
	}
	return c.OwnSettings(r.subject()), nil
}

func (r *request) level(inherited bool) (schemas.Level, error) {
	s, err := r.settings(inherited)
	if err == nil && s.Level == "" {
		err = confluent.Errorf(codeNoLevel, "subject %.256q has no compatibility level of its own", r.subject())
	}
	return s.Level, err
}

func (r *request) mode(inherited bool) (schemas.Mode, error) {
	s, err := r.settings(inherited)
	if err == nil && s.Mode == "" {
		err = confluent.Errorf(codeNoMode, "subject %.256q has no mode of its own", r.subject())
	}
	return s.Mode, err
}

func (r *request) getConfig() error {
	level, err := r.level(r.flag("defaultToGlobal"))
	if err != nil {
		return err
	}
	return send(r, config{level})
}

func (r *request) putConfig() error {
	change, err := decode[configChange](r)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(change.Other)) {
		if !isBlank(change.Other[name]) {
			return confluent.Errorf(http.StatusUnprocessableEntity, `Weir does not support the setting %.64q; it has "compatibility"`, name)
		}
	}
	change.Other, change.Level = nil, schemas.Level(strings.ToUpper(string(change.Level)))
	if change.Level != "" {
		err = r.registry.SetLevel(r.Context(), r.subject(), change.Level)
	} else if change.Normalize == nil {
		err = broker.Errorf(schemas.CodeInvalidLevel, `the field "compatibility" is missing`)
	}
	if err != nil {
		return err
	}
	return send(r, change)
}

func (r *request) deleteConfig() error {
	level, err := r.level(false)
	if err != nil {
		return asMissingSubject(err)
	}
	if err := r.registry.SetLevel(r.Context(), r.subject(), ""); err != nil {
		return err
	}
	return send(r, config{level})
}

func (r *request) getMode() error {
	m, err := r.mode(r.flag("defaultToGlobal"))
	if err != nil {
		return err
	}
	return send(r, mode{m})
}

func (r *request) putMode() error {
	change, err := decode[mode](r)
	if err != nil {
		return err
	}
	if change.Mode = schemas.Mode(strings.ToUpper(string(change.Mode))); change.Mode == "" {
		return broker.Errorf(schemas.CodeInvalidMode, `the field "mode" is missing`)
	}
	if err := r.registry.SetMode(r.Context(), r.subject(), change.Mode, r.flag("force")); err != nil {
		return err
	}
	return send(r, change)
}

func (r *request) deleteMode() error {
	m, err := r.mode(false)
	if err != nil {
		return asMissingSubject(err)
	}
	if err := r.registry.SetMode(r.Context(), r.subject(), "", false); err != nil {
		return err
	}
	return send(r, mode{m})
}

// asMissingSubject gives the deletion of a setting that is not there Confluent's code for it.
func asMissingSubject(err error) error {
	if _, unset := errors.AsType[*confluent.Error](err); unset {
		return broker.Errorf(schemas.CodeSubjectNotFound, "%v", err)
	}
	return err
}
