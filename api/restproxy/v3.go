package restproxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/eventjson"
	"github.com/eventweir/weir/schemas"
)

type recordV3 struct {
	Partition *int32         `json:"partition_id"`
	Headers   []headerV3     `json:"headers"`
	Key       *dataV3        `json:"key"`
	Value     *dataV3        `json:"value"`
	Timestamp jsontext.Value `json:"timestamp"`
}

type headerV3 struct {
	Name  string  `json:"name"`
	Value *string `json:"value"`
}

type dataV3 struct {
	choice
	Data once `json:"data"`
}

type replyV3 struct {
	ErrorCode int       `json:"error_code"`
	Cluster   string    `json:"cluster_id"`
	Topic     string    `json:"topic_name"`
	Partition int32     `json:"partition_id"`
	Offset    int64     `json:"offset"`
	Timestamp time.Time `json:"timestamp"`
	Key       storedV3  `json:"key,omitzero"`
	Value     storedV3  `json:"value,omitzero"`
}

type storedV3 struct {
	Format  format `json:"type"`
	Subject string `json:"subject,omitempty"`
	ID      int32  `json:"schema_id,omitzero"`
	Version int32  `json:"schema_version,omitzero"`
	Size    int    `json:"size"`
}

func (s serializer) describe(stored []byte) storedV3 {
	d := storedV3{Format: s.format, Size: len(stored)}
	if v := s.version; v.Schema != nil {
		d.Subject, d.ID, d.Version = v.Subject, v.ID, v.Number
	}
	return d
}

// batchV3 is the records, one JSON object after another, that share a commit.
type batchV3 struct {
	*production
	serializers map[role]map[choice]serializer
	replies     []replyV3
}

func (p proxy) produceV3(c confluent.Producer, text []byte, flow confluent.Flow) (produced confluent.Produced, err error) {
	b := batchV3{serializers: map[role]map[choice]serializer{key: {}, value: {}}}
	if b.production, err = p.begin(c, text); err != nil {
		return produced, err
	}
	if produced.Consumed, err = b.read(text, flow); err != nil {
		return produced, err
	}
	if len(b.messages) == 0 && flow == confluent.Whole {
		return produced, confluent.Errorf(codeInvalidPayload, `the body has no records; send {"value": {"type": "JSON", "data": …}}`)
	} else if len(b.messages) == 0 {
		return produced, nil
	}
	placements, err := c.Publish(b.messages)
	if err != nil {
		return produced, err
	}
	reply := new(bytes.Buffer)
	for i, r := range b.replies {
		r.Partition, r.Offset = placements[i].Partition, placements[i].Offset
		if err := json.MarshalWrite(reply, &r, jsontext.AllowInvalidUTF8(true)); err != nil {
			return produced, err
		}
		reply.WriteString("\r\n")
	}
	produced.ContentType, produced.Reply = ContentTypeV3, reply.Bytes()
	return produced, nil
}

// read adds the records of a text, and returns how much of it those take.
func (b *batchV3) read(text []byte, flow confluent.Flow) (consumed int, _ error) {
	// A header takes many times its text once decoded, so a record that could have very many pays first.
	const freeParts, partBytes = 10_000, 32
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(text), decoding); ; consumed = int(decoder.InputOffset()) {
		raw, err := decoder.ReadValue()
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF) && flow == confluent.Continuing:
			return consumed, nil
		case errors.Is(err, io.EOF):
			return len(text), nil
		case err != nil:
			return 0, b.inRecord(confluent.Describe(text, err))
		case len(b.messages) == b.MaxRecords() && flow == confluent.Whole:
			return 0, b.tooMany()
		case len(b.messages) == b.MaxRecords():
			return consumed, nil
		}
		var record recordV3
		if parts := bytes.Count(raw, []byte(",")); parts > freeParts {
			err = b.Reserve(int64(parts) * partBytes)
		}
		if err == nil {
			err = confluent.Describe(raw, json.Unmarshal(raw, &record, decoding))
		}
		if err != nil {
			return 0, b.inRecord(err)
		}
		if err := b.addV3(&record); err != nil {
			return 0, err
		}
	}
}

func (b *batchV3) addV3(r *recordV3) error {
	e, err := r.envelope()
	if err != nil {
		return b.inRecord(err)
	}
	keys, k, err := b.serializerV3(r.Key, key)
	if err != nil {
		return b.inRecord(err)
	}
	values, v, err := b.serializerV3(r.Value, value)
	if err != nil {
		return b.inRecord(err)
	}
	if err := b.add(e, r.Partition, keys, values, k, v); err != nil {
		return err
	}
	stored, cluster := &b.messages[len(b.messages)-1].Event, b.Param("cluster")
	b.replies = append(b.replies, replyV3{
		ErrorCode: http.StatusOK, Cluster: cluster[:min(len(cluster), broker.MaxIDBytes)], Topic: b.topic.Name, Timestamp: e.Time.UTC().Truncate(time.Millisecond),
		Key: keys.describe(stored.Key), Value: values.describe(stored.Value),
	})
	const replyBytes = 1 << 10
	return b.Reserve(replyBytes)
}

// envelope returns a record's time and headers. Those in which Kafka's clients
// see an event's id and type become its id and type.
func (r *recordV3) envelope() (e broker.Event, err error) {
	if e.Time = time.Now(); !isNull(r.Timestamp) {
		if e.Time, err = eventjson.ParseTime(strings.Trim(string(r.Timestamp), `"`)); err != nil {
			return e, confluent.Errorf(http.StatusBadRequest, `"timestamp": %v`, err)
		}
	}
	for _, h := range r.Headers {
		header := broker.Header{Name: h.Name}
		if h.Value != nil {
			if header.Value, err = decodeBase64([]byte(*h.Value)); err != nil {
				return e, confluent.Errorf(http.StatusBadRequest, "the value of header %.64q is not base64: %v", h.Name, err)
			}
		}
		switch h.Name {
		case "ce_id":
			e.ID = string(header.Value)
		case "ce_type":
			e.Type = string(header.Value)
		default:
			e.Headers = append(e.Headers, header)
		}
	}
	return e, nil
}

func (b *batchV3) serializerV3(d *dataV3, r role) (s serializer, data jsontext.Value, err error) {
	if d == nil || d.choice == (choice{}) && isNull(d.Data.text) {
		return s, nil, nil
	}
	d.Format = format(strings.ToUpper(string(d.Format)))
	s, known := b.serializers[r][d.choice]
	if !known {
		s, err = b.serializer(d.choice, r)
		b.serializers[r][d.choice] = s
	}
	if d.choice == (choice{}) && broker.CodeOf(err) == schemas.CodeSubjectNotFound {
		err = confluent.Errorf(codeInvalidSchema, `its %s has no "type", such as JSON, STRING or BINARY, and %v`, r, err)
	}
	return s, d.Data.text, err
}
