package demo

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/eventweir/weir/internal/supervise"
)

const (
	pollInterval = 20 * time.Millisecond
	startTimeout = 2 * time.Minute
	// retryTimeout is short because a server that is unfit stays so.
	retryTimeout = 2 * time.Second
)

// gateway is a client of the demo's Weir.
type gateway struct{ url string }

func (g gateway) get(ctx context.Context, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.url+"/v1/"+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		problem, _ := io.ReadAll(response.Body) // the status will do without it
		return nil, fmt.Errorf("GET %s: %s: %s", request.URL.Path, response.Status, problem)
	}
	return response.Body, nil
}

// awaitStreaming waits for a job, such as "sources/bank", to get going.
func (g gateway) awaitStreaming(ctx context.Context, job string) error {
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(pollInterval) {
		body, err := g.get(ctx, job)
		if err != nil {
			return err
		}
		var status struct {
			State     supervise.State `json:"state"`
			Since     time.Time       `json:"since"`
			LastError string          `json:"last_error"`
		}
		err = errors.Join(json.NewDecoder(body).Decode(&status), body.Close())
		if err != nil || status.State == supervise.Streaming {
			return err
		}
		isStuck := status.State == supervise.Retrying && time.Since(status.Since) > retryTimeout
		if isStuck || status.State == supervise.Failed || time.Now().After(deadline) {
			return fmt.Errorf("%s did not start (%s): %s", job, status.State, status.LastError)
		}
	}
}

// followAlerts calls show with every alert of a topic, from the first, until ctx ends.
func (g gateway) followAlerts(ctx context.Context, topic string, show func(alert) error) error {
	body, err := g.get(ctx, "topics/"+topic+"/stream?start=earliest")
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return fmt.Errorf("follow the alerts: %w", err)
		}
		var event struct {
			Value alert `json:"value"`
		}
		// The user may publish anything to the topic, and the stream has notices of its own.
		data, isData := bytes.CutPrefix(line, []byte("data:"))
		if !isData || json.Unmarshal(data, &event) != nil || event.Value.Threshold == "" {
			continue
		}
		if err := show(event.Value); err != nil {
			return err
		}
	}
}
