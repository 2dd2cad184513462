package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/gateway"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: `Run the gateway until SIGINT or SIGTERM. SIGHUP applies the jobs that
weir.yaml declares again, and reloads the TLS certificate.

Every flag is also a variable and a key in weir.yaml: --min-free-disk is
WEIR_MIN_FREE_DISK and min_free_disk. A flag overrides a variable, and a
variable overrides the file. Durations read 30s or 7d, and sizes 32MiB or 1GB.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // which are not quoted: a stray space can make one of a secret
				return errors.New(`serve takes only flags; look for a space after "=", or in a value without quotes`)
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			load := func() (*config.Config, error) { return config.Load(cmd.Flags(), os.Environ()) }
			cfg, err := load()
			if err != nil {
				return err
			}
			logger := cfg.Logger(cmd.ErrOrStderr())
			slog.SetDefault(logger)
			for _, warning := range cfg.Warnings {
				logger.Warn(warning)
			}
			spareProcessor()
			tuneGC()
			limitMemory(cfg.SoftMemoryBytes())
			ctx, release := untilSignalled(cmd.Context(), logger)
			defer release()
			reloads, stopReloading := reloadOnHangup(load, logger)
			defer stopReloading()
			ready := func(bound netip.AddrPort) {
				fmt.Fprint(cmd.OutOrStdout(), greeting(bound, cfg))
				debug.FreeOSMemory() // the garbage of starting and recovering, which a server at rest would keep
			}
			return withCPUProfile(cfg.CPUProfile, func() error {
				return gateway.Run(ctx, cfg, gateway.Options{Logger: logger, Ready: ready, Reloads: reloads})
			})
		},
	}
	config.AddFlags(cmd.Flags())
	return cmd
}
