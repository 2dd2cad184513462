package torture

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/testkafka"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

// resumesWithin is how long a fault may hold service up, with the default timings.
const resumesWithin = 15 * time.Second

func TestThreeGatewaysOnACluster(t *testing.T) {
	t.Parallel()
	r := newRun(t)
	r.bank, r.clustered = newBank(t), true
	f := startFleet(r)
	judge(t, r.torture(f, f.faults()), nil) // each gateway shows its own log if the test fails
}

// fleet is three `weir serve --kafka` processes with one Redis, which get the requests in turn.
type fleet struct {
	*run
	kafka    *testkafka.Cluster
	redis    *testredis.Server
	flags    []string
	gateways atomic.Pointer[[]*testweir.Server]
	turn     atomic.Uint64
	// victims counts the gateways that were struck, so that each has its turn.
	victims int
	prober  *writer
}

func startFleet(r *run) *fleet {
	f := &fleet{
		run: r, kafka: testkafka.Start(r.t), redis: testredis.Start(r.t),
		victims: r.random.IntN(3), prober: r.newWriter("probe"),
	}
	f.flags = []string{"--kafka", strings.Join(f.kafka.Brokers, ","), "--redis", f.redis.URL()}
	if *duration == 0 {
		f.flags = append(f.flags, "--kafka-shards=6", fmt.Sprint("--kafka-session-timeout=", f.kafka.SessionTimeout))
	}
	f.start()
	return f
}

func (f *fleet) start() {
	_, gateways := testweir.StartGateways(f.t, 3, f.flags...)
	f.gateways.Store(&gateways)
}

func (f *fleet) address() string {
	gateways := *f.gateways.Load()
	for range gateways {
		if p := gateways[f.turn.Add(1)%uint64(len(gateways))].Process(); p != nil {
			return p.Addr
		}
	}
	return ""
}

func (f *fleet) crash() error {
	for _, g := range *f.gateways.Load() {
		g.Kill()
	}
	f.start()
	return f.awaitSettled()
}

func (f *fleet) faults() []fault {
	flush := func() { f.redis.FlushAll() }
	faults := []fault{
		f.outage("a gateway killed", f.killGateway),
		// Redis loses the claims of commits that may yet be made.
		f.outage("a gateway paused and Redis flushed", and(f.pauseGateway, flush)),
	}
	if f.kafka.CanKill() {
		faults = append(faults, f.outage("a partition's leader killed", f.killLeader))
	} else {
		f.t.Log("no broker will be killed, since WEIR_TEST_KAFKA_CONTROL is not set")
	}
	if *duration == 0 {
		return faults
	}
	return append(faults,
		f.outage("a gateway paused", f.pauseGateway),
		f.outage("a gateway stopped", f.stopGateway),
		f.outage("a gateway killed and Redis restarted", and(f.killGateway, f.redis.Restart)),
		fault{"dropped connections", f.dropConnections},
		fault{"Redis killed", func() error { return f.killRedis(f.redis) }},
		fault{"Redis flushed", func() error { flush(); return nil }},
		fault{"Postgres crashed", func() error { return f.restartPostgres(testpg.Immediate) }},
	)
}

// damage does harm that lasts until it is repaired.
type damage func() (repair func() error, err error)

func and(first damage, second func()) damage {
	return func() (func() error, error) {
		defer second()
		return first()
	}
}

// outage is a fault that is put right only once service has resumed in spite of it.
func (f *fleet) outage(name string, harm damage) fault {
	return fault{name, func() error {
		began := time.Now()
		repair, err := harm()
		if err != nil {
			return err
		}
		parts, err := f.awaitService(began)
		took := time.Since(began).Round(100 * time.Millisecond)
		if f.t.Logf("service resumed %s after %s: %s", took, name, parts); *duration > 0 && took > resumesWithin {
			f.t.Errorf("that is over %s", resumesWithin)
		}
		return errors.Join(err, repair())
	}}
}

func (f *fleet) nextVictim() *testweir.Server {
	f.victims++
	return (*f.gateways.Load())[f.victims%3]
}

func (f *fleet) killGateway() (func() error, error) {
	g := f.nextVictim()
	g.Kill()
	return func() error { g.Restart(); return nil }, nil
}

func (f *fleet) stopGateway() (func() error, error) {
	g := f.nextVictim()
	err := g.Process().Stop()
	g.Kill()
	return func() error { g.Restart(); return nil }, err
}

// pauseGateway gives up on its requests, as a load balancer would. It wakes to find them.
func (f *fleet) pauseGateway() (func() error, error) {
	g := f.nextVictim()
	address := g.Process().Addr
	resume := g.Pause()
	hangUp := time.AfterFunc(longLease, func() { f.hangUp(address) })
	return func() error { hangUp.Stop(); resume(); return nil }, nil
}

func (f *fleet) killLeader() (func() error, error) {
	listed, err := f.kafka.Admin(f.t).ListTopics(f.ctx, orders)
	if err != nil {
		return nil, err
	}
	restart := f.kafka.Kill(f.t, listed[orders].Partitions[f.random.Int32N(topics[orders].Partitions)].Leader)
	return func() error { restart(); return nil }, nil
}
