package schemas

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/schemas/internal/avro"
	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

// The limits of the registry.
const (
	maxSchemaBytes = 512 << 10
	// maxImports and maxImportedBytes bound all that a schema refers to, however indirectly.
	maxImports       = 100
	maxImportedBytes = 2 << 20
	maxVersions      = 10_000
	maxEntries       = 50_000 // schemas and subjects
	maxCatalogBytes  = 32 << 20
)

// Type is a schema language, as Confluent names it.
type Type string

// The types.
const (
	Avro Type = "AVRO"
	JSON Type = "JSON"
)

// Reference gives a schema the use of another, under a name: an Avro type's, or
// what a $ref says.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// Definition is a schema as it is submitted. An empty Type is Avro.
type Definition struct {
	Type       Type
	Text       string
	References []Reference
}

// Schema is a registered definition. It must not be modified.
type Schema struct {
	ID int32
	Definition

	// digest is the same for definitions that differ only in how they are written.
	digest [sha256.Size]byte
	stored []byte
}

func invalidSchema(format string, args ...any) error {
	return broker.Errorf(CodeInvalidSchema, "invalid schema: "+format, args...)
}

// newSchema checks only that a definition is JSON, and compacts it.
func newSchema(d Definition) (*Schema, error) {
	switch d.Type = cmp.Or(d.Type, Avro); d.Type {
	case Avro, JSON:
	case "PROTOBUF":
		return nil, invalidSchema("Weir does not support PROTOBUF schemas; use AVRO or JSON")
	default:
		return nil, invalidSchema("there is no schema type %.32q; use AVRO or JSON", d.Type)
	}
	text := jsontext.Value(strings.TrimPrefix(d.Text, "\ufeff"))
	tree, err := jsondoc.ParseAny(text)
	if err := cmp.Or(err, text.Compact()); err != nil {
		return nil, invalidSchema("%w", err)
	}
	if size := len(text) + len(encode(d.References)); size > maxSchemaBytes {
		return nil, broker.Errorf(CodeSchemaTooLarge, "the schema is %d bytes without its white space; the limit is %d, so split it with references", size, maxSchemaBytes)
	}
	if d.Text = string(text); d.Type == Avro {
		tree = avro.Normalize(tree)
	}
	references := slices.SortedFunc(slices.Values(d.References), func(a, b Reference) int { return strings.Compare(a.Name, b.Name) })
	return &Schema{Definition: d, digest: sha256.Sum256(slices.Concat([]byte(d.Type), jsondoc.Sorted(tree), encode(references)))}, nil
}
