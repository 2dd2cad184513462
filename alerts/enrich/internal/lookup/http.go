package lookup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/eventweir/weir/internal/netguard"
	"github.com/eventweir/weir/internal/supervise"
)

const placeholder = "{key}"

type httpSource struct {
	// pieces are the URL's text around its placeholders.
	pieces  []string
	host    string
	headers http.Header
	rule    netguard.Rule
	client  *netguard.Client
}

// HTTP looks rows up with a GET of template, in which each "{key}" stands for one
// part of the key.
func HTTP(template string, headers map[string]string, rule netguard.Rule, policy Policy) (*Remote, error) {
	s := &httpSource{pieces: strings.Split(template, placeholder), rule: rule, headers: http.Header{"Accept": {"application/json"}}}
	// Braces are invalid in a URL's authority, so no key can choose the server.
	u, err := url.Parse(template)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Fragment != "" || len(s.pieces) == 1 {
		return nil, supervise.Invalid("url", "give an http or https URL with {key} in its path or query, as in https://crm.example.com/customers/{key}")
	}
	for name, value := range headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, supervise.Invalid("headers", "a name or a value has a character that HTTP does not allow")
		}
		s.headers.Set(name, value)
	}
	s.host, s.client = u.Hostname(), netguard.NewClient(rule, maxRowBytes)
	return &Remote{source: s, policy: policy}, nil
}

func (s *httpSource) check(ctx context.Context) error { return s.rule.CheckHost(ctx, s.host) }

func (s *httpSource) close() { s.client.Close() }

func (s *httpSource) url(key []string) (string, error) {
	if len(key) != len(s.pieces)-1 {
		return "", refused("the key has %d parts, and the URL has places for %d", len(key), len(s.pieces)-1)
	}
	address := s.pieces[0]
	for i, part := range key {
		if part == "" || part == "." || part == ".." {
			return "", refused("the key %q would name another resource", part)
		}
		address += strings.ReplaceAll(url.QueryEscape(part), "+", "%20") + s.pieces[i+1]
	}
	return address, nil
}

func (s *httpSource) get(ctx context.Context, key []string) ([]byte, error) {
	address, err := s.url(key)
	if err != nil {
		return nil, err
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, refused("the key does not make a valid URL")
	}
	request.Header = s.headers
	reply, err := s.client.Do(request)
	if err != nil && connected.Load() {
		return nil, failed("%s did not answer: %w", s.host, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", s.host, err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return nil, s.explain(reply.StatusCode)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refused("%s sent more than %d bytes", s.host, maxRowBytes)
	} else if err != nil {
		return nil, failed("%s did not finish its answer: %w", s.host, err)
	}
	var row bytes.Buffer
	if json.Compact(&row, body) != nil {
		return nil, refused("%s sent something other than JSON", s.host)
	}
	return row.Bytes(), nil
}

// explain is nil for a status that says there is no such row.
func (s *httpSource) explain(status int) error {
	answer := fmt.Errorf("%s answered %d %s", s.host, status, http.StatusText(status))
	switch status {
	case http.StatusNoContent, http.StatusNotFound, http.StatusGone:
		return nil
	case http.StatusUnauthorized, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return answer
	}
	if status == http.StatusRequestTimeout || status >= http.StatusInternalServerError {
		return failed("%w", answer)
	}
	return refused("%w", answer)
}
