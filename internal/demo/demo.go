// Package demo runs MyBank end to end: a database, the gateway, traffic and alerts.
//
// It uses the gateway only through examples/mybank.yaml and the client, as a
// user would. All that it writes is in a directory and a database of its own, which
// it removes when it ends.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/examples"
)

// Options configures Run.
type Options struct {
	// Postgres is the DSN of a server on which to create the demo's database.
	// Empty means a private server.
	Postgres string
	// Rate is the transactions per second of the made-up traffic; 0 sends none.
	Rate int
	// Serve runs the gateway until ctx ends, and calls ready once it answers.
	Serve func(ctx context.Context, setup Setup, ready func(netip.AddrPort)) error
	// Out receives the hints and the alerts.
	Out io.Writer
}

// Setup is what the gateway is to be run with.
type Setup struct {
	ConfigFile string
	DataDir    string
	// Environ holds the variables to which ConfigFile refers.
	Environ []string
}

// Run runs the demo until ctx ends, which is not an error, and cleans up.
func Run(ctx context.Context, options Options) (err error) {
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	db := newDatabase()
	defer func() { err = errors.Join(err, db.remove()) }()

	if err := run(ctx, options, dir, db); ctx.Err() == nil {
		return err
	}
	return nil
}

func run(ctx context.Context, options Options, dir string, db *database) error {
	fmt.Fprintln(options.Out, "Setting up MyBank...")
	if err := db.create(ctx, options.Postgres); err != nil {
		return err
	}
	if err := openBank(ctx, db.dsn); err != nil {
		return err
	}
	setup := Setup{
		ConfigFile: filepath.Join(dir, "mybank.yaml"),
		DataDir:    filepath.Join(dir, "data"),
		Environ:    []string{"MYBANK_POSTGRES=" + db.dsn},
	}
	if err := writeConfig(setup.ConfigFile, db.name); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return options.Serve(ctx, setup, func(bound netip.AddrPort) {
			group.Go(func() error { return perform(ctx, options, db, "http://"+bound.String()) })
		})
	})
	return group.Wait()
}

// perform holds back the hints and the traffic until the snapshot is over,
// because a transaction that the snapshot reads raises no alert.
func perform(ctx context.Context, options Options, db *database, url string) error {
	weir, err := client.New(url, client.Options{})
	if err != nil {
		return err
	}
	if err := awaitStreaming(ctx, weir); err != nil {
		return err
	}
	if _, err := io.WriteString(options.Out, hints(url, db, options.Rate)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	var printing sync.Mutex
	show := func(a alert) error {
		printing.Lock()
		defer printing.Unlock()
		_, err := fmt.Fprintln(options.Out, a)
		return err
	}
	for _, topic := range []string{"alerts", "activity-alerts"} {
		group.Go(func() error { return followAlerts(ctx, weir, topic, show) })
	}
	if options.Rate > 0 {
		group.Go(func() error { return sendTraffic(ctx, db.dsn, options.Rate) })
	}
	return group.Wait()
}

// writeConfig writes MyBank's configuration with another name for the slot.
// Slots are named per server, where a real MyBank may have the default name.
func writeConfig(path, slot string) error {
	var sections map[string]map[string]map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(examples.MyBank), &sections); err != nil {
		return err
	}
	sections["sources"]["bank"]["slot"] = yaml.Node{Kind: yaml.ScalarNode, Value: slot}
	content, err := yaml.Marshal(sections)
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}
