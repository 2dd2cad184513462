package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/supervise"
)

// pipeline is the supervised jobs.
type pipeline struct {
	logger  *slog.Logger
	sources *cdc.Service
}

// open starts the stored and the declared jobs. Call close even if it fails.
func (p *pipeline) open(ctx context.Context, cfg *config.Config, engine *dedup.Engine) (err error) {
	if p.sources, err = cdc.Open(ctx, cdc.Options{Engine: engine, TopicDefaults: cfg.Topic, Logger: p.logger}); err != nil {
		return err
	}
	return declare(ctx, p.sources.Supervisor, cfg.Sources, p.logger.With("kind", "source"))
}

func (p *pipeline) reload(ctx context.Context, cfg *config.Config) {
	err := declare(ctx, p.sources.Supervisor, cfg.Sources, p.logger.With("kind", "source"))
	if err != nil {
		p.logger.Error("the configuration is applied only in part", "error", err)
		return
	}
	p.logger.Info("applied the declared jobs; other settings change at the next start", "config", cfg.File)
}

func (p *pipeline) close() {
	if p.sources != nil {
		p.sources.Close()
	}
}

// declare applies the declarations of one kind of job. It does so all at once,
// so that silent databases cost one timeout and not one each.
func declare[D supervise.Definition, P any](ctx context.Context, jobs *supervise.Supervisor[D, P], declarations []config.Declaration[D], logger *slog.Logger) error {
	mistakes := make([]error, len(declarations))
	var declaring sync.WaitGroup
	for i, d := range declarations {
		declaring.Go(func() { mistakes[i] = d.Locate(jobs.Declare(ctx, d.Name, d.Definition)) })
	}
	declaring.Wait()

	for _, name := range jobs.Names() {
		listed := slices.ContainsFunc(declarations, func(d config.Declaration[D]) bool { return d.Name == name })
		if status, err := jobs.Status(name); err == nil && status.Declared && !listed {
			logger.Warn("a job is no longer declared but is kept; to remove it, DELETE it over HTTP", "name", name)
		}
	}
	return errors.Join(mistakes...)
}
