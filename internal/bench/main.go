// Command bench measures the real weir binary against its targets.
//
// A target is a ratio to a peer measured in the same run, on the same cores as
// the load generator, so that it means the same on any machine. Contenders take
// turns, each turn on a fresh server in a process of its own (Kafka, which is
// given, gets a fresh topic), and a figure is the median of its turns. Every reply
// is checked, and so is what each server stored. All traffic is loopback.
//
// To add a measure, write measure_NAME.go and list it in measures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/eventweir/weir/internal/units"
)

type measure struct {
	name string
	run  func(context.Context, *rig) ([]row, error)
	// entrants are those whose rates run needs. They race before any measure runs.
	entrants []*entrant
}

var measures = []measure{
	{"single", measureSingle, []*entrant{ginSingle, answeringGinSingle, weirSingle, syncedJetStreamSingle, syncedKafkaSingle, redisSingle, jetStreamSingle, kafkaSingle}},
	{"access", measureAccess, []*entrant{weirGuarded, weirUnguarded}},
	{"batch", measureBatch, []*entrant{jetStreamBatch, redisBatch, syncedKafkaBatch, syncedJetStreamBatch, kafkaBatch, weirBatch}},
	{"ids", measureIDs, []*entrant{weirBatch, weirIDs, weirIDsInRedis}},
	{"partitions", measurePartitions, []*entrant{weirBatch, weirWide}},
	{"drain", measureDrain, nil},
	{"protocol", measureProtocol, []*entrant{weirBatch, weirOverKafka, weirUnderFranz}},
	{"cluster", measureCluster, []*entrant{transactionalMany, gatewayBatch, transactionalOne, gatewayIDs}},
	{"latency", measureLatency, nil},
	{"loaded", measureLoaded, []*entrant{weirSingle, weirBatch}},
	{"cold", measureCold, []*entrant{weirSingle}},
	{"waiting", measureWaiting, nil},
	{"order", measureOrder, nil},
	{"idle", measureIdle, nil},
	{"memory", measureMemory, nil},
	{"scaling", measureScaling, nil},
	{"capture", measureCapture, nil},
	{"sink", measureSink, nil},
	{"alert", measureAlert, nil},
	{"bulk", measureBulk, nil},
	{"restart", measureRestart, nil},
}

type options struct {
	rounds       int
	round        time.Duration
	segmentBytes int64
	backlogBytes int64
	storedBytes  int64
	tableRows    int64
	waitingPolls int
	usual        int // topics, partitions and groups, and thousands of events and ids
	kafka        string
	dir          string
	profileDir   string
}

func main() {
	runPeerIfAsked()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	opts, chosen := options{segmentBytes: 32 << 20, backlogBytes: 2e9, storedBytes: 20e9}, measures
	flag.Func("only", "comma-separated `measures` to run, of: "+measureNames(), func(list string) (err error) {
		chosen, err = choose(list)
		return err
	})
	flag.StringVar(&opts.kafka, "kafka", "", "`host:port` of a Kafka broker, or of one in a cluster, on this machine, with its data on the disk of -dir")
	flag.IntVar(&opts.rounds, "rounds", 3, "turns that each contender gets")
	flag.DurationVar(&opts.round, "round", 3*time.Second, "least length of a turn")
	sizeFlag(&opts.segmentBytes, "segment", "`size` of Weir's segments under batches, and four times that under single events;\n"+
		"its turn goes on until it has filled one in each partition (default 32MiB)")
	sizeFlag(&opts.backlogBytes, "backlog", "`size` of the values stored by the memory and cold measures (default 2GB)")
	sizeFlag(&opts.storedBytes, "stored", "`size` of the log that the restart measure stores (default 20GB)")
	flag.IntVar(&opts.waitingPolls, "polls", 10_000, "polls that the waiting measure keeps waiting")
	flag.IntVar(&opts.usual, "usual", 100, "topics, partitions and groups that the scaling measure starts from; its other counts follow")
	flag.Int64Var(&opts.tableRows, "rows", 2e6, "rows and customers of the bulk measure; capture's backlogs are a tenth and a quarter of it")
	flag.StringVar(&opts.dir, "dir", "bin", "`directory` for temporary data, on the disk to be measured")
	flag.StringVar(&opts.profileDir, "profile", "", "`directory` for a CPU profile of each of Weir's turns")
	timeout := flag.Duration("timeout", 30*time.Minute, "give up after this long")
	flag.Parse()
	if flag.NArg() > 0 || opts.round <= 0 || opts.tableRows < 1 || min(opts.rounds, opts.waitingPolls, opts.usual) < 1 {
		return errors.New("expected only flags, with -rounds, -round, -rows, -polls and -usual above 0; see -h")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()

	rows, err := runMeasures(ctx, opts, chosen)
	fmt.Printf("\n%d-byte JSON values, keyed, %d partitions, synced before the reply; medians of %d turns of at least %s on %d cores\n\n",
		valueBytes, partitions, opts.rounds, opts.round, runtime.NumCPU())
	return errors.Join(err, report(os.Stdout, rows))
}

func sizeFlag(size *int64, name, usage string) {
	flag.Func(name, usage, func(text string) (err error) {
		if *size, err = units.ParseBytes(text); err == nil && *size < 1 {
			err = errors.New("expected a size above 0")
		}
		return err
	})
}

// runMeasures returns the rows that it has, even with an error.
func runMeasures(ctx context.Context, opts options, chosen []measure) (rows []row, err error) {
	start := time.Now()
	r, err := newRig(opts)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.preflight(ctx, chosen); err != nil {
		return nil, err
	}
	if err := r.race(ctx, chosen); err != nil {
		return nil, err
	}
	for _, m := range chosen {
		fmt.Fprintf(os.Stderr, "measuring %s, %s into the run\n", m.name, time.Since(start).Round(time.Second))
		more, err := m.run(ctx, r)
		if err != nil {
			return rows, fmt.Errorf("%s: %w", m.name, err)
		}
		rows = append(rows, more...)
	}
	return rows, nil
}

func choose(list string) ([]measure, error) {
	var chosen []measure
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(measures, func(m measure) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, measureNames())
		}
		chosen = append(chosen, measures[i])
	}
	return chosen, nil
}

func measureNames() string {
	var names []string
	for _, m := range measures {
		names = append(names, m.name)
	}
	return strings.Join(names, ", ")
}
