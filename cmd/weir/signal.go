package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/eventweir/weir/internal/config"
)

// untilSignalled returns a context that the first SIGINT or SIGTERM ends. A
// further SIGINT ends the process, which is as safe for the data as any crash.
// A further SIGTERM does not, since timeout(1) and others send theirs twice.
func untilSignalled(parent context.Context, logger *slog.Logger) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		for received := range signals {
			switch {
			case ctx.Err() == nil:
				logger.Info("stopping; Ctrl-C now exits at once", "signal", received.String())
				cancel()
			case received == os.Interrupt:
				logger.Warn("exiting at once", "signal", received.String())
				os.Exit(1)
			}
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}

// reloadOnHangup sends the configuration again after each SIGHUP, if it loads.
func reloadOnHangup(load func() (*config.Config, error), logger *slog.Logger) (_ <-chan *config.Config, stop func()) {
	hangups, reloads := make(chan os.Signal, 1), make(chan *config.Config)
	signal.Notify(hangups, syscall.SIGHUP)
	stopped := make(chan struct{})
	var loading sync.WaitGroup
	loading.Go(func() {
		for range hangups {
			cfg, err := load()
			if err != nil {
				logger.Error("the configuration has a mistake, so nothing is changed", "error", err)
				continue
			}
			select {
			case reloads <- cfg:
			case <-stopped:
			}
		}
	})
	return reloads, func() {
		signal.Stop(hangups)
		close(hangups)
		close(stopped)
		loading.Wait()
	}
}
