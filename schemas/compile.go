package schemas

import (
	"context"
	"sync"

	"github.com/eventweir/weir/schemas/internal/avro"
	"github.com/eventweir/weir/schemas/internal/compat"
	"github.com/eventweir/weir/schemas/internal/jsonschema"
)

// compiled is a schema that is ready for use. One of its fields is set.
type compiled struct {
	avro *avro.Schema
	json *jsonschema.Schema
	// weight stands for the memory that it holds, as bytes of text.
	weight int
}

func (p *compiled) reads(writer *compiled) (problems compat.Problems) {
	switch {
	case p.avro != nil && writer.avro != nil:
		return p.avro.Reads(writer.avro)
	case p.json != nil && writer.json != nil:
		return p.json.Reads(writer.json)
	}
	problems.Addf("TYPE_MISMATCH", "", "one schema is AVRO and the other JSON")
	return problems
}

// imports gathers what a schema refers to, each after what it refers to itself.
type imports struct {
	catalog *Catalog
	list    []jsonschema.Import
	seen    map[Reference]bool
	bytes   int
}

func (i *imports) gather(s *Schema) error {
	for _, ref := range s.References {
		if i.seen[ref] {
			continue
		}
		i.seen[ref] = true
		v, err := i.catalog.Version(ref.Subject, ref.Version, true)
		switch {
		case err != nil:
			return invalidSchema("reference %.200q: %v", ref.Name, err)
		case v.Type != s.Type:
			return invalidSchema("reference %.200q is to a schema of type %s, not %s", ref.Name, v.Type, s.Type)
		case len(i.seen) > maxImports || i.bytes+len(v.Text) > maxImportedBytes:
			return invalidSchema("its references, with theirs, exceed %d schemas or %d bytes", maxImports, maxImportedBytes)
		}
		i.bytes += len(v.Text)
		if err := i.gather(v.Schema); err != nil {
			return err
		}
		i.list = append(i.list, jsonschema.Import{Name: ref.Name, Text: []byte(v.Text)})
	}
	return nil
}

func (c *Catalog) compile(s *Schema) (p *compiled, err error) {
	i := imports{catalog: c, seen: map[Reference]bool{}}
	if err := i.gather(s); err != nil {
		return nil, err
	}
	p = &compiled{weight: len(s.Text) + i.bytes}
	if s.Type == JSON {
		if p.json, err = jsonschema.Compile([]byte(s.Text), i.list); err == nil {
			p.weight += p.json.Weight()
		}
	} else {
		texts := make([][]byte, len(i.list))
		for n := range texts {
			texts[n] = i.list[n].Text
		}
		if p.avro, err = avro.Parse([]byte(s.Text), texts); err == nil {
			p.weight += p.avro.Weight()
		}
	}
	if err != nil {
		return nil, invalidSchema("%w", err)
	}
	return p, nil
}

const (
	maxCachedWeight = 8 << 20
	maxCompiling    = 2
)

// cache holds compiled schemas, and drops some at random when it is full.
type cache struct {
	turns turn

	mu       sync.RWMutex
	bySchema map[*Schema]*compiled
	weight   int
}

func (c *cache) lookup(s *Schema) *compiled {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.bySchema[s]
}

// get compiles a schema of a catalog, or one that is not registered and so is not kept.
func (c *cache) get(ctx context.Context, catalog *Catalog, s *Schema) (*compiled, error) {
	if p := c.lookup(s); p != nil {
		return p, nil
	}
	if err := c.turns.take(ctx); err != nil {
		return nil, err
	}
	defer c.turns.end()
	if p := c.lookup(s); p != nil {
		return p, nil
	}
	p, err := catalog.compile(s)
	if err == nil && s.stored != nil {
		c.add(s, p)
	}
	return p, err
}

func (c *cache) add(s *Schema, p *compiled) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySchema == nil {
		c.bySchema = map[*Schema]*compiled{}
	} else if c.bySchema[s] != nil {
		return
	}
	for key, old := range c.bySchema {
		if c.weight+p.weight <= maxCachedWeight {
			break
		}
		delete(c.bySchema, key)
		c.weight -= old.weight
	}
	c.bySchema[s], c.weight = p, c.weight+p.weight
}
