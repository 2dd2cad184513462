package api

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/eventweir/weir/broker"
)

// route is one operation. A test holds this table and the OpenAPI description
// to the same operations and parameters.
type route struct {
	method, path string
	// handle sends a reply or returns an error, never both.
	handle func(*exchange) error
	rule   rule
	traits trait
	// params names the query parameters, between spaces. Others are refused.
	params string
}

const (
	commitPath = "/v1/commit"
	pollPath   = "/v1/groups/:group/poll"
	tokenPath  = "/v1/tokens/:id"
)

func (s *Server) routes() []route {
	const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete
	var metrics http.Handler
	if s.opts.Metrics != nil {
		metrics = s.opts.Metrics.Handler()
	}
	return []route{
		{post, "/v1/topics/:topic/events", s.publishEvents, publisher, 0, "acks transaction"},
		{post, "/v1/topics/:topic/raw", s.publishRaw, signedOrToken, 0, "key type acks transaction"},
		{post, commitPath, s.commit, anyName, placesItself, ""},

		{post, "/v1/transactions", s.beginTransaction, anyName, placesItself, ""},
		{get, "/v1/transactions", s.listTransactions, anyName, 0, "after max"},
		{get, "/v1/transactions/:id", s.getTransaction, anyName, 0, ""},
		{post, "/v1/transactions/:id/commit", s.commitTransaction, anyName, settles | placesItself, ""},
		{post, "/v1/transactions/:id/abort", s.abortTransaction, anyName, settles, ""},

		{get, "/v1/topics", s.listTopics, anyName, 0, "after max"},
		{put, "/v1/topics/:topic", s.putTopic, admin, audited, ""},
		{get, "/v1/topics/:topic", s.getTopic, topicUser, 0, ""},
		{del, "/v1/topics/:topic", s.deleteTopic, admin, audited, ""},
		{post, "/v1/topics/:topic/truncate", s.truncateTopic, admin, audited, ""},
		{get, "/v1/topics/:topic/partitions/:partition/events", s.readPartition, consumer, waits, "offset time max max_bytes wait isolation encoding"},
		{get, "/v1/topics/:topic/stream", s.streamTopic, consumer, waits, "start last_event_id isolation encoding"},

		{post, pollPath, s.poll, groupUser, waits, "topics wait max max_bytes min_bytes lease ack start consumer commit isolation encoding"},
		{post, "/v1/groups/:group/ack", s.ack, groupUser, settles, ""},
		{post, "/v1/groups/:group/nack", s.nack, groupUser, settles, ""},
		{post, "/v1/groups/:group/extend", s.extend, groupUser, settles, ""},

		{get, "/v1/groups", s.listGroups, anyName, 0, "after max"},
		{put, "/v1/groups/:group", s.putGroup, groupUser, audited, ""},
		{get, "/v1/groups/:group", s.getGroup, groupViewer, 0, ""},
		{del, "/v1/groups/:group", s.deleteGroup, groupUser, audited, ""},
		{post, "/v1/groups/:group/seek", s.seek, groupUser, audited, "dry_run"},
		{post, "/v1/groups/:group/redrive", s.redrive, groupUser, audited, "max"},

		{get, "/v1/sources", s.listSources, admin, 0, "after max"},
		{put, "/v1/sources/:source", s.putSource, admin, audited, "dry_run"},
		{get, "/v1/sources/:source", s.getSource, admin, 0, ""},
		{del, "/v1/sources/:source", s.deleteSource, admin, audited, ""},
		{post, "/v1/sources/:source/retry", s.retrySource, admin, audited, ""},
		{post, "/v1/sources/:source/snapshot", s.snapshotSource, admin, audited, ""},

		{get, "/v1/enrichers", s.listEnrichers, admin, 0, "after max"},
		{put, "/v1/enrichers/:enricher", s.putEnricher, admin, audited, ""},
		{get, "/v1/enrichers/:enricher", s.getEnricher, admin, 0, ""},
		{del, "/v1/enrichers/:enricher", s.deleteEnricher, admin, audited, ""},
		{post, "/v1/enrichers/:enricher/retry", s.retryEnricher, admin, audited, ""},

		{get, "/v1/connectors", s.listConnectors, admin, 0, "after max"},
		{put, "/v1/connectors/:connector", s.putConnector, admin, audited, ""},
		{get, "/v1/connectors/:connector", s.getConnector, admin, 0, ""},
		{del, "/v1/connectors/:connector", s.deleteConnector, admin, audited, ""},
		{post, "/v1/connectors/:connector/retry", s.retryConnector, admin, audited, ""},

		{post, "/v1/mirror/topics", s.mirrorTopics, anyName, placesItself, ""},
		{put, "/v1/mirror/topics/:topic", s.mirrorEnsureTopic, admin, audited, ""},
		{post, "/v1/mirror/read", s.mirrorRead, anyName, waits | placesItself, "wait"},
		{get, "/v1/mirror/lanes/:mirror", s.mirrorCheckpoints, anyName, 0, "lane"},
		{post, mirrorWritePath, s.mirrorWrite, anyName, placesItself, ""},
		{post, "/v1/mirror/trace", s.mirrorTrace, anyName, placesItself, ""},
		{post, "/v1/mirror/groups", s.mirrorGroups, anyName, placesItself, ""},
		{post, "/v1/mirror/groups/:group", s.mirrorAdopt, groupUser, 0, ""},

		{get, "/v1/alerts", s.listRules, admin, 0, "after max"},
		{put, "/v1/alerts/:rule", s.putRule, admin, audited, ""},
		{get, "/v1/alerts/:rule", s.getRule, admin, 0, ""},
		{del, "/v1/alerts/:rule", s.deleteRule, admin, audited, ""},
		{post, "/v1/alerts/:rule/retry", s.retryRule, admin, audited, ""},

		{put, "/v1/customers/:customer/thresholds/:currency", s.putThreshold, ownCustomer, audited, "rule"},
		{get, "/v1/customers/:customer/thresholds/:currency", s.getThreshold, ownCustomer, 0, "rule"},
		{del, "/v1/customers/:customer/thresholds/:currency", s.deleteThreshold, ownCustomer, audited, "rule"},
		{get, "/v1/customers/:customer/alerts", s.listCustomerAlerts, ownCustomer, 0, "rule after max"},
		{get, "/v1/customers/:customer/alerts/stream", s.streamCustomerAlerts, ownCustomer, waits, "rule start last_event_id"},

		{get, "/v1/identity", s.identity, anyToken, 0, ""},
		{post, "/v1/tokens", s.createToken, admin, audited, ""},
		{get, "/v1/tokens", s.listTokens, admin, 0, "after max"},
		{get, tokenPath, s.getToken, admin, 0, ""},
		{del, tokenPath, s.deleteToken, admin, audited, ""},
		{get, "/v1/audit", s.listAudit, admin, 0, "after max"},

		{get, "/v1/backup", s.backup, admin, audited | waits, ""},
		{get, "/metrics", mounted(metrics), monitor, foreign | probes, ""},
		{get, "/debug/pprof/*profile", serveProfile, admin, foreign | waits, ""},

		{get, "/", mounted(s.opts.Console), public, foreign, ""},
		{get, "/console/*file", mounted(s.opts.Console), public, foreign, ""},
		{get, "/healthz", s.health, public, probes, ""},
		{get, "/readyz", s.readiness, public, probes, ""},
		{get, "/openapi.json", serveSpec, public, 0, ""},
		{get, "/docs", serveDocsPage, public, 0, ""},
		{get, "/docs/:file", serveDocsFile, public, 0, ""},
	}
}

func (s *Server) handler() http.Handler {
	gin.SetMode(gin.ReleaseMode)
	mux := gin.New()
	mux.UseRawPath = true // so that an escaped slash is part of a name, and refused as such
	mux.UnescapePathValues = false
	mux.RedirectTrailingSlash = false
	mux.HandleMethodNotAllowed = true
	for _, r := range append(s.routes(), s.confluentRoutes()...) {
		handle := s.serve(r, s.observer(r.method, r.pattern()))
		mux.Handle(r.method, r.path, handle)
		if r.method == http.MethodGet {
			mux.HEAD(r.path, handle)
		}
	}
	other := s.observer("other", "other")
	mux.NoRoute(s.serve(route{handle: noRoute, rule: public, traits: foreign}, other))
	mux.NoMethod(s.serve(route{handle: noMethod, rule: public, traits: foreign}, other))
	if s.cors != nil {
		return s.cors.Handler(mux)
	}
	return mux
}

// pathOf unescapes a request's path parameters. Gin would do it as for a query,
// and make a space of the plus in a customer's id.
func pathOf(c *gin.Context) gin.Params {
	if c.Request.URL.RawPath != "" { // or else gin routed by the unescaped path
		for i, p := range c.Params {
			c.Params[i].Value, _ = url.PathUnescape(p.Value) // net/http has checked the escapes
		}
	}
	return c.Params
}

var pathParameter = regexp.MustCompile(`[:*](\w+)`)

// pattern is the path as the manual writes it.
func (r route) pattern() string { return pathParameter.ReplaceAllString(r.path, "{$1}") }

func (s *Server) observer(method, pattern string) func(status int, elapsed time.Duration) {
	if s.opts.Metrics == nil {
		return nil
	}
	return s.opts.Metrics.Route(method, pattern)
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
	scheme, header := "http://", ""
	if r.TLS != nil {
		scheme = "https://"
	}
	if x.server.opts.Access.Enabled() {
		header = ` -H "Authorization: Bearer $WEIR_TOKEN"`
	}
	url := strings.ReplaceAll(scheme+r.Host+r.URL.RequestURI(), "'", "%27")
	return broker.Errorf(codeMethodNotAllowed, "this route takes POST, not %.20s, because it changes state: curl -X POST%s '%s'", r.Method, header, url)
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
