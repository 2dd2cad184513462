package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"os/user"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
)

// dataCommands are those that look after a data directory.
func dataCommands() []*cobra.Command {
	return []*cobra.Command{backupCommand(), restoreCommand(), verifyCommand(), repairCommand()}
}

func addDataFlag(cmd *cobra.Command, usage string) (dir func() string) {
	flag := cmd.Flags().String("data", "", usage+" (WEIR_DATA; default weir-data)")
	return func() string { return cmp.Or(*flag, os.Getenv("WEIR_DATA"), "weir-data") }
}

func needArchive(purpose string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("name one archive %s: %s weir.tar", purpose, cmd.CommandPath())
		}
		return nil
	}
}

// interruptible lets a command clean up after a first SIGINT or SIGTERM.
func interruptible(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // so that a second one ends the process
		err := run(ctx, args)
		if err != nil && ctx.Err() != nil {
			return errors.New("interrupted; run it again to finish")
		}
		return err
	}
}

// checkOwner keeps root from leaving private files that the server could not open.
func checkOwner(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return nil // whatever opens it will say what is wrong
	}
	uid := strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Uid))
	if uid == "0" {
		return nil
	}
	name := "'#" + uid + "'"
	if owner, err := user.LookupId(uid); err == nil {
		name = owner.Username
	}
	return fmt.Errorf("%s belongs to %s, who could not read the files that root writes; run this with sudo -u %s", dir, name, name)
}

func warningsTo(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
}

func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func roughSize(bytes int64) string {
	if bytes < 1000 {
		return counted(bytes, "byte")
	}
	size, unit := float64(bytes)/1000, 0
	for ; size >= 1000; size /= 1000 {
		unit++
	}
	return fmt.Sprintf("%.1f %cB", size, "kMGTPE"[unit])
}
