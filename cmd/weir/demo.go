package main

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/demo"
	"github.com/eventweir/weir/internal/gateway"
)

func demoCommand() *cobra.Command {
	var options demo.Options
	var address string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch database changes become alerts",
		Long: `Run MyBank, the example bank, until Ctrl-C: a temporary Postgres, Weir with
examples/mybank.yaml, made-up customers and transactions, and their alerts.
It reads no weir.yaml and none of serve's variables, and deletes all that it makes.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Rate < 0 {
				return errors.New("--rate must be 0 or more")
			}
			logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			slog.SetDefault(logger)
			ctx, release := untilSignalled(cmd.Context(), logger)
			defer release()
			// Neither a closed terminal nor a closed pipe may skip the clean-up.
			ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
			defer stop()
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

			options.Out = cmd.OutOrStdout()
			options.Serve = func(ctx context.Context, setup demo.Setup, ready func(netip.AddrPort)) error {
				cfg, err := demoConfig(setup, address)
				if err != nil {
					return err
				}
				return gateway.Run(ctx, cfg, gateway.Options{Logger: logger, Ready: ready})
			}
			return demo.Run(ctx, options)
		},
	}
	cmd.Flags().StringVar(&options.Postgres, "postgres", "", "create the demo's database on the server at this `DSN`, not on a private one")
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "loopback `address` to serve HTTP on; port 0 picks a free one")
	cmd.Flags().IntVar(&options.Rate, "rate", 5, "made-up transactions a second; 0 leaves only your own")
	return cmd
}

func demoConfig(setup demo.Setup, address string) (*config.Config, error) {
	flags := pflag.NewFlagSet("demo", pflag.ContinueOnError)
	config.AddFlags(flags)
	if err := flags.Parse([]string{"--config", setup.ConfigFile, "--data", setup.DataDir, "--listen", address}); err != nil {
		return nil, err
	}
	return config.Load(flags, setup.Environ)
}
