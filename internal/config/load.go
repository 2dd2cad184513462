package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/eventweir/weir/internal/spelling"
)

const (
	fileFlag    = "config"
	defaultFile = "weir.yaml"
)

// AddFlags declares a flag for each setting, for Load to read.
func AddFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.Var(&flagText{kind: "file"}, fileFlag, "read settings from this file instead of ./"+defaultFile)
	for _, s := range Defaults().settings() {
		flag := flags.VarPF(&flagText{kind: s.value.kind, text: s.value.initial}, s.flag, "", s.usage)
		if s.value.kind == booleanKind {
			flag.NoOptDefVal = "true"
		}
	}
}

// flagText keeps a flag as it was typed until the lower layers have been applied.
type flagText struct{ kind, text string }

func (f *flagText) Type() string     { return f.kind }
func (f *flagText) String() string   { return f.text }
func (f *flagText) IsBoolFlag() bool { return f.kind == booleanKind }

func (f *flagText) Set(text string) error {
	if isList(f.kind) && f.text != "" {
		text = f.text + "," + text
	}
	f.text = text
	return nil
}

// Load returns the configuration given by parsed flags, by an environment in
// the form of os.Environ, and by the file that either of them names.
func Load(flags *pflag.FlagSet, environ []string) (*Config, error) {
	env := make(map[string]string, len(environ))
	for _, entry := range environ {
		name, text, _ := strings.Cut(entry, "=")
		env[name] = text
	}

	c := Defaults()
	c.given = map[string]bool{}
	if err := c.applyFile(flags, env); err != nil {
		return nil, err
	}
	for _, s := range c.settings() {
		// Compose files and templates turn a variable that is unset into an empty one.
		if name := variableFor(s.flag); env[name] != "" {
			if err := c.apply(s, env[name]); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
		if flag := flags.Lookup(s.flag); flag.Changed {
			if err := c.apply(s, flag.Value.String()); err != nil {
				return nil, fmt.Errorf("--%s: %w", s.flag, err)
			}
		}
	}
	if err := c.checkKafka(); err != nil {
		return nil, err
	}
	if err := c.checkAccess(); err != nil {
		return nil, err
	}
	if err := c.declareFlagSource(); err != nil {
		return nil, err
	}
	c.Warnings = c.misspeltVariables(env)
	c.shareMemory()
	c.given = nil
	return c, nil
}

// apply validates after every change, so that a mistake is blamed on the
// setting that made it.
func (c *Config) apply(s setting, text string) error {
	if err := s.value.set(text); err != nil {
		return err
	}
	c.given[s.flag] = true
	return c.Topic.Validate()
}

func (c *Config) applyFile(flags *pflag.FlagSet, env map[string]string) error {
	path := env[variableFor(fileFlag)]
	if flag := flags.Lookup(fileFlag); flag.Changed {
		path = flag.Value.String()
	}
	optional := path == ""
	if optional {
		path = defaultFile
	}
	content, err := os.ReadFile(path)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the configuration file: %w", err)
	}
	c.File = path
	return c.applyYAML(path, content, env)
}

// clientVariables are read by the commands that call a server.
var clientVariables = []string{"WEIR_URL", "WEIR_TOKEN", "WEIR_CA_FILE"}

// misspeltVariables only warns, and only of near misses, because others use the
// prefix too: Kubernetes sets WEIR_PORT for a service named weir.
func (c *Config) misspeltVariables(env map[string]string) []string {
	known := append(c.keys(), fileFlag)
	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		rest, ours := strings.CutPrefix(name, variablePrefix)
		if !ours || slices.Contains(clientVariables, name) {
			continue
		}
		if key, ok := spelling.Nearest(rest, known); ok && variableFor(key) != name {
			warnings = append(warnings, fmt.Sprintf("%s is not a setting and is ignored; did you mean %s?", name, variableFor(key)))
		}
	}
	return warnings
}

// ExplainFlagError adds the nearest known name to an error about an unknown flag.
func ExplainFlagError(flags *pflag.FlagSet, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var known []string
	flags.VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	name := unknown.GetSpecifiedName()
	if short := unknown.GetSpecifiedShortnames(); short != "" { // pflag would quote the value, which may be a secret
		name, _, _ = strings.Cut(short, "=")
		err = fmt.Errorf("unknown flag: -%s", name)
	}
	if name, ok := spelling.Nearest(name, known); ok {
		return fmt.Errorf("%w; did you mean --%s?", err, name)
	}
	return err
}

func (c *Config) keys() []string {
	var keys []string
	for _, s := range c.settings() {
		keys = append(keys, keyFor(s.flag))
	}
	return keys
}
