package torture

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/torture/history"
)

// patience bounds each wait, generously enough for a busy machine.
const patience = time.Minute

// system is a Weir under test.
type system interface {
	// address is where it listens, or "" while it is down.
	address() string
	// crash stops it in the worst way there is, and starts it again.
	crash() error
}

// fault is something that goes wrong. Strike returns once it has been seen to
// take effect, and has been put right.
type fault struct {
	name   string
	strike func() error
}

// run is one Weir, its clients, and their history.
type run struct {
	recorder
	*client
	t      *testing.T
	ctx    context.Context // ends when the run is given up
	random *rand.Rand      // for faults
	bank   *bank           // nil in a run without Postgres
	began  time.Time
	// brief makes a run strike each fault once, with less variety and no wait for it.
	brief bool
	// clustered leaves out retention and compaction, which on a cluster are Kafka's.
	clustered bool
	// kafkaSystem is nil in a run without Kafka clients.
	kafkaSystem kafkaSystem
}

func newRun(t *testing.T) *run {
	t.Logf("seed %d", *seed)
	r := &run{t: t, began: time.Now(), random: rand.New(rand.NewPCG(*seed, 0))}
	r.history.Counts = map[string]int{}
	return r
}

// torture returns the history of a run. What cuts it short is part of that.
func (r *run) torture(s system, faults []fault) *history.History {
	ctx, giveUp := context.WithCancel(r.t.Context())
	r.ctx, r.client = ctx, newClient(&r.recorder, s.address)
	r.balanced = r.clustered
	defer r.http.CloseIdleConnections()
	producers, consumers := &crew{run: r}, &crew{run: r}
	err := r.play(s, faults, producers, consumers)
	giveUp()
	producers.stop()
	consumers.stop()
	if err != nil {
		r.history.Surprises = append(r.history.Surprises, err.Error())
		r.history.Unfinished = true
	}
	return &r.history
}

func (r *run) play(s system, faults []fault, producers, consumers *crew) error {
	if err := r.setUp(); err != nil {
		return fmt.Errorf("set up: %w", err)
	}
	r.startProducers(producers)
	r.startConsumers(consumers)
	if k, ok := s.(kafkaSystem); ok && !r.brief {
		r.kafkaSystem = k
		r.startKafkaClients(producers, consumers)
	}
	if err := r.awaitVariety(); err != nil {
		return err
	}
	if err := r.inflict(faults); err != nil {
		return err
	}
	producers.stop()
	// No request that is still on its way, and no open transaction, outlives this.
	if err := s.crash(); err != nil {
		return err
	}
	if err := r.drain(); err != nil {
		return err
	}
	consumers.stop()
	if err := s.crash(); err != nil {
		return err
	}
	return r.readEverything()
}

// inflict deals the faults like a deck of cards, until the time is up.
func (r *run) inflict(faults []fault) error {
	if faults = slices.DeleteFunc(faults, func(f fault) bool { return !regexp.MustCompile(*only).MatchString(f.name) }); len(faults) == 0 {
		return fmt.Errorf("no fault matches %q", *only)
	}
	for _, f := range faults {
		r.history.Required = append(r.history.Required, "faults: "+f.name)
	}
	end := time.Now().Add(*duration)
	for dealt := 0; dealt < len(faults) || !r.brief && time.Now().Before(end); dealt++ {
		if dealt%len(faults) == 0 {
			r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		f := faults[dealt%len(faults)]
		if err := r.await("progress before "+f.name, r.progress()); err != nil {
			return err
		}
		if *duration > 0 && !r.brief {
			r.sleepUpTo(1500 * time.Millisecond) // retention and compaction come once a second
		}
		if err := f.strike(); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		r.add("faults: "+f.name, 1)
	}
	return r.await("progress after the last fault", r.progress())
}

// progress returns a condition that holds once each kind of client has got on.
func (r *run) progress() func() bool {
	conditions := []func() bool{r.grown(ackedWrites, 20), r.grown(committedTxns, 1), r.grown(batches, 3), r.grown(duplicates, 1)}
	if !r.brief {
		conditions = append(conditions, r.grown(wideWrites, 1))
	}
	if r.kafkaSystem != nil {
		conditions = append(conditions, r.grown(kafkaEvents, 1), r.grown(kafkaCommits, 1), r.grown(kafkaBatches, 1))
	}
	if r.bank != nil {
		conditions = append(conditions, r.grown(sqlWrites, 3))
	}
	return func() bool { return !slices.ContainsFunc(conditions, func(holds func() bool) bool { return !holds() }) }
}

// awaitVariety holds the faults back until there is something of everything to break.
func (r *run) awaitVariety() error {
	if r.brief {
		return nil
	}
	variety := []string{duplicates, committedTxns, abortedTxns, fencedTxns, timedOutTxns, wideWrites, batches, plainAcks, pollAcks, nacks, expiredLeases, reads}
	if r.clustered && (*duration == 0 || *only != "") {
		variety = nil // the rarer events would take longer than the faults
	} else if !r.clustered {
		variety = append(variety, gaps)
		r.history.Required = append(r.history.Required, trimmedOffsets, compactedEvents)
	}
	if r.kafkaSystem != nil {
		variety = append(variety, kafkaVariety...)
	}
	r.history.Required = slices.Concat(r.history.Required, variety, []string{changes, updates, alertsRaised})
	for _, what := range variety {
		if err := r.await(what, func() bool { return r.count(what) > 0 }); err != nil {
			return err
		}
	}
	if r.clustered {
		return nil
	}
	return r.await("compaction", func() bool {
		written := r.acknowledgedIn(compacted)
		logs, err := r.readTopic(compacted)
		return err == nil && r.noteCompacted(written, logs) > 0
	})
}

// drain waits until every group has finished its topics.
func (r *run) drain() error {
	var names []string
	for _, g := range consumerGroups {
		names = append(names, g.Name)
	}
	if r.bank != nil {
		if err := r.awaitCapture(); err != nil {
			return err
		}
		names = append(names, bankGroups...)
	}
	for _, name := range names {
		err := r.await(name+" to catch up", func() bool {
			var group struct{ Lag int64 }
			return r.call(http.MethodGet, "/v1/groups/"+name, nil, &group) == nil && group.Lag == 0
		})
		if err != nil {
			return err
		}
	}
	if r.kafkaSystem != nil {
		return r.await(kafkaGroup.Name+" to catch up", r.kafkaGroupHasCaughtUp)
	}
	return nil
}

func (r *run) await(what string, condition func() bool) error {
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s", patience, what)
		}
	}
	return nil
}

func (r *run) sleepUpTo(limit time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(limit))))
}

// paced lengthens a time for a cluster, whose brokers and gateways share this machine.
func (r *run) paced(d time.Duration) time.Duration {
	if r.clustered {
		return 5 * d
	}
	return d
}

// crew is clients that stop together, each at the end of a step.
type crew struct {
	*run
	stops   []context.CancelFunc
	working sync.WaitGroup
}

// start repeats a step. The pause leaves the processor to Weir.
func (c *crew) start(pause time.Duration, step func()) {
	ctx, stop := context.WithCancel(c.ctx)
	c.stops = append(c.stops, stop)
	c.working.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(c.paced(pause)) {
			step()
		}
	})
}

func (c *crew) stop() {
	for _, stop := range c.stops {
		stop()
	}
	c.working.Wait()
}
