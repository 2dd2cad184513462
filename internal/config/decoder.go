package config

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/internal/spelling"
	"github.com/eventweir/weir/internal/supervise"
)

// decoder reads YAML into a definition by the definition's JSON names. The Go
// type says what a scalar means, so "500.10" and "no" keep their text in a
// string. It notes the line of every field, and goes on after a mistake.
type decoder struct {
	origin
	env      map[string]string
	mistakes []error
}

func newDecoder(file, path string, env map[string]string) *decoder {
	return &decoder{origin: origin{file: file, path: path, lines: supervise.Places{}}, env: env}
}

func (d *decoder) fail(line int, path string, err error) {
	d.mistakes = append(d.mistakes, d.mistake(line, path, err))
}

func (d *decoder) decodeAt(line int, node *yaml.Node, path string, to reflect.Value) {
	d.lines.Add(path, line)
	if to.Kind() == reflect.Pointer {
		to.Set(reflect.New(to.Type().Elem()))
		to = to.Elem()
	}
	var err error
	switch custom := to.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		err = d.parseScalar(node, func(text string) error { return custom.UnmarshalText([]byte(text)) })
	case *enrich.Missing:
		if *custom = enrich.MissingNull; !isNull(node) { // a choice that needs no quotes
			err = d.decodePlain(node, path, to)
		}
	case json.Unmarshaler:
		err = d.decodeUnion(node, path, custom)
	default:
		err = d.decodePlain(node, path, to)
	}
	if err != nil {
		d.fail(line, path, err)
	}
}

func (d *decoder) decodePlain(node *yaml.Node, path string, to reflect.Value) error {
	switch to.Kind() {
	case reflect.Struct:
		d.decodeStruct(node, path, to)
	case reflect.Map:
		to.Set(reflect.MakeMap(to.Type()))
		for _, m := range d.members(node, path) {
			element := reflect.New(to.Type().Elem()).Elem()
			d.decodeAt(m.line, m.value, joinPath(path, m.name), element)
			to.SetMapIndex(reflect.ValueOf(m.name), element)
		}
	case reflect.Slice:
		if node = resolve(node); node.Kind != yaml.SequenceNode {
			return errors.New(`expected a list: write [a, b], or each item on a line of its own after "- "`)
		}
		to.Set(reflect.MakeSlice(to.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			d.decodeAt(item.Line, item, fmt.Sprintf("%s[%d]", path, i), to.Index(i))
		}
	default:
		return d.parseScalar(node, func(text string) error { return setScalar(to, text) })
	}
	return nil
}

func (d *decoder) decodeStruct(node *yaml.Node, path string, to reflect.Value) {
	var names []string
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(to.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			names, fields[name] = append(names, name), field.Index
		}
	}
	for _, m := range d.members(node, path) {
		if index, ok := fields[m.name]; ok {
			d.decodeAt(m.line, m.value, joinPath(path, m.name), to.FieldByIndex(index))
		} else {
			// With no space after its colon, a key runs on into a value that may be secret.
			name, _, _ := strings.Cut(m.name, ":")
			advice := spelling.Advice(name, names)
			if name != m.name {
				advice = "put a space after the colon"
			}
			d.fail(m.line, path, fmt.Errorf("unknown key %q; %s", name, advice))
		}
	}
}

// decodeUnion reads a type that takes several forms: a list of strings, a
// boolean or a string.
func (d *decoder) decodeUnion(node *yaml.Node, path string, to json.Unmarshaler) error {
	if resolve(node).Kind == yaml.SequenceNode {
		var items []string
		if err := d.decodePlain(node, path, reflect.ValueOf(&items).Elem()); err != nil {
			return err
		}
		return unmarshalAs(to, items)
	}
	return d.parseScalar(node, func(text string) error {
		if b, err := parseBoolean(text); err == nil && unmarshalAs(to, b) == nil {
			return nil
		}
		return unmarshalAs(to, text)
	})
}

func unmarshalAs[T bool | string | []string](to json.Unmarshaler, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return to.UnmarshalJSON(text)
}

func (d *decoder) parseScalar(node *yaml.Node, parse func(text string) error) error {
	text, err := scalar(node, d.env)
	if err != nil {
		return err
	}
	return parse(text)
}

func setScalar(to reflect.Value, text string) error {
	switch {
	case to.Kind() == reflect.Bool:
		b, err := parseBoolean(text)
		to.SetBool(b)
		return err
	case to.CanInt():
		n, err := strconv.ParseInt(text, 10, to.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		to.SetInt(n)
	default:
		to.SetString(text)
	}
	return nil
}

// member is one entry of a mapping.
type member struct {
	name  string
	line  int
	value *yaml.Node
}

// members returns the entries of a mapping, of which null has none.
func (d *decoder) members(node *yaml.Node, path string) (members []member) {
	line := node.Line
	if node = resolve(node); node.Kind != yaml.MappingNode {
		if !isNull(node) {
			d.fail(line, path, errors.New(`expected indented lines of "name: value", with a space after the colon`))
		}
		return nil
	}
	for entry := range slices.Chunk(node.Content, 2) {
		m := member{name: entry[0].Value, line: entry[0].Line, value: entry[1]}
		if i := slices.IndexFunc(members, func(earlier member) bool { return earlier.name == m.name }); i >= 0 {
			d.fail(m.line, path, fmt.Errorf("%s is already set on line %d; remove one of them", m.name, members[i].line))
		} else {
			members = append(members, m)
		}
	}
	return members
}
