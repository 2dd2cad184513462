package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/eventweir/weir/internal/spelling"
)

// applyYAML applies the content of a configuration file. Its errors never quote
// a whole line, which may hold a secret.
func (c *Config) applyYAML(path string, content []byte, env map[string]string) error {
	entries, err := parseMapping(content)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	settings, sections := c.settings(), c.sections()
	keys := append(c.keys(), slices.Sorted(maps.Keys(sections))...)
	var mistakes []error
	setOnLine := make(map[string]int)
	for entry := range slices.Chunk(entries, 2) {
		name, node := entry[0], entry[1]
		place := fmt.Sprintf("%s: line %d", path, name.Line)
		key := keyFor(name.Value)
		i := slices.Index(keys, key)
		if i < 0 {
			return fmt.Errorf("%s: unknown key %q; %s", place, name.Value, adviseOnKey(key, keys))
		}
		if line, ok := setOnLine[key]; ok {
			return fmt.Errorf("%s: %s is already set on line %d; remove one of them", place, name.Value, line)
		}
		setOnLine[key] = name.Line

		if read, ok := sections[key]; ok {
			mistakes = append(mistakes, read(path, key, node, env))
			continue
		}
		text, err := valueText(node, settings[i].value.kind, env)
		if err == nil {
			err = c.apply(settings[i], text)
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", place, name.Value, err)
		}
	}
	return errors.Join(mistakes...)
}

func adviseOnKey(key string, known []string) string {
	if near, ok := spelling.Nearest(key, known); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return `"weir serve --help" lists the settings`
}

// parseMapping returns the file's keys and values, alternating. The YAML
// library itself reads byte order marks, UTF-16 and every kind of line end.
func parseMapping(content []byte) ([]*yaml.Node, error) {
	if err := checkEncoding(content); err != nil {
		return nil, err
	}
	var entries []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, fmt.Errorf(`%s; the file must be YAML, with a "key: value" on each line`, locate(err, content))
		}
		switch root := document.Content[0]; {
		case isNull(root):
		case root.Kind != yaml.MappingNode:
			return nil, fmt.Errorf(`line %d: expected "key: value", with a space after the colon`, root.Line)
		case entries != nil:
			return nil, fmt.Errorf(`line %d: a second YAML document begins; remove the "---" before it`, root.Line)
		default:
			entries = root.Content
		}
	}
}

// locate returns a syntax error's text with its line. The YAML library leaves
// that out for some errors and on the first line; it is then the line with
// which the same error first appears.
func locate(err error, content []byte) string {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(text, "line ") {
		return text
	}
	number, end := 0, 0
	for line := range bytes.Lines(content) {
		number, end = number+1, end+len(line)
		if again := yaml.Unmarshal(content[:end], new(yaml.Node)); again != nil && again.Error() == err.Error() {
			return fmt.Sprintf("line %d: %s", number, text)
		}
	}
	return text
}

// checkEncoding finds the line of a bad byte, which the YAML library does not report.
func checkEncoding(content []byte) error {
	if bytes.HasPrefix(content, []byte("\xff\xfe")) || bytes.HasPrefix(content, []byte("\xfe\xff")) {
		return nil // UTF-16
	}
	for i, line := range bytes.Split(content, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", i+1)
		}
	}
	return nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// resolve follows an alias.
func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// valueText returns a setting's value as a flag would give it.
func valueText(node *yaml.Node, kind string, env map[string]string) (string, error) {
	if !isList(kind) || node.Kind != yaml.SequenceNode {
		return scalar(node, env)
	}
	items := make([]string, len(node.Content))
	for i, item := range node.Content {
		var err error
		if items[i], err = scalar(item, env); err != nil {
			return "", err
		}
	}
	return strings.Join(items, ","), nil
}

// scalar returns a value as it was written, whatever type YAML would give it.
func scalar(node *yaml.Node, env map[string]string) (string, error) {
	switch node = resolve(node); {
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("expected one value, not a list or a mapping; put quotes around a value that begins with [ or {")
	case isNull(node):
		return "", errors.New("the value is missing; give one, or remove the line to keep the default")
	}
	return expand(node.Value, env)
}

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?`)

// expand replaces each ${NAME} with that variable, and $${ with ${. It runs
// after parsing and only once, so a variable's content is never read as YAML or
// as another reference.
func expand(text string, env map[string]string) (string, error) {
	var err error
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name := strings.Trim(match, "${}")
		content, set := env[name]
		switch {
		case name == "":
			err = errors.New(`"${" must begin a reference such as ${NAME}; write "$${" for the characters themselves`)
		case !set:
			err = fmt.Errorf("the environment variable %s is not set", name)
		}
		return content
	})
	return expanded, err
}
