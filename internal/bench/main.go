// Command bench measures the real weir binary against its targets.
//
// A target is a ratio to a peer measured in the same run, on the same cores as
// the load generator, so that it means the same on any machine. Contenders take
// turns, each turn on a fresh server in a process of its own, and a figure is
// the median of its turns. Every reply is checked. All traffic is loopback.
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
}

var measures = []measure{
	{"single", measureSingle},
	{"batch", measureBatch},
	{"ids", measureIDs},
	{"latency", measureLatency},
	{"drain", measureDrain},
	{"order", measureOrder},
	{"idle", measureIdle},
	{"memory", measureMemory},
	{"capture", measureCapture},
	{"alert", measureAlert},
	{"bulk", measureBulk},
}

type options struct {
	rounds       int
	round        time.Duration
	backlogBytes int64
	tableRows    int64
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
	opts, chosen := options{backlogBytes: 2e9}, measures
	flag.Func("only", "comma-separated `measures` to run, of: "+measureNames(), func(list string) (err error) {
		chosen, err = choose(list)
		return err
	})
	flag.IntVar(&opts.rounds, "rounds", 5, "turns that each contender gets")
	flag.DurationVar(&opts.round, "round", 2*time.Second, "length of a turn")
	flag.Func("backlog", "`size` of the values stored by the memory measure (default 2GB)", func(size string) (err error) {
		opts.backlogBytes, err = units.ParseBytes(size)
		return err
	})
	flag.Int64Var(&opts.tableRows, "rows", 2e6, "rows and customers of the bulk measure; capture's backlogs are a tenth and a quarter of it")
	flag.StringVar(&opts.dir, "dir", "bin", "`directory` for temporary data, on the disk to be measured")
	flag.StringVar(&opts.profileDir, "profile", "", "`directory` for a CPU profile of each of Weir's turns")
	timeout := flag.Duration("timeout", 30*time.Minute, "give up after this long")
	flag.Parse()
	if flag.NArg() > 0 || opts.rounds < 1 || opts.round <= 0 || opts.tableRows < 1 {
		return errors.New("expected only flags, with -rounds, -round and -rows above 0; see -h")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()

	rows, err := runMeasures(ctx, opts, chosen)
	fmt.Printf("\n%d-byte JSON values, keyed, %d partitions, synced before the reply; medians of %d turns of %s on %d cores\n\n",
		valueBytes, partitions, opts.rounds, opts.round, runtime.NumCPU())
	return errors.Join(err, report(os.Stdout, rows))
}

// runMeasures returns the rows that it has, even with an error.
func runMeasures(ctx context.Context, opts options, chosen []measure) (rows []row, err error) {
	r, err := newRig(opts)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	for _, m := range chosen {
		fmt.Fprintln(os.Stderr, "measuring", m.name)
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
