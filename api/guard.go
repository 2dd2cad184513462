package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/rs/cors"

	"github.com/eventweir/weir/broker"
)

// guard keeps web pages away from a server whose only protection is that it
// listens on loopback. A page can reach it directly, which the browser marks as
// cross-origin, or under the page's own name by DNS rebinding, which shows in Host.
// With authentication on neither matters, since no browser adds a token by itself.
func (s *Server) guard(r *http.Request) error {
	switch {
	case s.opts.Insecure || s.opts.Access.Enabled():
		return nil
	case !isLoopbackHost(r.Host):
		return broker.Errorf(codeForbidden, "Host %.100q is not a loopback name; use localhost or 127.0.0.1, or start Weir with --admin-token or --insecure", r.Host)
	case isCrossOrigin(r) && (s.cors == nil || !s.cors.OriginAllowed(r)):
		return broker.Errorf(codeForbidden, "a web page of another origin may not call Weir; call it from a server, or start Weir with --cors-origins or --insecure")
	}
	return nil
}

// newCORS allows no cookies, and any header: CloudEvents attributes have no fixed names.
func newCORS(origins []string) *cors.Cors {
	if len(origins) == 0 {
		return nil
	}
	return cors.New(cors.Options{
		AllowedOrigins: origins,
		AllowedMethods: []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete},
		AllowedHeaders: []string{"*"},
		ExposedHeaders: []string{"Retry-After", "WWW-Authenticate"},
		MaxAge:         600,
	})
}

// verifiesSenders reports whether the request's topic checks signatures. Its
// senders come through a proxy, under a public name, and no page can pass for one.
func (s *Server) verifiesSenders(x *exchange) bool {
	topic, err := x.name("topic")
	if err != nil {
		return false
	}
	r, err := loadReceiver(x.ctx, s.opts.Engine, topic)
	return err == nil && r.verifies()
}

func isLoopbackHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	// Browsers always send a Host; health checkers that speak HTTP/1.0 may not.
	return hostPort == "" || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

func isCrossOrigin(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		u, err := url.Parse(origin)
		return err != nil || u.Host == "" || !strings.EqualFold(u.Host, r.Host)
	}
	switch r.Header.Get("Sec-Fetch-Site") {
	case "", "none", "same-origin":
		return false
	}
	// Following a link shows the reply to the user alone.
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
}
