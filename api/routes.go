package api

import (
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/eventweir/weir/broker"
)

// route is one operation. A test holds this table and the OpenAPI description
// to the same operations and parameters.
type route struct {
	method, path string
	// handle sends a reply or returns an error, never both.
	handle func(*exchange) error
	// params names the query parameters, between spaces. Others are refused.
	params string
}

const rawPath = "/v1/topics/:topic/raw"

func (s *Server) routes() []route {
	const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete
	return []route{
		{post, "/v1/topics/:topic/events", s.publishEvents, "acks transaction"},
		{post, rawPath, s.publishRaw, "key type acks transaction"},
		{post, "/v1/commit", s.commit, ""},

		{post, "/v1/transactions", s.beginTransaction, ""},
		{get, "/v1/transactions", s.listTransactions, "after max"},
		{get, "/v1/transactions/:id", s.getTransaction, ""},
		{post, "/v1/transactions/:id/commit", s.commitTransaction, ""},
		{post, "/v1/transactions/:id/abort", s.abortTransaction, ""},

		{get, "/v1/topics", s.listTopics, "after max"},
		{put, "/v1/topics/:topic", s.putTopic, ""},
		{get, "/v1/topics/:topic", s.getTopic, ""},
		{del, "/v1/topics/:topic", s.deleteTopic, ""},
		{post, "/v1/topics/:topic/truncate", s.truncateTopic, ""},
		{get, "/v1/topics/:topic/partitions/:partition/events", s.readPartition, "offset time max max_bytes wait isolation encoding"},
		{get, "/v1/topics/:topic/stream", s.streamTopic, "start last_event_id isolation encoding"},

		{post, "/v1/groups/:group/poll", s.poll, "topics wait max max_bytes min_bytes lease ack start consumer commit isolation encoding"},
		{post, "/v1/groups/:group/ack", s.ack, ""},
		{post, "/v1/groups/:group/nack", s.nack, ""},
		{post, "/v1/groups/:group/extend", s.extend, ""},

		{get, "/v1/groups", s.listGroups, "after max"},
		{put, "/v1/groups/:group", s.putGroup, ""},
		{get, "/v1/groups/:group", s.getGroup, ""},
		{del, "/v1/groups/:group", s.deleteGroup, ""},
		{post, "/v1/groups/:group/seek", s.seek, "dry_run"},
		{post, "/v1/groups/:group/redrive", s.redrive, "max"},

		{get, "/v1/sources", s.listSources, "after max"},
		{put, "/v1/sources/:source", s.putSource, "dry_run"},
		{get, "/v1/sources/:source", s.getSource, ""},
		{del, "/v1/sources/:source", s.deleteSource, ""},
		{post, "/v1/sources/:source/retry", s.retrySource, ""},
		{post, "/v1/sources/:source/snapshot", s.snapshotSource, ""},

		{get, "/v1/enrichers", s.listEnrichers, "after max"},
		{put, "/v1/enrichers/:enricher", s.putEnricher, ""},
		{get, "/v1/enrichers/:enricher", s.getEnricher, ""},
		{del, "/v1/enrichers/:enricher", s.deleteEnricher, ""},
		{post, "/v1/enrichers/:enricher/retry", s.retryEnricher, ""},

		{get, "/v1/alerts", s.listRules, "after max"},
		{put, "/v1/alerts/:rule", s.putRule, ""},
		{get, "/v1/alerts/:rule", s.getRule, ""},
		{del, "/v1/alerts/:rule", s.deleteRule, ""},
		{post, "/v1/alerts/:rule/retry", s.retryRule, ""},

		{put, "/v1/customers/:customer/thresholds/:currency", s.putThreshold, "rule"},
		{get, "/v1/customers/:customer/thresholds/:currency", s.getThreshold, "rule"},
		{del, "/v1/customers/:customer/thresholds/:currency", s.deleteThreshold, "rule"},
		{get, "/v1/customers/:customer/alerts", s.listCustomerAlerts, "rule after max"},
		{get, "/v1/customers/:customer/alerts/stream", s.streamCustomerAlerts, "rule start last_event_id"},

		{get, "/healthz", s.health, ""},
		{get, "/readyz", s.readiness, ""},
		{get, "/openapi.json", serveSpec, ""},
		{get, "/docs", serveDocsPage, ""},
		{get, "/docs/:file", serveDocsFile, ""},
	}
}

func (s *Server) handler() http.Handler {
	gin.SetMode(gin.ReleaseMode)
	mux := gin.New()
	mux.UseRawPath = true // so that an escaped slash is part of a name, and refused as such
	mux.RedirectTrailingSlash = false
	mux.HandleMethodNotAllowed = true
	for _, r := range s.routes() {
		params := strings.Fields(r.params)
		handle := s.serve(func(x *exchange) error {
			if err := x.query.parse(x.request.URL.RawQuery, params); err != nil {
				return err
			}
			return r.handle(x)
		})
		mux.Handle(r.method, r.path, handle)
		if r.method == http.MethodGet {
			mux.HEAD(r.path, handle)
		}
	}
	mux.NoRoute(s.serve(noRoute))
	mux.NoMethod(s.serve(noMethod))
	return mux
}

// serve wraps a handler in what every request goes through.
func (s *Server) serve(handle func(*exchange) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		x := &exchange{server: s, ctx: c.Request.Context(), request: c.Request, writer: c.Writer, path: c.Params}
		x.memory.budget = &s.replyMemory
		defer x.memory.release()
		defer func() {
			if cause := recover(); cause != nil {
				x.fail(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
			}
		}()
		err := s.guard(x.request)
		if err != nil && c.FullPath() == rawPath && s.verifiesSenders(x) {
			x.unlessSigned, err = err, nil
		}
		if err == nil {
			err = handle(x)
		}
		if err != nil {
			x.fail(err)
		}
	}
}

func noRoute(x *exchange) error {
	path := x.request.URL.Path
	if len(path) > 1 && strings.HasSuffix(path, "/") {
		return broker.Errorf(codeNotFound, "there is no route %.300q; no route ends with a slash", path)
	}
	return broker.Errorf(codeNotFound, "there is no route %.300q; /docs lists them", path)
}

func noMethod(x *exchange) error {
	r, allowed := x.request, x.writer.Header().Get("Allow")
	if allowed != http.MethodPost {
		return broker.Errorf(codeMethodNotAllowed, "this route takes %s, not %.20s", allowed, r.Method)
	}
	if topic, ok := topicOfEvents(r.URL.Path); ok && r.Method == http.MethodGet {
		return broker.Errorf(codeMethodNotAllowed, "this route only publishes, with POST; to read, use GET /v1/topics/%[1]s/partitions/0/events, "+
			"GET /v1/topics/%[1]s/stream, or POST /v1/groups/{group}/poll?topics=%[1]s", topic)
	}
	// The line is made to be pasted into a shell, so nothing may end its quotes.
	url := strings.ReplaceAll("http://"+r.Host+r.URL.RequestURI(), "'", "%27")
	return broker.Errorf(codeMethodNotAllowed, "this route takes POST, not %.20s, because it changes state: curl -X POST '%s'", r.Method, url)
}

// topicOfEvents returns the topic of a path that publishes to one.
func topicOfEvents(path string) (topic string, ok bool) {
	rest, ok := strings.CutPrefix(path, "/v1/topics/")
	topic, route, _ := strings.Cut(rest, "/")
	if broker.CheckName("topic", topic) != nil {
		topic = "{topic}"
	}
	return topic, ok && (route == "events" || route == "raw")
}
