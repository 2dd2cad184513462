package torture

import (
	"context"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/gateway"
)

// stack is one life of Weir in this process.
type stack struct {
	disk                  *simdisk.Disk
	store                 *local.Engine
	address, kafkaAddress string
	close                 func()
}

func (s *simulated) storeOptions() local.Options {
	return local.Options{
		Dir: "/var/weir", FS: s.disk, Clock: s.clock.Now, JournalFileBytes: 512 << 10, MinFreeBytes: 1 << 20,
		Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
	}
}

func (k *stack) open(s *simulated, redisURL string) (err error) {
	options := s.storeOptions()
	if k.store, err = local.Open(options); err != nil {
		return err
	}
	cfg := config.Defaults()
	cfg.Listen, cfg.Data, cfg.Redis, cfg.AutoCreate = "127.0.0.1:0", s.cacheDir, redisURL, false
	cfg.KafkaListen = "127.0.0.1:0"
	cfg.Topic.Retention = broker.Forever  // however far the clock jumps
	cfg.ShutdownTimeout = time.Nanosecond // which cuts every request off

	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan netip.AddrPort, 1), make(chan struct{})
	var failure error // at the end its disk is dead, so only one at the start counts
	go func() {
		defer close(ended)
		failure = gateway.Run(ctx, cfg, gateway.Options{
			Logger: options.Logger, Ready: func(bound netip.AddrPort) { ready <- bound },
			Store: k.store, Wrap: s.plant, Clock: options.Clock,
		})
	}()
	k.close = func() { cancel(); <-ended }
	select {
	case bound := <-ready:
		const kafkaNotice = `"serving Kafka clients" address=`
		log := s.log.String()
		k.address = bound.String()
		k.kafkaAddress, _, _ = strings.Cut(log[strings.LastIndex(log, kafkaNotice)+len(kafkaNotice):], "\n")
		return nil
	case <-ended:
		return failure
	}
}
