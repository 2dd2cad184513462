package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// untilSignalled returns a context that the first SIGINT or SIGTERM ends. A
// second one ends the process, which is as safe for the data as any crash.
func untilSignalled(parent context.Context, logger *slog.Logger) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		for received := range signals {
			if ctx.Err() != nil {
				logger.Warn("exiting at once", "signal", received.String())
				os.Exit(1)
			}
			logger.Info("stopping; a second signal exits at once", "signal", received.String())
			cancel()
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}
