package mirror

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/netguard"
	"github.com/eventweir/weir/internal/site"
	"github.com/eventweir/weir/internal/units"
)

const (
	// maxReplyBytes has room for the largest event that a topic can accept.
	maxReplyBytes  = 288 << 20
	requestTimeout = time.Minute
)

// weir is another Weir, whose /v1/mirror routes serve its site.Local.
type weir struct {
	url, token string
	client     *netguard.Client
}

func newWeir(url, token string, client *netguard.Client) *weir {
	return &weir{url: strings.TrimRight(url, "/"), token: token, client: client}
}

func (w *weir) Close() { w.client.Close() }

func (w *weir) Topics(ctx context.Context, q site.Query) (site.Catalog, error) {
	catalog, err := call[site.Catalog](ctx, w, http.MethodPost, "topics", q)
	if err == nil && catalog.Site == "" {
		err = w.notWeir(http.StatusOK)
	}
	return catalog, err
}

func (w *weir) Groups(ctx context.Context, s site.Selection) ([]site.Group, error) {
	return call[[]site.Group](ctx, w, http.MethodPost, "groups", s)
}

func (w *weir) EnsureTopic(ctx context.Context, name string, like site.Settings) (site.Topic, error) {
	return call[site.Topic](ctx, w, http.MethodPut, "topics/"+name, like)
}

func (w *weir) Checkpoints(ctx context.Context, mirror string, lane int) ([]site.Checkpoint, error) {
	path := "lanes/" + mirror
	if lane != site.AllLanes {
		path += fmt.Sprintf("?lane=%d", lane)
	}
	body, err := w.send(ctx, http.MethodGet, path, nil)
	return decode[[]site.Checkpoint](w, body, err)
}

func (w *weir) Trace(ctx context.Context, p site.Probe) (site.Traced, error) {
	return call[site.Traced](ctx, w, http.MethodPost, "trace", p)
}

func (w *weir) Adopt(ctx context.Context, group string, a site.Adoption) (site.GroupState, error) {
	return call[site.GroupState](ctx, w, http.MethodPost, "groups/"+group, a)
}

type weirReader struct{ *weir }

func (w *weir) NewReader() site.Reader { return weirReader{w} }

func (weirReader) Close() {}

func (r weirReader) Read(ctx context.Context, wants []site.Want, wait time.Duration) ([]site.Chunk, error) {
	body, err := json.Marshal(wants)
	if err == nil {
		body, err = r.send(ctx, http.MethodPost, "read?wait="+units.FormatDuration(wait), body)
	}
	if err != nil {
		return nil, err
	}
	chunks, err := site.Decode[site.Chunk](body, site.Limits{HeadBytes: len(body), Records: site.MaxReadRecords})
	if err != nil {
		return nil, fmt.Errorf("read the reply of %s: %w", r.url, err)
	}
	return chunks, nil
}

// weirWriter needs no fence of its own: see site.Local.Accept.
type weirWriter struct {
	*weir
	path string
}

func (w *weir) NewWriter(_ context.Context, mirror string, lane int, _ broker.Owner) (site.Writer, error) {
	return weirWriter{weir: w, path: fmt.Sprintf("lanes/%s/%d", mirror, lane)}, nil
}

func (weirWriter) Close() {}

func (w weirWriter) Write(ctx context.Context, copies []site.Copy) ([][]site.Span, error) {
	body, err := site.Encode(copies)
	if err == nil {
		body, err = w.send(ctx, http.MethodPost, w.path, body)
	}
	return decode[[][]site.Span](w.weir, body, err)
}

func call[Reply, Request any](ctx context.Context, w *weir, method, path string, request Request) (Reply, error) {
	body, err := json.Marshal(request)
	if err == nil {
		body, err = w.send(ctx, method, path, body)
	}
	return decode[Reply](w, body, err)
}

func decode[Reply any](w *weir, body []byte, err error) (reply Reply, _ error) {
	if err == nil && json.Unmarshal(body, &reply) != nil {
		err = w.notWeir(http.StatusOK)
	}
	return reply, err
}

// send returns the body of a success. A problem keeps its code.
func (w *weir) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, w.url+"/v1/mirror/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/octet-stream")
	if w.token != "" {
		request.Header.Set("Authorization", "Bearer "+w.token)
	}
	reply, err := w.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no reply from %s: %w", w.url, err)
	}
	defer reply.Body.Close()
	answer := bytes.NewBuffer(make([]byte, 0, min(max(reply.ContentLength, 0), 2*site.MaxReadBytes)+bytes.MinRead))
	if _, err := io.Copy(answer, reply.Body); err != nil {
		return nil, fmt.Errorf("the reply from %s broke off: %w", w.url, err)
	}
	if reply.StatusCode == http.StatusOK {
		return answer.Bytes(), nil
	}
	var problem struct {
		Code   broker.Code `json:"code"`
		Detail string      `json:"detail"`
	}
	if json.Unmarshal(answer.Bytes(), &problem) != nil || problem.Code == "" || problem.Code == "not_found" {
		return nil, w.notWeir(reply.StatusCode)
	}
	return nil, broker.Errorf(problem.Code, "%s answers: %.500s", w.url, problem.Detail)
}

func (w *weir) notWeir(status int) error {
	return fmt.Errorf("the reply from %s (HTTP %d) is not that of a Weir which serves mirrors; check the URL, and that Weir's version", w.url, status)
}
