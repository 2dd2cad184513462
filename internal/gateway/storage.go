package gateway

import (
	"context"
	"errors"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/disk"
)

// storage is the engine, in its layers.
type storage struct {
	// engine is what the parts use. Closing it closes the rest.
	engine broker.Engine
	ids    *dedup.Engine
	// local is nil on a Kafka cluster.
	local *local.Engine
}

func openStorage(ctx context.Context, cfg *config.Config, opts Options) (_ *storage, err error) {
	s := &storage{local: opts.Store}
	if s.local == nil {
		s.local, err = local.Open(local.Options{
			Dir:             cfg.Data,
			MinFreeBytes:    cfg.MinFreeBytes,
			MaxTopics:       cfg.MaxTopics,
			MaxPartitions:   cfg.MaxPartitions,
			MaxTransactions: cfg.MaxTransactions,
			MaxOpenFiles:    shareDescriptors(disk.MaxOpenFiles(), cfg.MaxConnections).files,
			MaxQueuedBytes:  cfg.QueuedBytes(),
			Logger:          opts.Logger,
		})
		if err != nil {
			return nil, err
		}
	}
	s.ids, err = dedup.New(ctx, s.local, dedup.Options{
		RedisURL:       cfg.Redis,
		MaxMemoryBytes: cfg.DedupMemoryBytes,
		Clock:          opts.Clock,
		Logger:         opts.Logger,
	})
	if err != nil {
		return nil, errors.Join(err, s.local.Close())
	}
	if s.engine = s.ids; opts.Wrap != nil {
		s.engine = opts.Wrap(s.engine)
	}
	return s, nil
}
