package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
)

const (
	stateFormat   = 1
	defaultShards = 32
	maxShards     = 1024
	// safeReplicas is the replication of a topic that names none, given the brokers.
	safeReplicas = 3
	// maxMessageBytes keeps a request within the 100 MiB that a broker reads.
	maxMessageBytes = 64 << 20
)

// settings is what a namespace's first gateway decides for all.
type settings struct {
	Format int    `json:"format"`
	Shards int    `json:"shards"`
	Epoch  string `json:"epoch"`
}

func (e *Engine) start(ctx context.Context) error {
	if err := e.reachCluster(ctx); err != nil {
		return err
	}
	if err := e.openStateTopic(ctx); err != nil {
		return err
	}
	e.background.Go(e.state.follow)
	if err := retry(ctx, func() error { return e.loadSettings(ctx) }); err != nil {
		return fmt.Errorf("read topic %s: %w", e.names.stateTopic(), err)
	}
	switch {
	case e.settings.Format != stateFormat:
		return fmt.Errorf("topic %s has format %d, and this Weir reads format %d; run the version that wrote it",
			e.names.stateTopic(), e.settings.Format, stateFormat)
	case e.opts.Shards != 0 && e.opts.Shards != e.settings.Shards:
		return fmt.Errorf("namespace %q has %d shards, not %d, and that cannot change; leave the number out",
			e.opts.Namespace, e.settings.Shards, e.opts.Shards)
	}
	if err := e.catalog.refresh(ctx); err != nil { // now with the settings that the state holds
		return err
	}
	e.background.Go(e.catalog.maintain)
	e.background.Go(e.watcher.run)
	e.background.Go(e.superviseTransactions)
	e.background.Go(e.sweep)
	return e.shards.start(ctx)
}

func (e *Engine) reachCluster(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, e.tuning.writeTimeout)
	defer cancel()
	err := retry(ctx, func() error { return e.clients.admin.Ping(ctx) })
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("%w; check the SASL mechanism, user and password", err)
	case err != nil:
		return fmt.Errorf("%w; check the brokers' addresses, whether they expect TLS or SASL, and the login", err)
	}
	return retry(ctx, func() error { return e.catalog.refresh(ctx) })
}

func majority(replicas int) int { return replicas/2 + 1 }

func (e *Engine) openStateTopic(ctx context.Context) error {
	name := e.names.stateTopic()
	replicas := min(safeReplicas, len(e.catalog.snapshot().brokers))
	if e.catalog.snapshot().state == nil {
		err := e.createInKafka(ctx, name, 1, replicas, kafka.Configs{
			kafka.CleanupPolicy:     "compact",
			kafka.MaxMessageBytes:   strconv.Itoa(maxMessageBytes),
			kafka.MinInsyncReplicas: strconv.Itoa(majority(replicas)),
			kafka.SegmentBytes:      strconv.Itoa(maxMessageBytes), // a start reads the segment that is not yet compacted
			kafka.UncleanElection:   "false",
			"delete.retention.ms":   strconv.FormatInt(tombstoneLife.Milliseconds(), 10),
		})
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create topic %s: %w", name, err)
		}
	}
	var t *topic
	err := retry(ctx, func() error {
		err := e.catalog.refresh(ctx)
		if t = e.catalog.snapshot().state; err == nil && t == nil {
			return kerr.UnknownTopicOrPartition
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("find topic %s: %w", name, err)
	}
	e.stateTopic = broker.Partition{Topic: t.ID}
	e.defaults = broker.DefaultTopicConfig()
	e.defaults.ReplicationFactor = min(safeReplicas, t.Config.ReplicationFactor)
	e.defaults.MinInsyncReplicas = majority(e.defaults.ReplicationFactor)
	return checkStateTopic(t, replicas)
}

// checkStateTopic refuses settings under which Kafka could lose what it has acknowledged.
func checkStateTopic(t *topic, replicas int) error {
	unsafe := func(name string, want any) error {
		return fmt.Errorf("topic %s has %s=%s, with which Weir's state could be lost; run kafka-configs.sh --alter --topic %[1]s --add-config %[2]s=%[4]v",
			t.kafkaName, name, t.configs[name], want)
	}
	switch {
	case t.ID == broker.TopicID{}:
		return errors.New("its topics have no ids; Weir needs Kafka 3.1 or later")
	case t.configs == nil:
		return fmt.Errorf("this user may not read the configs of topic %s; allow it DescribeConfigs", t.kafkaName)
	case t.Config.Partitions != 1:
		return fmt.Errorf("topic %s has %d partitions and must have 1; if Weir did not create it, delete it or use another namespace",
			t.kafkaName, t.Config.Partitions)
	case !t.configs.HasPolicy("compact") || t.configs.HasPolicy("delete"):
		return unsafe(kafka.CleanupPolicy, "compact")
	case t.configs[kafka.UncleanElection] == "true":
		return unsafe(kafka.UncleanElection, false)
	case t.Config.ReplicationFactor < replicas:
		return fmt.Errorf("topic %s has %d replicas, and this cluster can give it %d; add them with kafka-reassign-partitions.sh",
			t.kafkaName, t.Config.ReplicationFactor, replicas)
	case t.Config.MinInsyncReplicas < majority(replicas):
		return unsafe(kafka.MinInsyncReplicas, majority(replicas))
	}
	return nil
}

// loadSettings stores the settings if there are none. Gateways that start at
// once fence one another, so only one of them can both see none and write its own.
func (e *Engine) loadSettings(ctx context.Context) error {
	if found, err := e.readSettings(ctx); found || err != nil {
		return err
	}
	p, err := e.newProducer(ctx, e.names.setUpID(), 0, time.Minute, nil)
	if err != nil {
		return err
	}
	if found, err := e.readSettings(ctx); found || err != nil {
		return err
	}
	e.settings = settings{Format: stateFormat, Shards: cmp.Or(e.opts.Shards, defaultShards), Epoch: rand.Text()}
	if err = p.transact(ctx, []*request{e.stateRequest(entryOf(settingsKey, e.settings))}); p.spent.Load() && err != nil {
		return fmt.Errorf("store the settings: %s", err.Error()) // the next try finds out whose they are
	}
	return err
}

func (e *Engine) readSettings(ctx context.Context) (found bool, err error) {
	if err := e.state.catchUp(ctx); err != nil {
		return false, err
	}
	e.settings, found = stored[settings](&e.state, settingsKey)
	return found, nil
}
