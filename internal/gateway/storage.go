package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/cluster"
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/metrics"
	"github.com/eventweir/weir/internal/peer"
)

// storage is the engine, in its layers.
type storage struct {
	// engine is the outermost, which the parts use. Closing it closes the rest.
	engine broker.Engine
	ids    *dedup.Engine
	// cacheDir holds what can be rebuilt from the engine.
	cacheDir string

	// local is nil on a Kafka cluster, and what follows it is nil elsewhere.
	local        *local.Engine
	cluster      *cluster.Engine
	counted      *metrics.Cluster
	peers        *peer.Network
	peerListener net.Listener
}

// open opens the engine that the configuration describes. Call close even if it fails.
func (s *storage) open(ctx context.Context, cfg *config.Config, opts Options) (err error) {
	if cfg.Clustered() {
		err = s.openCluster(ctx, cfg, opts.Logger)
	} else {
		err = s.openLocal(cfg, opts.Store, opts.Logger)
	}
	if err != nil {
		return err
	}
	s.ids, err = dedup.New(ctx, s.engine, dedup.Options{
		RedisURL:       cfg.Redis,
		MaxMemoryBytes: cfg.DedupMemoryBytes,
		Clock:          opts.Clock,
		Logger:         opts.Logger,
	})
	if err != nil {
		return err
	}
	if s.engine = s.ids; s.cluster != nil && cfg.Metrics {
		s.counted = countAppends(s.engine, s.cluster)
		s.engine = s.counted
	}
	if opts.Wrap != nil {
		s.engine = opts.Wrap(s.engine)
	}
	return nil
}

func (s *storage) openLocal(cfg *config.Config, given *local.Engine, logger *slog.Logger) (err error) {
	if s.local = given; given == nil {
		s.local, err = local.Open(local.Options{
			Dir:             cfg.Data,
			MinFreeBytes:    cfg.MinFreeBytes,
			MaxTopics:       cfg.MaxTopics,
			MaxPartitions:   cfg.MaxPartitions,
			MaxTransactions: cfg.MaxTransactions,
			MaxOpenFiles:    shareDescriptors(disk.MaxOpenFiles(), cfg.MaxConnections).files,
			MaxQueuedBytes:  cfg.QueuedBytes(),
			Logger:          logger,
		})
	}
	if err == nil {
		s.engine, s.cacheDir = s.local, cfg.Data
	}
	return err
}

func (s *storage) close() (err error) {
	if s.peerListener != nil {
		_ = s.peerListener.Close() // the server has, if it was started
	}
	if s.peers != nil {
		s.peers.Close()
	}
	if s.engine != nil {
		err = s.engine.Close()
	}
	if s.cluster != nil {
		err = errors.Join(err, os.RemoveAll(s.cacheDir))
	}
	return err
}
