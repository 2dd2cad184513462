// Package cluster is the broker.Engine that keeps everything in an Apache Kafka
// cluster, so that any number of gateways can share it.
//
// # Shards and tenures
//
// Each owned name belongs to one of a fixed number of shards, and each shard has
// a transactional id. A Kafka group deals the shards among the gateways, but it
// only decides who should try. Safety rests on the id alone: a gateway begins a
// tenure by initialising it, which fences whoever had it, and no owner outlives
// its tenure. So a gateway that wakes from a pause can commit nothing that it
// prepared before, whatever it believes.
//
// The shard's id writes only to the state. Commits are made by its writer, and
// each long transaction by a producer of its own. Their ids are initialised first,
// then recorded under the shard's, and only then used; a new tenure fences all
// that it finds recorded. So a writer can be replaced within a tenure, and a
// partition that is down, which holds up every id that was writing to it, does not
// hold up the shard.
//
// The package speaks the transaction protocol itself, and uses franz-go for
// connections and for reading batches. A producer that recovers by itself would
// take its id back from a successor. And before Kafka 4, a request that went
// unanswered can still arrive during the producer's next transaction and commit
// half of it; so a producer that has left one unanswered is never used again.
//
// # Commits
//
// A commit is a Kafka transaction, shared by the requests queued on a shard. If
// that is refused, they are tried again in halves. Commit returns only when Kafka
// has written the transaction's markers, whatever Acks asks for. The producer
// could not go on before that anyway, and it makes every commit that has returned
// visible to every gateway, and keeps one caller's commits in order on any shard.
//
// # State
//
// Keyed state is one compacted partition, which each gateway holds in memory.
// Because returned commits have their markers, a reader need only reach the
// partition's present end: it never waits for a dead gateway's open transaction.
//
// Group offsets are kept there too, and copied to Kafka's in the same transaction.
// Kafka's tools show them, and an offset that someone else commits is adopted;
// but when Kafka expires the offsets of a group without members, nothing is lost.
package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/watch"
)

// SASL is a login to Kafka. The zero value is none.
type SASL = kafka.SASL

// Options configures an Engine. Brokers and Advertise are required.
type Options struct {
	// Brokers are some of the cluster's, as host:port.
	Brokers []string
	// Advertise is the URL at which the other gateways reach this one.
	Advertise string
	TLS       *tls.Config
	SASL      SASL
	// Namespace separates the internal topics, the group and the transactional ids
	// of deployments that share a cluster. It defaults to "default".
	Namespace string
	// Shards is the most gateways that can own anything. It is fixed at the
	// namespace's first start, by default at 32; later, 0 accepts what that fixed.
	Shards int
	// SessionTimeout is how long a silent gateway keeps its shards. It defaults to 8 s.
	SessionTimeout time.Duration
	// MaxTopics defaults to 10,000, and MaxPartitions, over all topics, to 20,000.
	MaxTopics     int
	MaxPartitions int
	// MaxTransactions, open at one time on all gateways, defaults to 1,000.
	MaxTransactions int
	// MaxQueuedBytes of events may wait for Kafka. It defaults to 128 MiB.
	MaxQueuedBytes int
	Logger         *slog.Logger
}

// tuning holds what only tests change.
type tuning struct {
	// writeTimeout outlasts the 9 s in which Kafka replaces a dead leader.
	writeTimeout time.Duration
	readTimeout  time.Duration
	openTimeout  time.Duration
	refreshEvery time.Duration
	// slowMarkers is how long a transaction may take to end before its id is given
	// up. All gateways must agree on it.
	slowMarkers time.Duration
	// rememberedTxns is how many ended transactions can still be asked about.
	rememberedTxns int
	client         []kgo.Opt
}

func defaultTuning() tuning {
	return tuning{
		writeTimeout:   15 * time.Second,
		readTimeout:    5 * time.Second,
		openTimeout:    45 * time.Second,
		refreshEvery:   3 * time.Second,
		slowMarkers:    2 * time.Second,
		rememberedTxns: 10_000,
	}
}

// Engine implements broker.Engine and broker.Shared.
type Engine struct {
	opts   Options
	tuning tuning
	names  names
	// Set while opening.
	settings   settings
	stateTopic broker.Partition
	defaults   broker.TopicConfig

	clients   *clients
	catalog   catalog
	state     stateLog
	shards    shards
	txns      txnTable
	watcher   watcher
	readAhead readAhead
	fates     fateCache
	counters  counters

	locationWatchers watch.Set
	administering    sync.Mutex // orders this gateway's changes to topics

	// running ends when the engine has closed, and all background work with it.
	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	close      func()
}

var (
	_ broker.Engine = (*Engine)(nil)
	_ broker.Shared = (*Engine)(nil)
)

// Open connects to a cluster, prepares the namespace if it is new, and joins
// its gateways. It returns once this one has its share of the shards.
func Open(ctx context.Context, opts Options) (*Engine, error) {
	return open(ctx, opts, defaultTuning())
}

func open(ctx context.Context, opts Options, tuning tuning) (*Engine, error) {
	opts.Namespace = cmp.Or(opts.Namespace, "default")
	opts.SessionTimeout = cmp.Or(opts.SessionTimeout, 8*time.Second)
	opts.MaxTopics = cmp.Or(opts.MaxTopics, 10_000)
	opts.MaxPartitions = cmp.Or(opts.MaxPartitions, 20_000)
	opts.MaxTransactions = cmp.Or(opts.MaxTransactions, 1_000)
	opts.MaxQueuedBytes = cmp.Or(opts.MaxQueuedBytes, 128<<20)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if err := opts.validate(); err != nil {
		return nil, err
	}
	clients, err := newClients(opts, tuning.client)
	if err != nil {
		return nil, err
	}

	e := &Engine{opts: opts, tuning: tuning, names: namesIn(opts.Namespace), clients: clients}
	e.running, e.stop = context.WithCancel(context.Background())
	e.close = sync.OnceFunc(e.shutDown)
	e.catalog.init(e)
	e.state.init(e)
	e.shards.init(e)
	e.txns.init()
	e.watcher.init(e)

	ctx, cancel := context.WithTimeout(ctx, tuning.openTimeout)
	defer cancel()
	if err := e.start(ctx); err != nil {
		e.close()
		return nil, fmt.Errorf("open Kafka cluster %v: %w", opts.Brokers, err)
	}
	return e, nil
}

func (o *Options) validate() error {
	switch {
	case o.Advertise == "":
		return errors.New("a gateway on Kafka needs the URL at which the others reach it")
	case o.Shards < 0 || o.Shards > maxShards:
		return fmt.Errorf("the number of shards is %d; it must be from 1 to %d", o.Shards, maxShards)
	case o.SessionTimeout < 0:
		return fmt.Errorf("the session timeout is %s; give a positive duration", o.SessionTimeout)
	}
	return checkNamespace(o.Namespace)
}

// Epoch implements broker.Engine.
func (e *Engine) Epoch() string { return e.settings.Epoch }

// Health implements broker.Engine.
func (e *Engine) Health() error {
	if err := e.state.health(); err != nil {
		return err
	}
	t, err := e.catalog.snapshot().partition(e.stateTopic)
	if err != nil {
		return err
	}
	return t.checkWritable(0)
}

// Close implements broker.Engine. It aborts this gateway's long transactions and
// hands its shards over at once.
func (e *Engine) Close() error {
	e.close()
	return nil
}

func (e *Engine) shutDown() {
	e.interruptTransactions()
	e.shards.close()
	e.stop()
	e.background.Wait()
	e.clients.close()
}
