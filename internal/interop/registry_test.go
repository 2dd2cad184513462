package interop

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/sr"
)

type order struct {
	Item     string `json:"item" avro:"item"`
	Quantity int    `json:"quantity" avro:"quantity"`
}

// evolution is a first schema of order, a compatible second and an incompatible third.
type evolution struct{ format, first, second, incompatible string }

var evolutions = []evolution{{
	"AVRO",
	`{"type": "record", "name": "Order", "namespace": "shop", "fields": [{"name": "item", "type": "string"}]}`,
	`{"type": "record", "name": "Order", "namespace": "shop", "fields": [{"name": "item", "type": "string"}, {"name": "quantity", "type": "int", "default": 1}]}`,
	`{"type": "record", "name": "Order", "namespace": "shop", "fields": [{"name": "item", "type": "int"}]}`,
}, {
	"JSON",
	`{"type": "object", "properties": {"item": {"type": "string"}}, "additionalProperties": false}`,
	`{"type": "object", "properties": {"item": {"type": "string"}, "quantity": {"type": "integer"}}, "additionalProperties": false}`,
	`{"type": "object", "properties": {"item": {"type": "integer"}}, "additionalProperties": false}`,
}}

// registryClient is one library's view of a registry.
type registryClient interface {
	// register returns the schema's id, or the status with which it was refused.
	register(subject, format, schema string) (id, status int)
	// encode uses the subject's latest schema, and decode the one that the value names.
	encode(subject string, o order) []byte
	decode(value []byte) order
}

type franzRegistry struct {
	t *testing.T
	*sr.Client
}

func (r franzRegistry) register(subject, format, schema string) (id, status int) {
	s := sr.Schema{Schema: schema}
	must(r.t, s.Type.UnmarshalText([]byte(format)))
	created, err := r.CreateSchema(r.t.Context(), subject, s)
	if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
		return 0, refusal.StatusCode
	}
	must(r.t, err)
	return created.ID, 0
}

func (r franzRegistry) serde(id int, s sr.Schema) *sr.Serde {
	encode, decode := json.Marshal, json.Unmarshal
	if s.Type == sr.TypeAvro {
		parsed, err := avro.ParseWithCache(s.Schema, "", &avro.SchemaCache{})
		must(r.t, err)
		encode = func(v any) ([]byte, error) { return avro.Marshal(parsed, v) }
		decode = func(b []byte, v any) error { return avro.Unmarshal(parsed, b, v) }
	}
	serde := sr.NewSerde()
	serde.Register(id, order{}, sr.EncodeFn(encode), sr.DecodeFn(decode))
	return serde
}

func (r franzRegistry) encode(subject string, o order) []byte {
	latest, err := r.SchemaByVersion(r.t.Context(), subject, -1)
	must(r.t, err)
	return r.serde(latest.ID, latest.Schema).MustEncode(o)
}

func (r franzRegistry) decode(value []byte) (o order) {
	id, _, err := new(sr.ConfluentHeader).DecodeID(value)
	must(r.t, err)
	s, err := r.SchemaByID(r.t.Context(), id)
	must(r.t, err)
	must(r.t, r.serde(id, s).Decode(value, &o))
	return o
}

type jsRegistry struct {
	t   *testing.T
	url string
}

func (r jsRegistry) register(subject, format, schema string) (id, status int) {
	result, err := callJS[struct{ ID, Status int }](r.t, "registry", "register", r.url, subject, format, schema)
	must(r.t, err)
	return result.ID, result.Status
}

func (r jsRegistry) encode(subject string, o order) []byte {
	value, err := callJS[[]byte](r.t, "registry", "encode", r.url, subject, o)
	must(r.t, err)
	return value
}

func (r jsRegistry) decode(value []byte) order {
	o, err := callJS[order](r.t, "registry", "decode", r.url, value)
	must(r.t, err)
	return o
}

func TestRegistryClientsEvolveSchemasAndShareValuesWithHTTP(t *testing.T) {
	t.Parallel()
	w := start(t)
	url := "http://" + w.Process().Addr + "/registry"
	franz, err := sr.NewClient(sr.URLs(url))
	must(t, err)
	for name, open := range map[string]func(*testing.T) registryClient{
		"franz-go": func(t *testing.T) registryClient { return franzRegistry{t, franz} },
		"kafkajs":  func(t *testing.T) registryClient { return jsRegistry{t, url} },
	} {
		for _, e := range evolutions {
			topic := name + "-" + strings.ToLower(e.format)
			t.Run(topic, func(t *testing.T) {
				t.Parallel()
				evolve(t, w, open(t), topic, e)
			})
		}
	}
}

func evolve(t *testing.T, w *weir, r registryClient, topic string, e evolution) {
	subject, path := topic+"-value", "/v1/topics/"+topic
	first, _ := r.register(subject, e.format, e.first)
	second, _ := r.register(subject, e.format, e.second)
	if _, status := r.register(subject, e.format, e.incompatible); first == 0 || second == 0 || first == second || status != http.StatusConflict {
		t.Fatalf("the ids are %d and %d, and an incompatible schema got %d", first, second, status)
	}
	must(t, w.Call(http.MethodPut, path, struct {
		Subject string `json:"subject"`
	}{subject}, nil))

	type orderEvent struct {
		Partition int32 `json:"partition"`
		Value     order `json:"value"`
	}
	published, produced := order{"tea", 2}, order{"café", 300}
	must(t, w.Call(http.MethodPost, path+"/events", orderEvent{Value: published}, nil))
	must(t, franzGo.produce(t, w.target, sending{Topic: topic, Records: []record{{Value: textOf(r.encode(subject, produced))}}}))

	same(t, "decoded by the client", r.decode(bytesOf(franzGo.read(t, w.target, topic, 1)[0].Value)), published)
	var read struct{ Events []orderEvent }
	must(t, w.Call(http.MethodGet, path+"/partitions/0/events?offset=0", nil, &read))
	same(t, "decoded by Weir", read.Events, []orderEvent{{Value: published}, {Value: produced}})
}
