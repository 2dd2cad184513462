package restproxy

import (
	"cmp"
	"errors"
	"mime"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
)

// decoding refuses unknown fields, or a record that is not wrapped in "value"
// would be stored as a tombstone. Log shippers do repeat names within a value.
var decoding = json.JoinOptions(json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(true))

// once is a key or a value, which a second member of the same name may not replace.
type once struct{ text jsontext.Value }

func (o *once) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	text, err := decoder.ReadValue()
	if err == nil && o.text != nil {
		return jsontext.ErrDuplicateName
	}
	o.text = text.Clone()
	return err
}

type requestV2 struct {
	Records       recordsV2 `json:"records"`
	KeySchema     string    `json:"key_schema"`
	KeySchemaID   int32     `json:"key_schema_id"`
	ValueSchema   string    `json:"value_schema"`
	ValueSchemaID int32     `json:"value_schema_id"`
}

type recordV2 struct {
	Key       once   `json:"key"`
	Value     once   `json:"value"`
	Partition *int32 `json:"partition"`
}

// recordsV2 is an array that is given up on once it is too long.
type recordsV2 struct {
	list []recordV2
	max  int
}

var errTooMany = errors.New("too many records")

func (r *recordsV2) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '[' {
		return json.UnmarshalDecode(decoder, &r.list) // which is null, or an error
	}
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() != ']' {
		if len(r.list) == r.max {
			return errTooMany
		}
		r.list = append(r.list, recordV2{})
		err = json.UnmarshalDecode(decoder, &r.list[len(r.list)-1])
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	return err
}

type replyV2 struct {
	Offsets       []offsetV2 `json:"offsets"`
	KeySchemaID   *int32     `json:"key_schema_id"`
	ValueSchemaID *int32     `json:"value_schema_id"`
}

// offsetV2 has the fields of a failure, which are always null.
type offsetV2 struct {
	Partition int32   `json:"partition"`
	Offset    int64   `json:"offset"`
	ErrorCode *int    `json:"error_code"`
	Error     *string `json:"error"`
}

// formatOf also reads the content types of version 1, whose requests are the same.
func formatOf(contentType string) (format, error) {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	name, isKafka := strings.CutPrefix(strings.Replace(mediaType, ".v1+", ".v2+", 1), "application/vnd.kafka")
	if name, versioned := strings.CutSuffix(name, ".v2+json"); isKafka && versioned {
		switch f := format(strings.ToUpper(strings.TrimPrefix(cmp.Or(name, ".binary"), "."))); f {
		case binaryFormat, jsonFormat, avroFormat, jsonSchemaFormat:
			return f, nil
		case protobufFormat:
			return "", confluent.Errorf(http.StatusUnsupportedMediaType, "Weir does not support Protobuf; use avro or jsonschema, or send the encoded bytes as binary")
		}
	}
	return "", confluent.Errorf(http.StatusUnsupportedMediaType,
		"Content-Type %.100q names no format; send application/vnd.kafka.FORMAT.v2+json, with json, binary, avro or jsonschema", contentType)
}

func (p proxy) produceV2(c confluent.Producer, text []byte, _ confluent.Flow) (none confluent.Produced, _ error) {
	f, err := formatOf(c.Request().Header.Get("Content-Type"))
	if err != nil {
		return none, err
	}
	batch, err := p.begin(c, text)
	if err != nil {
		return none, err
	}
	request := requestV2{Records: recordsV2{max: c.MaxRecords()}}
	switch err := json.Unmarshal(text, &request, decoding); {
	case errors.Is(err, errTooMany):
		return none, batch.tooMany()
	case err != nil:
		return none, confluent.Describe(text, err)
	case len(request.Records.list) == 0:
		return none, confluent.Errorf(codeInvalidPayload, `the body has no records; send {"records": [{"value": …}]}`)
	}
	var reply replyV2
	if reply.KeySchemaID, reply.ValueSchemaID, err = batch.addV2(f, &request); err != nil {
		return none, err
	}
	placements, err := c.Publish(batch.messages)
	if err != nil {
		return none, err
	}
	for _, placed := range placements {
		reply.Offsets = append(reply.Offsets, offsetV2{Partition: placed.Partition, Offset: placed.Offset})
	}
	body, err := json.Marshal(reply)
	return confluent.Produced{Consumed: len(text), ContentType: ContentTypeV2, Reply: body}, err
}

func (p *production) addV2(f format, request *requestV2) (keyID, valueID *int32, err error) {
	var inPath *int32
	if p.Param("partition") != "" {
		index, err := partitionIn(p, p.topic)
		if err != nil {
			return nil, nil, err
		}
		inPath = &index
	}
	records := request.Records.list
	keys, keyID, err := p.serializerV2(choice{Format: f, ID: request.KeySchemaID, Text: request.KeySchema}, key, records)
	if err != nil {
		return nil, nil, err
	}
	values, valueID, err := p.serializerV2(choice{Format: f, ID: request.ValueSchemaID, Text: request.ValueSchema}, value, records)
	for i := 0; i < len(records) && err == nil; i++ {
		r := &records[i]
		err = p.add(broker.Event{}, cmp.Or(r.Partition, inPath), keys, values, r.Key.text, r.Value.text)
	}
	return keyID, valueID, err
}

func (p *production) serializerV2(c choice, r role, records []recordV2) (s serializer, id *int32, err error) {
	if schemaTypes[c.Format] == "" {
		return serializer{format: c.Format}, nil, nil
	}
	if c.ID != 0 || c.Text != "" {
		if s, err = p.serializer(c, r); err != nil {
			return s, nil, err
		}
		return s, &s.version.ID, nil
	}
	for _, record := range records {
		if r == key && !isNull(record.Key.text) {
			return s, nil, confluent.Errorf(codeKeySchemaMissing, `the records have keys, so the request needs "key_schema" or "key_schema_id"`)
		} else if r == value && !isNull(record.Value.text) {
			return s, nil, confluent.Errorf(codeValueSchemaMissing, `the records have values, so the request needs "value_schema" or "value_schema_id"`)
		}
	}
	return s, nil, nil
}
