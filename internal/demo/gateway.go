package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/eventweir/weir/client"
)

const (
	pollInterval = 20 * time.Millisecond
	startTimeout = 2 * time.Minute
	// retryTimeout is short because a server that is unfit stays so.
	retryTimeout = 2 * time.Second
)

// awaitStreaming waits for every job to get going.
func awaitStreaming(ctx context.Context, weir *client.Client) error {
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(pollInterval) {
		jobs, err := listJobs(ctx, weir)
		first := slices.IndexFunc(jobs, func(job client.Job) bool { return job.State != "streaming" })
		if err != nil || first < 0 {
			return err
		}
		job := jobs[first]
		isStuck := job.State == "retrying" && time.Since(job.Since) > retryTimeout
		if isStuck || job.State == "failed" || time.Now().After(deadline) {
			return fmt.Errorf("the job %s did not start (%s): %s", job.Name, job.State, job.LastError)
		}
	}
}

// listJobs puts each kind before the one that it feeds.
func listJobs(ctx context.Context, weir *client.Client) (jobs []client.Job, _ error) {
	sources, sourcesErr := weir.Sources().List(ctx)
	enrichers, enrichersErr := weir.Enrichers().List(ctx)
	rules, rulesErr := weir.Rules().List(ctx)
	for _, source := range sources {
		jobs = append(jobs, source.Job)
	}
	for _, enricher := range enrichers {
		jobs = append(jobs, enricher.Job)
	}
	for _, rule := range rules {
		jobs = append(jobs, rule.Job)
	}
	return jobs, cmp.Or(sourcesErr, enrichersErr, rulesErr)
}

// followAlerts calls show with every alert of a topic, from the first, until ctx ends.
func followAlerts(ctx context.Context, weir *client.Client, topic string, show func(alert) error) error {
	for item, err := range weir.Stream(ctx, topic, client.StreamOptions{Start: client.Earliest}) {
		if err != nil {
			return fmt.Errorf("follow the alerts: %w", err)
		}
		var a alert
		if item.Record == nil || json.Unmarshal(item.Record.Value, &a) != nil || a.Threshold == "" {
			continue // the user may publish anything to the topic
		}
		if err := show(a); err != nil {
			return err
		}
	}
	return ctx.Err()
}
