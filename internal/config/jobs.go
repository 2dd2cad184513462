package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/internal/supervise"
)

// flagSource is the name of the source that --postgres and --tables declare.
const flagSource = "postgres"

// Declaration is a job that the configuration declares.
type Declaration[D any] struct {
	Name       string
	Definition D

	origin origin
}

// origin is where a job was declared. Its file is "" for flags.
type origin struct {
	file string
	// path leads to the job, as in "sources.bank".
	path  string
	lines supervise.Places
}

// Locate adds to an error about the job its file, line and field. Nil stays nil.
func (d Declaration[D]) Locate(err error) error {
	if err == nil {
		return nil
	}
	o := d.origin
	mistake, ok := errors.AsType[*supervise.FieldError](err)
	switch {
	case o.file == "":
		return fmt.Errorf("--postgres and --tables: %w", err)
	case ok:
		return o.mistake(o.lines.Of(mistake.Path), mistake.Path, mistake.Err)
	}
	return o.mistake(o.lines.Of(""), "", err)
}

func (o origin) mistake(line int, field string, err error) error {
	return fmt.Errorf("%s: line %d: %s: %w", o.file, line, joinPath(o.path, field), err)
}

func joinPath(parent, child string) string {
	if parent == "" || child == "" {
		return parent + child
	}
	return parent + "." + child
}

// section reads the jobs of one kind, and returns all the mistakes in them.
type section func(file, key string, node *yaml.Node, env map[string]string) error

func (c *Config) sections() map[string]section {
	return map[string]section{
		"sources":    jobs(&c.Sources, "source"),
		"enrichers":  jobs(&c.Enrichers, "enricher"),
		"alerts":     jobs(&c.Alerts, "rule"),
		"connectors": jobs(&c.Connectors, "connector"),
	}
}

// definition can find most of its mistakes before any job is stored or started.
type definition interface{ Validate() error }

func jobs[D definition](declarations *[]Declaration[D], noun string) section {
	return func(file, key string, node *yaml.Node, env map[string]string) error {
		all := newDecoder(file, key, env)
		for _, job := range all.members(node, "") {
			one := newDecoder(file, joinPath(key, job.name), env)
			d := Declaration[D]{Name: job.name, origin: one.origin}
			one.decodeAt(job.line, job.value, "", reflect.ValueOf(&d.Definition).Elem())
			all.mistakes = append(all.mistakes, d.Locate(broker.CheckName(noun, job.name)), cmp.Or(errors.Join(one.mistakes...), d.Locate(d.Definition.Validate())))
			*declarations = append(*declarations, d)
		}
		return errors.Join(all.mistakes...)
	}
}

func (c *Config) declareFlagSource() error {
	switch {
	case c.Postgres == "" && len(c.Tables) == 0:
		return nil
	case c.Postgres == "":
		return errors.New("--tables needs --postgres, such as --postgres postgres://user@localhost/shop")
	case len(c.Tables) == 0:
		return errors.New("--postgres needs --tables, such as --tables public.orders,public.customers")
	}
	if i := slices.IndexFunc(c.Sources, func(d Declaration[cdc.Definition]) bool { return d.Name == flagSource }); i >= 0 {
		return c.Sources[i].Locate(errors.New("--postgres declares a source of this name too; rename this one"))
	}
	d := Declaration[cdc.Definition]{Name: flagSource, Definition: cdc.Definition{Postgres: c.Postgres, Tables: c.Tables}}
	c.Sources = append(c.Sources, d)
	return d.Locate(d.Definition.Validate())
}
