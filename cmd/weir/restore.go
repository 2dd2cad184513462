package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/eventweir/weir/broker/local"
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a new data directory from a backup",
		Long: `Make a data directory from an archive of "weir backup", which may be compressed
with gzip or zstd. "-" is standard input. The directory must be empty or new,
and is left so if the archive is cut short or has been altered.`,
		Example: `  weir restore weir.tar --data weir-data
  ssh vault cat weir.tar.zst | weir restore - --data weir-data`,
		Args: needArchive("to read, or - for standard input"),
	}
	dir := addDataFlag(cmd, "the empty or new `directory` to restore into")
	cmd.RunE = interruptible(func(ctx context.Context, args []string) error {
		if err := checkOwner(dir()); err != nil {
			return err
		}
		in, err := openBackup(args[0])
		if err != nil {
			return err
		}
		defer in.Close()
		archive, err := local.Restore(ctx, local.Options{Dir: dir()}, in)
		if err != nil {
			return fmt.Errorf("nothing was restored: %w", err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), `Restored %s, into %s.

Whatever happened after that moment is undone: groups get those of its events again
that they had not acknowledged, later offsets are given out anew, and tokens revoked
since are valid. A Postgres source that has read on since needs a new snapshot.
`, describeArchive(archive), dir())
		return nil
	})
	return cmd
}

func openBackup(path string) (io.ReadCloser, error) {
	if path != "-" {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return nil, fmt.Errorf("%s is a directory, not an archive; a data directory is named with --data", path)
		}
		return os.Open(path)
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return nil, errors.New("standard input is a terminal; name a file, or pipe the archive in")
	}
	return io.NopCloser(os.Stdin), nil
}
