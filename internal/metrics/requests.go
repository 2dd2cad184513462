package metrics

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// latencyBuckets reach from a fast disk's sync to a long poll.
var latencyBuckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30}

const minStatus, maxStatus = 100, 599

type requests struct {
	total    *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func newRequests(r prometheus.Registerer) *requests {
	return &requests{
		total: promauto.With(r).NewCounterVec(prometheus.CounterOpts{
			Namespace: namespace, Name: "http_requests_total", Help: "Requests answered.",
		}, []string{"method", "route", "status"}),
		duration: promauto.With(r).NewHistogramVec(prometheus.HistogramOpts{
			Namespace: namespace, Name: "http_request_duration_seconds", Buckets: latencyBuckets,
			Help: "Time to answer a request, including a poll's wait and a stream's whole life.",
		}, []string{"method", "route"}),
	}
}

// route holds the series of one route, so that a request need not look them up.
type route struct {
	duration prometheus.Observer
	byStatus [maxStatus - minStatus + 1]atomic.Pointer[prometheus.Counter]
}

// Route returns the function to call after each request of a route. The route
// has no series, and takes no memory, until the first.
func (r *requests) Route(method, pattern string) func(status int, elapsed time.Duration) {
	series := sync.OnceValue(func() *route { return &route{duration: r.duration.WithLabelValues(method, pattern)} })
	return func(status int, elapsed time.Duration) {
		s := series()
		s.duration.Observe(elapsed.Seconds())
		status = min(max(status, minStatus), maxStatus)
		slot := &s.byStatus[status-minStatus]
		total := slot.Load()
		if total == nil {
			total = new(r.total.WithLabelValues(method, pattern, strconv.Itoa(status)))
			slot.Store(total)
		}
		(*total).Inc()
	}
}
