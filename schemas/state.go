package schemas

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
)

// The keys of the registry's state. Each value is JSON.
const (
	statePrefix   = "schemas/"
	headKey       = statePrefix + "head"
	schemaPrefix  = statePrefix + "id/"
	subjectPrefix = statePrefix + "subject/"
	bindingPrefix = statePrefix + "topic/"
)

// head is written by every change, so that one small read shows whether a catalog is current.
type head struct {
	Revision int64 `json:"revision"`
	LastID   int32 `json:"last_id"`
	Settings

	stored []byte
}

type subject struct {
	// Versions are in order of number.
	Versions []entry `json:"versions,omitempty"`
	Settings

	stored []byte
}

type entry struct {
	Number  int32 `json:"version"`
	ID      int32 `json:"id"`
	Deleted bool  `json:"deleted,omitzero"`
}

type storedSchema struct {
	Type       Type           `json:"type"`
	Text       jsontext.Value `json:"schema"`
	References []Reference    `json:"references,omitempty"`
}

type binding struct {
	Subject string `json:"subject"`
}

// readCatalog reuses whatever has not changed since an earlier catalog.
func readCatalog(entries []broker.State, earlier *Catalog) (*Catalog, error) {
	c := &Catalog{
		schemas:  make(map[int32]*Schema, len(earlier.schemas)),
		subjects: make(map[string]*subject, len(earlier.subjects)),
		bindings: map[broker.TopicID]string{},
	}
	for _, e := range entries {
		if err := c.read(e, earlier); err != nil {
			return nil, broker.Errorf(broker.CodeDataDamaged, "the schema registry's entry %q cannot be read: %w", e.Key, err)
		}
		c.bytes += len(e.Key) + len(e.Value)
	}
	for name, s := range c.subjects {
		if i := slices.IndexFunc(s.Versions, func(e entry) bool { return c.schemas[e.ID] == nil }); i >= 0 {
			return nil, broker.Errorf(broker.CodeUnavailable, "the schema registry has subject %q but not yet its schema %d; retry shortly", name, s.Versions[i].ID)
		}
	}
	return c, nil
}

func (c *Catalog) read(e broker.State, earlier *Catalog) error {
	if name, ok := strings.CutPrefix(e.Key, subjectPrefix); ok {
		if c.subjects[name] = earlier.subjects[name]; c.subjects[name] != nil && bytes.Equal(c.subjects[name].stored, e.Value) {
			return nil
		}
		c.subjects[name] = &subject{stored: e.Value}
		return json.Unmarshal(e.Value, c.subjects[name])
	}
	if text, ok := strings.CutPrefix(e.Key, schemaPrefix); ok {
		id, err := strconv.ParseInt(text, 10, 32)
		if err == nil {
			c.schemas[int32(id)], err = readSchema(int32(id), e.Value, earlier.schemas[int32(id)])
		}
		return err
	}
	if text, ok := strings.CutPrefix(e.Key, bindingPrefix); ok {
		var topic broker.TopicID
		var b binding
		err := cmp.Or(topic.UnmarshalText([]byte(text)), json.Unmarshal(e.Value, &b))
		c.bindings[topic] = b.Subject
		return err
	}
	if e.Key == headKey {
		c.head.stored = e.Value
		return json.Unmarshal(e.Value, &c.head)
	}
	return nil
}

func readSchema(id int32, value []byte, earlier *Schema) (*Schema, error) {
	if earlier != nil && bytes.Equal(earlier.stored, value) {
		return earlier, nil
	}
	var stored storedSchema
	if err := json.Unmarshal(value, &stored); err != nil {
		return nil, err
	}
	s, err := newSchema(Definition{Type: stored.Type, Text: string(stored.Text), References: stored.References})
	if err == nil {
		s.ID, s.stored = id, value
	}
	return s, err
}

// edit collects one change to a catalog, which it leaves as it is.
type edit struct {
	*Catalog
	head    head
	pending []broker.State
}

func encode[Value any](value Value) []byte {
	text, _ := json.Marshal(value, jsontext.PreserveRawStrings(true)) // its strings have been checked
	return text
}

func (e *edit) putSubject(name string, s subject) {
	state := broker.State{Key: subjectPrefix + name}
	if len(s.Versions) > 0 || s.Settings != (Settings{}) {
		state.Value = encode(s)
	}
	e.pending = append(e.pending, state)
}

func (e *edit) putSchema(s *Schema) {
	value := encode(storedSchema{Type: s.Type, Text: jsontext.Value(s.Text), References: s.References})
	e.pending = append(e.pending, broker.State{Key: schemaKey(s.ID), Value: value})
}

func (e *edit) removeSchema(id int32) {
	e.pending = append(e.pending, broker.State{Key: schemaKey(id)})
}

func schemaKey(id int32) string { return schemaPrefix + strconv.Itoa(int(id)) }

func (e *edit) changes() bool {
	return len(e.pending) > 0 || e.head.Settings != e.Catalog.head.Settings
}

func (e *edit) states() []broker.State {
	e.head.Revision++
	return append(e.pending, broker.State{Key: headKey, Value: encode(e.head)})
}
