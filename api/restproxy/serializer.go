package restproxy

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/schemas"
)

// format is how a request writes a key or a value, as version 3 names it.
type format string

const (
	binaryFormat     format = "BINARY"
	jsonFormat       format = "JSON"
	stringFormat     format = "STRING"
	avroFormat       format = "AVRO"
	jsonSchemaFormat format = "JSONSCHEMA"
	protobufFormat   format = "PROTOBUF"
)

var schemaTypes = map[format]schemas.Type{avroFormat: schemas.Avro, jsonSchemaFormat: schemas.JSON}

// role is "key" or "value".
type role string

const (
	key   role = "key"
	value role = "value"
)

// choice is how a request selects a serializer. Without a schema's id, version
// or text, a format that needs one takes the subject's latest.
type choice struct {
	Format   format `json:"type"`
	Subject  string `json:"subject"`
	Strategy string `json:"subject_name_strategy"`
	ID       int32  `json:"schema_id"`
	Version  int32  `json:"schema_version"`
	Text     string `json:"schema"`
}

// serializer turns keys or values into what is stored.
type serializer struct {
	format format
	// version and writer are set for a format that has a schema.
	version schemas.Version
	writer  schemas.Writer
}

func isNull(data jsontext.Value) bool { return len(data) == 0 || data.Kind() == 'n' }

func (p *production) serialize(s serializer, r role, data jsontext.Value) (stored []byte, err error) {
	switch {
	case isNull(data):
		return nil, nil
	case s.version.Schema != nil:
		if stored, err = s.writer.Encode(data, schemas.Standard, p.topic.Config.MaxEventBytes); err == nil {
			return stored, p.Reserve(int64(cap(stored)))
		}
		err = fmt.Errorf("does not fit schema %d: %w", s.version.ID, err)
	case s.format == jsonFormat: // as Confluent does, so that a key has the same partition
		err = data.Compact(jsontext.PreserveRawStrings(r == value))
		stored = data
	case data.Kind() != '"':
		err = fmt.Errorf("must be a string, in the format %s", s.format)
	default:
		if stored, err = jsontext.AppendUnquote([]byte{}, data); s.format == binaryFormat && err == nil {
			if stored, err = decodeBase64(stored); err != nil {
				err = fmt.Errorf("is not base64: %w", err)
			}
		}
	}
	if err != nil {
		return nil, p.inRecord(confluent.Errorf(http.StatusBadRequest, "its %s %v", r, err))
	}
	return stored, nil
}

// decodeBase64 needs no padding, as Confluent does not.
func decodeBase64(text []byte) ([]byte, error) {
	return base64.RawStdEncoding.AppendDecode([]byte{}, bytes.TrimRight(text, "="))
}

func (p *production) serializer(c choice, r role) (s serializer, err error) {
	switch c.Format {
	case binaryFormat, jsonFormat, stringFormat:
		if c != (choice{Format: c.Format}) {
			return s, confluent.Errorf(http.StatusBadRequest, "a %s in the format %s has no schema or subject", r, c.Format)
		}
		return serializer{format: c.Format}, nil
	case protobufFormat:
		return s, confluent.Errorf(codeInvalidSchema, "Weir does not support PROTOBUF; use AVRO or JSONSCHEMA, or send the encoded bytes as BINARY")
	case avroFormat, jsonSchemaFormat, "":
	default:
		return s, confluent.Errorf(http.StatusBadRequest, "there is no format %.32q; use BINARY, JSON, STRING, AVRO or JSONSCHEMA", c.Format)
	}
	if s.version, err = p.findSchema(c, r); err != nil {
		return s, err
	}
	if s.format = avroFormat; s.version.Type == schemas.JSON {
		s.format = jsonSchemaFormat
	}
	if c.Format != "" && c.Format != s.format {
		return s, confluent.Errorf(codeInvalidSchema, "the %s's format is %s, but schema %d is for %s", r, c.Format, s.version.ID, s.format)
	}
	s.writer, err = p.Schemas.Writer(p.Context(), s.version.Schema)
	return s, err
}

func (p *production) findSchema(c choice, r role) (schemas.Version, error) {
	ctx, d := p.Context(), schemas.Definition{Type: schemaTypes[c.Format], Text: c.Text}
	if c.ID != 0 {
		s, err := p.Schemas.Schema(ctx, c.ID)
		if err != nil {
			return schemas.Version{}, err
		}
		d = s.Definition
	} else if c.Text != "" && c.Format == "" {
		return schemas.Version{}, confluent.Errorf(http.StatusBadRequest, `a %s that has a "schema" needs a "type", AVRO or JSONSCHEMA`, r)
	}
	subject, err := p.subjectOf(c, r, d)
	if err != nil {
		return schemas.Version{}, err
	}
	find := func(catalog *schemas.Catalog) (schemas.Version, error) {
		switch {
		case c.ID != 0:
			return catalog.VersionOf(subject, c.ID, false)
		case c.Text != "":
			return catalog.Lookup(subject, d, false)
		}
		return catalog.Version(subject, cmp.Or(c.Version, schemas.Latest), false)
	}
	if v, err := find(p.Schemas.Cached()); err == nil {
		return v, nil
	}
	if c.ID == 0 && c.Text != "" {
		return p.register(subject, d)
	}
	catalog, err := p.Schemas.Current(ctx)
	if err != nil {
		return schemas.Version{}, err
	}
	return find(catalog)
}

func (p *production) register(subject string, d schemas.Definition) (schemas.Version, error) {
	if err := confluent.MayRegister(p.Caller(), subject); err != nil {
		return schemas.Version{}, err
	}
	v, added, err := p.Schemas.Register(p.Context(), subject, schemas.Submission{Definition: d})
	if added {
		p.Audit()
	}
	return v, err
}

// subjectOf applies a naming strategy. The values of a bound topic have its subject.
func (p *production) subjectOf(c choice, r role, d schemas.Definition) (subject string, err error) {
	own := p.topic.Name + "-" + string(r)
	if r == value {
		own = cmp.Or(p.Schemas.Cached().SubjectOf(p.topic.ID), own)
	}
	switch {
	case c.Subject != "":
		subject = c.Subject
	case c.Strategy == "" || c.Strategy == "TOPIC_NAME":
		subject = own
	case c.Strategy != "RECORD_NAME" && c.Strategy != "TOPIC_RECORD_NAME":
		return "", confluent.Errorf(http.StatusBadRequest, "there is no strategy %.32q; use TOPIC_NAME, RECORD_NAME or TOPIC_RECORD_NAME", c.Strategy)
	case d.Text == "":
		return "", confluent.Errorf(http.StatusBadRequest, `the strategy %s needs a "schema" or a "schema_id"`, c.Strategy)
	default:
		if subject, err = p.Schemas.RecordName(p.Context(), d); c.Strategy == "TOPIC_RECORD_NAME" {
			subject = p.topic.Name + "-" + subject
		}
	}
	if err == nil && subject != own {
		err = confluent.MayRegister(p.Caller(), subject)
	}
	return subject, err
}
