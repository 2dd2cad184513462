package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/api"
	"github.com/eventweir/weir/api/console"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/groups/push"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/disk"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: `Run the gateway until SIGINT or SIGTERM. SIGHUP applies the jobs that
weir.yaml declares again, and reloads the TLS certificate.

Every flag is also a variable and a key in weir.yaml: --min-free-disk is
WEIR_MIN_FREE_DISK and min_free_disk. A flag overrides a variable, and a
variable overrides the file. Durations read 30s or 7d, and sizes 32MiB or 1GB.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // which are not quoted: a stray space can make one of a secret
				return errors.New(`serve takes only flags; look for a space after "=", or in a value without quotes`)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			load := func() (*config.Config, error) { return config.Load(cmd.Flags(), os.Environ()) }
			cfg, err := load()
			if err != nil {
				return err
			}
			logger := cfg.Logger(cmd.ErrOrStderr())
			slog.SetDefault(logger)
			for _, warning := range cfg.Warnings {
				logger.Warn(warning)
			}
			keepGCHeadroom()
			limitMemory(cfg.SoftMemoryBytes())
			ctx, release := untilSignalled(cmd.Context(), logger)
			defer release()
			reloads, stopReloading := reloadOnHangup(load, logger)
			defer stopReloading()
			greet := func(bound netip.AddrPort) { fmt.Fprint(cmd.OutOrStdout(), greeting(bound, cfg)) }
			return withCPUProfile(cfg.CPUProfile, func() error {
				return serve(ctx, cfg, logger, greet, reloads)
			})
		},
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

// serve runs the gateway until ctx ends. Its parts stop in the reverse of the
// order in which they start, so none is closed while another still uses it.
// It calls ready once it serves, and declares the jobs of each of reloads.
func serve(ctx context.Context, cfg *config.Config, logger *slog.Logger, ready func(bound netip.AddrPort), reloads <-chan *config.Config) (err error) {
	// Binding comes first, so that a taken port leaves the data untouched.
	listener, err := listen(cfg.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()

	var certificate *access.Certificate
	if cfg.TLSCert != "" {
		if certificate, err = access.LoadCertificate(cfg.TLSCert, cfg.TLSKey, logger); err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		defer certificate.Close()
	}

	store, engine, err := openEngine(ctx, cfg, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()

	authority, err := openAuthority(ctx, cfg, engine, logger)
	if err != nil {
		return err
	}
	defer authority.Close()

	coordinator, err := groups.Open(ctx, engine, groups.Options{
		MaxGroups:       cfg.MaxGroups,
		MaxMembers:      cfg.MaxMembers,
		MaxWaitingPolls: cfg.MaxWaitingPolls,
		Seen:            engine.Contains,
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
	if err := jobs.open(ctx, cfg, engine, coordinator, pushes); err != nil {
		return err
	}

	options := api.Options{
		Engine:           engine,
		Router:           broker.NewRouter(engine, cfg.Topic, cfg.AutoCreate),
		Groups:           coordinator,
		Sources:          jobs.sources,
		Enrichers:        jobs.enrichers,
		Alerts:           jobs.rules,
		Access:           authority,
		DedupWindow:      engine.Window,
		CheckPush:        pushes.Check,
		Backup:           store.Backup,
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
	if certificate != nil {
		options.TLS = certificate.Config()
	}
	if cfg.Metrics {
		options.Metrics = newMetrics(store, engine, coordinator, jobs)
	}
	server := api.New(options)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	logger.Info("serving", "address", listener.Addr().String(), "data", cfg.Data, "config", cfg.File, "redis", cfg.Redis != "",
		"authentication", authority.Enabled(), "tls", certificate != nil, "max_connections", options.MaxConnections)
	ready(listener.Addr().(*net.TCPAddr).AddrPort())

	for err == nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case err = <-failed:
		case changed := <-reloads:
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
	if err := server.Shutdown(grace); err != nil {
		logger.Warn("cut off the requests that outlasted --shutdown-timeout", "error", err)
	}
	return err
}

func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use, perhaps by another Weir; stop that program, or choose another port with --listen", address)
	}
	return listener, err
}

func openEngine(ctx context.Context, cfg *config.Config, logger *slog.Logger) (*local.Engine, *dedup.Engine, error) {
	store, err := local.Open(local.Options{
		Dir:             cfg.Data,
		MinFreeBytes:    cfg.MinFreeBytes,
		MaxTopics:       cfg.MaxTopics,
		MaxPartitions:   cfg.MaxPartitions,
		MaxTransactions: cfg.MaxTransactions,
		MaxOpenFiles:    shareDescriptors(disk.MaxOpenFiles(), cfg.MaxConnections).files,
		MaxQueuedBytes:  cfg.QueuedBytes(),
		Logger:          logger,
	})
	if err != nil {
		return nil, nil, err
	}
	engine, err := dedup.New(ctx, store, dedup.Options{
		RedisURL:       cfg.Redis,
		MaxMemoryBytes: cfg.DedupMemoryBytes,
		Logger:         logger,
	})
	if err != nil {
		return nil, nil, errors.Join(err, store.Close())
	}
	return store, engine, nil
}
