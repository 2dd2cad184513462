package kafkawire

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (r *request) apiVersions(*kmsg.ApiVersionsRequest) reply {
	response := kmsg.NewPtrApiVersionsResponse()
	for _, key := range slices.Sorted(maps.Keys(r.server.handlers)) {
		response.ApiKeys = append(response.ApiKeys, r.server.handlers[key].advertised())
	}
	return respond(response)
}

// refuseVersion answers a too-new ApiVersions in version 0, with the versions to try again in.
func (r *request) refuseVersion() reply {
	r.version = 0
	return respond(&kmsg.ApiVersionsResponse{
		ErrorCode: kerr.UnsupportedVersion.Code,
		ApiKeys:   []kmsg.ApiVersionsResponseApiKey{r.handler.advertised()},
	})
}

func (h *handler) advertised() kmsg.ApiVersionsResponseApiKey {
	versions := kmsg.ApiVersionsResponseApiKey{ApiKey: h.key, MinVersion: h.minVersion, MaxVersion: h.maxVersion}
	if h.key == kmsg.Produce.Int16() {
		versions.MinVersion = 0 // or librdkafka before 2.11.1 stops compressing
	}
	return versions
}
