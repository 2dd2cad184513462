// Package restproxy serves the metadata and produce routes of Confluent's REST
// Proxy, versions 2 and 3.
//
// It differs in one way: a request's records are stored all or none, and a
// failure is the reply's status, since many producers read nothing else.
package restproxy

import (
	"net/http"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/schemas"
)

// Prefix begins every path.
const Prefix = "/kafka-rest"

// The content types of replies.
const (
	ContentTypeV2 = "application/vnd.kafka.v2+json"
	ContentTypeV3 = "application/json"
)

const (
	codeTopicNotFound      = 40401
	codePartitionNotFound  = 40402
	codeKeySchemaMissing   = 42201
	codeValueSchemaMissing = 42202
	codeInvalidSchema      = 42205
	codeInvalidPayload     = 42206
)

var errorCodes = map[broker.Code]int{
	broker.CodeTopicNotFound:     codeTopicNotFound,
	broker.CodePartitionNotFound: codePartitionNotFound,
	schemas.CodeIncompatible:     40901,
	schemas.CodeSubjectNotFound:  codeInvalidSchema,
	schemas.CodeVersionNotFound:  codeInvalidSchema,
	schemas.CodeSchemaNotFound:   codeInvalidSchema,
	schemas.CodeInvalidSchema:    codeInvalidSchema,
	schemas.CodeInvalidSubject:   codeInvalidSchema,
	schemas.CodeSchemaTooLarge:   codeInvalidSchema,
	schemas.CodeNotPermitted:     codeInvalidSchema,
}

// Options is what the routes work on.
type Options struct {
	Engine  broker.Engine
	Router  *broker.Router
	Schemas *schemas.Registry
}

type proxy struct{ Options }

// Routes returns the proxy's operations.
func Routes(opts Options) (routes []confluent.Route) {
	const topic, partition, cluster = "/topics/:topic", "/topics/:topic/partitions/:partition", "/v3/clusters/:cluster"
	p := proxy{opts}
	add := func(method, path string, access confluent.Access, handle func(confluent.Call) error) {
		routes = append(routes, confluent.Route{Method: method, Path: Prefix + path, Access: access, Handle: func(c confluent.Call) error {
			return confluent.Translate(handle(c), errorCodes)
		}})
	}
	add(http.MethodGet, "/brokers", confluent.Scoped, listBrokers)
	add(http.MethodGet, "/topics", confluent.Scoped, p.listTopics)
	add(http.MethodGet, topic, confluent.TopicUser, p.getTopic)
	add(http.MethodGet, topic+"/partitions", confluent.TopicUser, p.listPartitions)
	add(http.MethodGet, partition, confluent.TopicUser, p.getPartition)
	add(http.MethodGet, partition+"/offsets", confluent.TopicUser, p.getOffsets)
	add(http.MethodGet, "/v3/clusters", confluent.Scoped, p.listClusters)
	add(http.MethodGet, cluster, confluent.Scoped, p.getCluster)
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		add(method, "/consumers/*rest", confluent.Scoped, pointToPoll)
	}

	produce := func(path string, streams bool, handle confluent.ProduceFunc) {
		routes = append(routes, confluent.Route{
			Method: http.MethodPost, Path: Prefix + path, Access: confluent.Publisher, Streams: streams,
			Produce: func(c confluent.Producer, text []byte, flow confluent.Flow) (confluent.Produced, error) {
				produced, err := handle(c, text, flow)
				return produced, confluent.Translate(err, errorCodes)
			},
		})
	}
	produce(topic, false, p.produceV2)
	produce(partition, false, p.produceV2)
	produce(cluster+topic+"/records", true, p.produceV3)
	return routes
}

func pointToPoll(confluent.Call) error {
	return confluent.Errorf(http.StatusNotImplemented, "Weir has no consumer instances, since it needs none: read with "+
		"POST /v1/groups/{group}/poll?topics={topic}, and pass each reply's receipt as ack= to the next poll")
}
