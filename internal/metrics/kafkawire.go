package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/eventweir/weir/api/kafkawire"
)

var (
	kafkaConnections = gauge("kafka_connections", "Open connections of Kafka clients.")
	kafkaClosed      = counter("kafka_connections_closed_total", "Connections of Kafka clients closed at the limit, or for a violation of the protocol or a bad token.", "reason")
	kafkaMembers     = gauge("kafka_group_members", "Kafka clients that are members of a group.")
)

// WatchKafka adds the listener for Kafka clients, and returns what to call after each of its requests.
func (m *Metrics) WatchKafka(read func() kafkawire.Stats) func(request string, elapsed time.Duration) {
	m.registry.MustRegister(collector(func(_ context.Context, out sink) error {
		s := read()
		out.put(kafkaConnections, float64(s.Connections))
		out.put(kafkaClosed, float64(s.Refused), "limit")
		out.put(kafkaClosed, float64(s.Dropped), "violation")
		out.put(kafkaMembers, float64(s.Members))
		return nil
	}))
	duration := promauto.With(m.registry).NewHistogramVec(prometheus.HistogramOpts{
		Namespace: namespace, Name: "kafka_request_duration_seconds", Buckets: latencyBuckets,
		Help: "Time to answer a Kafka client's request, including the wait of a fetch or a join.",
	}, []string{"request"})
	return func(request string, elapsed time.Duration) {
		duration.WithLabelValues(request).Observe(elapsed.Seconds())
	}
}
