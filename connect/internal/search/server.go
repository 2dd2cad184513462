package search

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/internal/netguard"
)

const (
	maxReplyBytes  = 32 << 20
	requestTimeout = 90 * time.Second // the server itself waits a minute for a shard
)

// server speaks to one index.
type server struct {
	definition Definition
	client     *netguard.Client
}

func newServer(d Definition, guard netguard.Rule) (*server, error) {
	config, err := d.TLS.Config("tls")
	return &server{definition: d, client: netguard.NewTLSClient(guard, config, maxReplyBytes)}, err
}

// result is the server's answer to a request, or to one operation in it.
type result struct {
	Status int      `json:"status"`
	Error  *problem `json:"error"`
}

type problem struct {
	Type     string   `json:"type"`
	Reason   string   `json:"reason"`
	CausedBy *problem `json:"caused_by"`
}

func (r result) String() string {
	text := "status " + strconv.Itoa(r.Status)
	for p := r.Error; p != nil; p = p.CausedBy {
		text += ": " + p.Type + ": " + p.Reason
	}
	return fmt.Sprintf("%.500s", text)
}

// refusal is a reply that concerns a whole request.
type refusal struct{ result }

func (r refusal) Error() string {
	if r.Status == http.StatusUnauthorized {
		return `the server refused the login; check "user" and "password", or "api_key"`
	}
	return "the server answered with " + r.String()
}

func (s *server) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	d := s.definition
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(d.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/x-ndjson")
	}
	if d.APIKey != "" {
		request.Header.Set("Authorization", "ApiKey "+d.APIKey)
	} else if d.User != "" {
		request.SetBasicAuth(d.User, d.Password)
	}
	reply, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		var r refusal
		_ = json.Unmarshal(text, &r.result) // a proxy's reply need not be JSON
		r.Status = reply.StatusCode
		return nil, r
	}
	return text, err
}

// check passes a login that may write but not monitor, which gets 403 here.
func (s *server) check(ctx context.Context) error {
	text, err := s.send(ctx, http.MethodGet, "/", nil)
	if r, ok := errors.AsType[refusal](err); ok && r.Status == http.StatusForbidden && r.result.Error != nil {
		return nil
	}
	var banner struct {
		Version struct {
			Number string `json:"number"`
		} `json:"version"`
	}
	if err == nil && (json.Unmarshal(text, &banner) != nil || banner.Version.Number == "") {
		return errors.New("what answers there is not Elasticsearch or OpenSearch; give the server's own URL, without an index")
	}
	return err
}

// bulk returns a result for each operation.
func (s *server) bulk(ctx context.Context, operations []operation) ([]result, error) {
	var body []byte
	for _, o := range operations {
		body = o.append(body)
	}
	text, err := s.send(ctx, http.MethodPost, "/"+url.PathEscape(s.definition.Index)+"/_bulk", body)
	if err != nil {
		return nil, err
	}
	var reply struct {
		Items []struct {
			Index  result `json:"index"`
			Delete result `json:"delete"`
		} `json:"items"`
	}
	if err := json.Unmarshal(text, &reply); err != nil || len(reply.Items) != len(operations) {
		return nil, fmt.Errorf("the server's reply does not account for the %d operations that were sent", len(operations))
	}
	results := make([]result, len(operations))
	for i, item := range reply.Items {
		if results[i] = item.Index; operations[i].document == nil {
			results[i] = item.Delete
		}
	}
	return results, nil
}

// append writes the operation's lines. An equal version is accepted, since the
// changes of one transaction or one millisecond share theirs.
func (o operation) append(body []byte) []byte {
	if o.document == nil {
		body = append(body, `{"delete":{"_id":`...)
	} else {
		body = append(body, `{"index":{"_id":`...)
	}
	body, _ = jsontext.AppendQuote(body, o.id) // it is UTF-8
	body = strconv.AppendInt(append(body, `,"version":`...), o.version, 10)
	body = append(body, `,"version_type":"external_gte"}}`+"\n"...)
	if o.document != nil {
		body = append(append(body, o.document...), '\n')
	}
	return body
}
