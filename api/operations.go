package api

import (
	"net/http"
	"net/http/pprof"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
)

// Metrics is told of every request, and serves what it has gathered.
type Metrics interface {
	// Route is called once for each route, and once with the pattern "other". Its
	// result is called after each request.
	Route(method, pattern string) func(status int, elapsed time.Duration)
	// Handler serves GET /metrics.
	Handler() http.Handler
}

// delegate hands the exchange to a handler that may take extra time to answer.
func (x *exchange) delegate(h http.Handler, extra time.Duration) error {
	_ = x.connection().SetWriteDeadline(time.Now().Add(x.server.opts.WriteTimeout + extra))
	h.ServeHTTP(x.writer, x.request.WithContext(x.ctx))
	x.writer.WriteHeaderNow()
	return nil
}

// mounted serves a route with h, or as no route if h is nil.
func mounted(h http.Handler) func(*exchange) error {
	if h == nil {
		return noRoute
	}
	return func(x *exchange) error { return x.delegate(h, 0) }
}

const maxProfileSeconds = 300

// serveProfile serves net/http/pprof, except the command line, which may hold secrets.
func serveProfile(x *exchange) error {
	seconds := 30.0 // the longest default
	if text := x.request.URL.Query().Get("seconds"); text != "" {
		var err error
		if seconds, err = strconv.ParseFloat(text, 64); err != nil || !(seconds > 0 && seconds <= maxProfileSeconds) {
			return invalidRequest(`query parameter "seconds" must be a number above 0 and up to %d`, maxProfileSeconds)
		}
	}
	handler := pprof.Index
	switch strings.TrimPrefix(x.path.ByName("profile"), "/") {
	case "cmdline":
		return broker.Errorf(codeNotFound, "the command line is not served, since it may hold secrets")
	case "profile":
		handler = pprof.Profile
	case "trace":
		handler = pprof.Trace
	case "symbol":
		handler = pprof.Symbol
	}
	return x.delegate(http.HandlerFunc(handler), time.Duration(seconds*float64(time.Second)))
}

// @Summary Download a consistent backup
// @Description A tar archive of everything, secrets included, for weir restore. If it fails part of the way, the connection is cut.
// @ID backup
// @Tags operations
// @Produce application/x-tar
// @Success 200 {file} binary
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/backup [get]
func (s *Server) backup(x *exchange) error {
	if s.opts.Backup == nil {
		return broker.Errorf(codeNotFound, "with --kafka a gateway keeps no data of its own to back up; copy the cluster's topics with a mirror or Kafka's tools")
	}
	archive := archiveWriter{x}
	if x.request.Method == http.MethodHead {
		_, err := archive.Write(nil)
		return err
	}
	err := s.opts.Backup(x.ctx, archive)
	if x.broken = err != nil && x.writer.Written(); x.broken {
		s.opts.Logger.Warn("a backup broke off", "error", err)
		return nil
	}
	return err
}

// archiveWriter begins the reply at its first write, so that an earlier failure
// can still be a problem. Each piece has its own deadline: a backup may take any time.
type archiveWriter struct{ x *exchange }

func (w archiveWriter) Write(p []byte) (written int, _ error) {
	x := w.x
	if !x.writer.Written() {
		header := x.writer.Header()
		header.Set("Content-Type", "application/x-tar")
		header.Set("Content-Disposition", `attachment; filename="weir-backup.tar"`)
		header.Set("Cache-Control", "no-store")
		x.writer.WriteHeaderNow()
	}
	for piece := range slices.Chunk(p, replyChunkBytes) {
		if err := x.ctx.Err(); err != nil {
			return written, err
		}
		_ = x.connection().SetWriteDeadline(time.Now().Add(x.server.opts.WriteTimeout))
		n, err := x.writer.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
