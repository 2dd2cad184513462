// Package gateway puts Weir together from a configuration: it chooses the engine,
// starts the parts in order, and stops them in the reverse.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"syscall"

	"github.com/eventweir/weir/api"
	"github.com/eventweir/weir/api/console"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/groups/push"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/clock"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/schemas"
)

// Options is what a gateway needs besides its configuration.
type Options struct {
	Logger *slog.Logger
	// Ready is called once the gateway serves.
	Ready func(bound netip.AddrPort)
	// Reloads brings configurations whose jobs are to be declared.
	Reloads <-chan *config.Config

	// The rest is for tests. Store replaces the engine that the configuration
	// describes, and is closed like it. Wrap stands between the engine and its users.
	Store *local.Engine
	Wrap  func(broker.Engine) broker.Engine
	Clock clock.Clock
}

// Run serves until ctx ends. The parts stop in the reverse of the order in which
// they start, so none is closed while another still uses it.
func Run(ctx context.Context, cfg *config.Config, opts Options) (err error) {
	logger := opts.Logger
	// Binding comes first, so that a taken port leaves the data untouched.
	listener, err := listen(cfg.Listen, "--listen")
	if err != nil {
		return err
	}
	defer listener.Close()
	kafka, err := bindKafka(cfg)
	if err != nil {
		return err
	}
	defer func() { _ = kafka.close(ctx) }()

	var certificate *access.Certificate
	if cfg.TLSCert != "" {
		if certificate, err = access.LoadCertificate(cfg.TLSCert, cfg.TLSKey, logger); err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		defer certificate.Close()
	}

	store := &storage{}
	defer func() { err = errors.Join(err, store.close()) }()
	if err := store.open(ctx, cfg, opts); err != nil {
		return err
	}
	engine := store.engine

	authority, err := openAuthority(ctx, cfg, engine, logger)
	if err != nil {
		return err
	}
	defer authority.Close()

	registry, err := schemas.Open(ctx, engine, schemas.Options{Stored: store.ids.Stored, Logger: logger})
	if err != nil {
		return err
	}
	defer registry.Close()

	coordinator, err := groups.Open(ctx, engine, groups.Options{
		MaxGroups:       cfg.MaxGroups,
		MaxMembers:      cfg.MaxMembers,
		MaxWaitingPolls: cfg.MaxWaitingPolls,
		Decode:          registry.Decode,
		Seen:            store.ids.Contains,
		Clock:           opts.Clock,
		Logger:          logger,
	})
	if err != nil {
		return err
	}
	defer coordinator.Close()

	pushes := push.Start(coordinator, push.Options{
		Allow:   cfg.PushAllow,
		Timeout: cfg.PushTimeout,
		Grace:   cfg.ShutdownTimeout / 4,
		Logger:  logger,
	})
	defer pushes.Close()

	jobs := &pipeline{logger: logger}
	defer jobs.close()
	if err := jobs.open(ctx, cfg, store, coordinator, pushes); err != nil {
		return err
	}

	options := api.Options{
		Engine:           engine,
		Router:           broker.NewRouter(engine, cfg.Topic, cfg.AutoCreate),
		Groups:           coordinator,
		Sources:          jobs.sources,
		Enrichers:        jobs.enrichers,
		Connectors:       jobs.connectors,
		Alerts:           jobs.rules,
		Access:           authority,
		DedupWindow:      store.ids.Window,
		Schemas:          registry,
		CheckPush:        pushes.Check,
		Peers:            store.peers,
		Console:          console.Handler(),
		Insecure:         cfg.Insecure,
		CORSOrigins:      cfg.CORSOrigins,
		MaxRequestBytes:  cfg.MaxRequestBytes,
		MaxRequestEvents: cfg.MaxRequestEvents,
		MaxInFlightBytes: cfg.MaxInFlightBytes,
		MaxReplyBytes:    cfg.MaxReplyBytes,
		MaxControlBytes:  cfg.ControlBytes(),
		MaxConnections:   shareDescriptors(disk.MaxOpenFiles(), cfg.MaxConnections).connections,
		MaxWaitingReads:  cfg.MaxWaitingReads,
		ReadTimeout:      cfg.ReadTimeout,
		WriteTimeout:     cfg.WriteTimeout,
		IdleTimeout:      cfg.IdleTimeout,
		KeepAlive:        cfg.StreamKeepAlive,
		Logger:           logger,
	}
	if store.local != nil {
		options.Backup = store.local.Backup
	}
	if certificate != nil {
		options.TLS = certificate.Config()
	}
	if cfg.Metrics {
		options.Metrics = newMetrics(store, coordinator, jobs)
	}
	kafka.takeShare(&options)
	server := api.New(options)
	failed := make(chan error, 3)
	if err := kafka.open(ctx, store, server, options, failed); err != nil {
		return err
	}
	go func() { failed <- server.Serve(listener) }()
	if store.peers != nil {
		go func() { failed <- server.ServePeers(store.peerListener) }()
	}

	logger.Info("serving", "address", listener.Addr().String(), "data", cfg.Storage(), "config", cfg.File, "redis", cfg.Redis != "",
		"authentication", authority.Enabled(), "tls", certificate != nil, "max_connections", options.MaxConnections)
	opts.Ready(listener.Addr().(*net.TCPAddr).AddrPort())

	for err == nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case err = <-failed:
		case changed := <-opts.Reloads:
			if certificate != nil {
				certificate.Reload()
			}
			jobs.reload(ctx, changed)
		}
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), cfg.ShutdownTimeout)
	defer cancel()
	// These stop ahead of the server, which ends their polls and which a target may call before it answers.
	jobs.stop()
	pushes.Close()
	if err := errors.Join(kafka.close(grace), server.Shutdown(grace)); err != nil {
		logger.Warn("cut off the requests that outlasted --shutdown-timeout", "error", err)
	}
	return err
}

func listen(address, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use, perhaps by another Weir; stop that program, or choose another port with %s", address, flag)
	}
	return listener, err
}
