package torture

import (
	"context"
	"log/slog"
	"net"
	"slices"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/api"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// stack is one life of Weir in this process, wired as in cmd/weir.
type stack struct {
	disk     *simdisk.Disk
	store    *local.Engine
	address  string
	closings []func()
}

func (s *simulated) storeOptions() local.Options {
	return local.Options{
		Dir: "/var/weir", FS: s.disk, Clock: s.clock.Now, JournalFileBytes: 512 << 10, MinFreeBytes: 1 << 20,
		Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
	}
}

// open starts the parts. Call close even if it fails.
func (k *stack) open(s *simulated, redisURL string) (err error) {
	ctx, options, defaults := context.Background(), s.storeOptions(), broker.DefaultTopicConfig()
	logger := options.Logger
	defaults.Retention = broker.Forever // however far the clock jumps

	if k.store, err = local.Open(options); err != nil {
		return err
	}
	k.atClose(func() { _ = k.store.Close() }) // its disk is dead by then
	cache, err := dedup.New(ctx, k.store, dedup.Options{RedisURL: redisURL, Clock: options.Clock, Logger: logger})
	if err != nil {
		return err
	}
	k.atClose(func() { _ = cache.Close() })
	var engine broker.Engine = cache
	if s.plant != nil {
		engine = s.plant(engine)
	}

	authority, err := access.Open(ctx, engine, access.Options{Logger: logger})
	if err != nil {
		return err
	}
	k.atClose(authority.Close)
	coordinator, err := groups.Open(ctx, engine, groups.Options{Seen: cache.Contains, Clock: options.Clock, Logger: logger})
	if err != nil {
		return err
	}
	k.atClose(coordinator.Close)
	rules, err := alerts.Open(ctx, alerts.Options{Engine: engine, Groups: coordinator, Seen: cache.Contains, TopicDefaults: defaults, Logger: logger})
	if err != nil {
		return err
	}
	k.atClose(rules.Close)
	enrichers, err := enrich.Open(ctx, enrich.Options{Engine: engine, Groups: coordinator, Dir: s.cacheDir, TopicDefaults: defaults, Logger: logger})
	if err != nil {
		return err
	}
	k.atClose(enrichers.Close)
	sources, err := cdc.Open(ctx, cdc.Options{Engine: engine, TopicDefaults: defaults, Logger: logger})
	if err != nil {
		return err
	}
	k.atClose(sources.Close)

	return k.serve(api.New(api.Options{
		Engine: engine, Router: broker.NewRouter(engine, defaults, false), Groups: coordinator,
		Sources: sources, Enrichers: enrichers, Alerts: rules, Access: authority, Logger: logger,
	}))
}

func (k *stack) serve(server *api.Server) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	k.address = listener.Addr().String()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	k.atClose(func() {
		noGrace, cancel := context.WithCancel(context.Background())
		cancel()
		_ = server.Shutdown(noGrace) // it cuts every request off
		<-served
	})
	return nil
}

func (k *stack) atClose(do func()) { k.closings = append(k.closings, do) }

func (k *stack) close() {
	for _, do := range slices.Backward(k.closings) {
		do()
	}
	k.closings = nil
}
