package gateway

import (
	"context"
	"net"
	"time"

	"github.com/eventweir/weir/api"
	"github.com/eventweir/weir/api/kafkawire"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/metrics"
)

// kafkaIdleTimeout outlasts that of Kafka's clients, which expect to be the ones to hang up.
const kafkaIdleTimeout = 10 * time.Minute

// kafkaDoor is the listener for Kafka clients. Without --kafka-listen it does nothing.
type kafkaDoor struct {
	cfg            *config.Config
	listener       net.Listener
	server         *kafkawire.Server
	maxConnections int
}

func bindKafka(cfg *config.Config) (d *kafkaDoor, err error) {
	if d = (&kafkaDoor{cfg: cfg}); cfg.KafkaListen != "" {
		if d.listener, err = listen(cfg.KafkaListen, "--kafka-listen"); err != nil {
			return nil, err
		}
		cfg.KafkaListen = d.listener.Addr().String() // so that port 0 is announced as what it became
	}
	return d, nil
}

// takeShare leaves HTTP half of the memory, and so as much again for this door. It leaves
// it more of the connections: each waiting poll needs one, and a Kafka client only a few.
func (d *kafkaDoor) takeShare(http *api.Options) {
	if d.listener != nil {
		d.maxConnections = max(http.MaxConnections/4, 1)
		http.MaxConnections = max(http.MaxConnections-d.maxConnections, 1)
		http.MaxInFlightBytes, http.MaxReplyBytes = (http.MaxInFlightBytes+1)/2, (http.MaxReplyBytes+1)/2
		http.MaxControlBytes /= 2
	}
}

// open starts serving what http does. It comes before that serves, which could otherwise take
// a group whose Kafka clients are about to return. A failure to go on is sent on failed.
func (d *kafkaDoor) open(ctx context.Context, store *storage, http *api.Server, like api.Options, failed chan<- error) (err error) {
	if d.listener == nil {
		return nil
	}
	opts := kafkawire.Options{
		Engine: like.Engine, Raw: store.ids.Over(store.local), Groups: like.Groups, Access: like.Access,
		IsJobGroup: http.IsJobGroup, DeleteTopic: http.DeleteTopic, CheckTopic: like.Sources.CheckTopic,
		TopicDefaults: d.cfg.Topic, AutoCreate: d.cfg.AutoCreate,
		AdvertisedHost: d.cfg.KafkaAdvertise.Host, AdvertisedPort: d.cfg.KafkaAdvertise.Port, TLS: like.TLS,
		MaxConnections: d.maxConnections, MaxMembers: d.cfg.MaxMembers, MaxRequestBytes: like.MaxRequestBytes,
		MaxInFlightBytes: like.MaxInFlightBytes, MaxControlBytes: like.MaxControlBytes, MaxReplyBytes: like.MaxReplyBytes,
		ReadTimeout: like.ReadTimeout, WriteTimeout: like.WriteTimeout, IdleTimeout: max(like.IdleTimeout, kafkaIdleTimeout),
		Logger: like.Logger,
	}
	if m, ok := like.Metrics.(*metrics.Metrics); ok {
		opts.Observe = m.WatchKafka(func() kafkawire.Stats { return d.server.Stats() })
	}
	if d.server, err = kafkawire.Open(ctx, opts); err != nil {
		return err
	}
	go func() { failed <- d.server.Serve(d.listener) }()
	like.Logger.Info("serving Kafka clients", "address", d.listener.Addr().String())
	return nil
}

// close may be repeated.
func (d *kafkaDoor) close(grace context.Context) (err error) {
	if d.server != nil {
		err = d.server.Shutdown(grace)
	}
	if d.listener != nil {
		_ = d.listener.Close()
	}
	return err
}
