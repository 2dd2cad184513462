package gateway

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/connect"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/groups/push"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/supervise"
)

// pipeline is the supervised jobs. Events flow from sources through enrichers to
// rules, and a new rule begins at the present. So each kind is declared before
// the one that feeds it starts, and a mistake leaves that one as it was.
type pipeline struct {
	logger     *slog.Logger
	rules      *alerts.Service
	enrichers  *enrich.Service
	sources    *cdc.Service
	connectors *connect.Service
}

// open starts the stored and the declared jobs. Call close even if it fails.
func (p *pipeline) open(ctx context.Context, cfg *config.Config, store *storage, coordinator *groups.Coordinator, pushes *push.Service) (err error) {
	engine := store.engine
	p.rules, err = alerts.Open(ctx, alerts.Options{
		Engine: engine, Groups: coordinator, Seen: store.ids.Contains, CheckPush: pushes.Check, TopicDefaults: cfg.Topic, Logger: p.logger,
	})
	if err != nil {
		return err
	}
	if err := declare(ctx, p.rules, "/v1/alerts/", cfg.Alerts, p.logger); err != nil {
		return err
	}

	p.enrichers, err = enrich.Open(ctx, enrich.Options{
		Engine: engine, Groups: coordinator, Dir: filepath.Join(store.cacheDir, "enrichers"), Allow: cfg.PushAllow, TopicDefaults: cfg.Topic, Logger: p.logger,
	})
	if err != nil {
		return err
	}
	if err := declare(ctx, p.enrichers, "/v1/enrichers/", cfg.Enrichers, p.logger); err != nil {
		return err
	}

	p.sources, err = cdc.Open(ctx, cdc.Options{Engine: engine, Shared: cfg.Clustered(), TopicDefaults: cfg.Topic, Logger: p.logger})
	if err != nil {
		return err
	}
	if err := declare(ctx, p.sources, "/v1/sources/", cfg.Sources, p.logger); err != nil {
		return err
	}

	p.connectors, err = connect.Open(ctx, connect.Options{
		Engine: engine, Groups: coordinator, Clustered: cfg.Clustered(), Allow: cfg.PushAllow, TopicDefaults: cfg.Topic, Logger: p.logger,
		FileDirs: cfg.FileAllow, ArchiveDirs: cfg.ArchiveAllow,
	})
	if err != nil {
		return err
	}
	return declare(ctx, p.connectors, "/v1/connectors/", cfg.Connectors, p.logger)
}

func (p *pipeline) reload(ctx context.Context, cfg *config.Config) {
	err := declare(ctx, p.rules, "/v1/alerts/", cfg.Alerts, p.logger)
	if err == nil {
		err = declare(ctx, p.enrichers, "/v1/enrichers/", cfg.Enrichers, p.logger)
	}
	if err == nil {
		err = declare(ctx, p.sources, "/v1/sources/", cfg.Sources, p.logger)
	}
	if err == nil {
		err = declare(ctx, p.connectors, "/v1/connectors/", cfg.Connectors, p.logger)
	}
	if err != nil {
		p.logger.Error("the configuration is applied only in part", "error", err)
		return
	}
	p.logger.Info("applied the declared jobs; other settings change at the next start", "config", cfg.File)
}

// stop ends the jobs, but leaves what requests about customers need.
func (p *pipeline) stop() {
	if p.connectors != nil {
		p.connectors.Close()
	}
	if p.sources != nil {
		p.sources.Close()
	}
	if p.enrichers != nil {
		p.enrichers.Close()
	}
	if p.rules != nil {
		p.rules.Supervisor.Close()
	}
}

func (p *pipeline) close() {
	if p.stop(); p.rules != nil {
		p.rules.Close()
	}
}

// supervisor runs one kind of job.
type supervisor[D, P any] interface {
	Declare(ctx context.Context, name string, definition D) error
	Names() []string
	Status(name string) (supervise.Status[D, P], error)
}

// declare applies the declarations of the jobs that are served under route. It
// does so all at once, so that silent databases cost one timeout and not one each.
func declare[D, P any](ctx context.Context, jobs supervisor[D, P], route string, declarations []config.Declaration[D], logger *slog.Logger) error {
	mistakes := make([]error, len(declarations))
	var declaring sync.WaitGroup
	for i, d := range declarations {
		declaring.Go(func() { mistakes[i] = d.Locate(jobs.Declare(ctx, d.Name, d.Definition)) })
	}
	declaring.Wait()

	for _, name := range jobs.Names() {
		listed := slices.ContainsFunc(declarations, func(d config.Declaration[D]) bool { return d.Name == name })
		if status, err := jobs.Status(name); err == nil && status.Declared && !listed {
			logger.Warn("a job is no longer declared, but is kept until it is deleted", "remedy", "DELETE "+route+name)
		}
	}
	return errors.Join(mistakes...)
}
