package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/cli"
	"github.com/eventweir/weir/internal/disk"
)

func backupCommand() *cobra.Command {
	var dir string
	var force bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save everything that Weir holds, as of one moment",
		Long: `Save all topics, groups, jobs and tokens as a tar archive, from a running server
or, with --data, from a stopped one's directory. The archive is checked as it
arrives, and FILE appears only once it is whole and on disk. "-" is standard
output. The archive holds secrets, and is not encrypted.`,
		Example: `  weir backup weir.tar
  weir backup - | zstd > weir.tar.zst
  weir backup --data weir-data weir.tar`,
		Args: needArchive("to write, or - for standard output"),
	}
	connect := cli.AddConnectionFlags(cmd)
	cmd.Flags().StringVar(&dir, "data", "", "read this `directory`, which no server is using, instead of asking a server")
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE if it exists")
	cmd.MarkFlagsMutuallyExclusive("data", "url")

	produce := func(ctx context.Context, w io.Writer) error {
		if dir != "" {
			if err := checkOwner(dir); err != nil {
				return err
			}
			return local.BackupDirectory(ctx, local.Options{Dir: dir, Logger: warningsTo(cmd)}, w)
		}
		c, err := connect()
		if err != nil {
			return err
		}
		body, err := c.Backup(ctx)
		if err != nil {
			return err
		}
		defer body.Close()
		if _, err := io.Copy(w, body); err != nil {
			return fmt.Errorf("the server broke the backup off, and its log says why: %w", err)
		}
		return nil
	}
	cmd.RunE = interruptible(func(ctx context.Context, args []string) error {
		var archive local.Archive
		fill := func(w io.Writer) (err error) {
			archive, err = copyChecked(ctx, w, produce)
			return err
		}
		err := writeBackup(args[0], force, fill)
		if err == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "Saved %s.\n", describeArchive(archive))
		}
		return err
	})
	return cmd
}

// copyChecked passes the archive that produce writes to w, and through the checks of a restore.
func copyChecked(ctx context.Context, w io.Writer, produce func(context.Context, io.Writer) error) (archive local.Archive, err error) {
	group, ctx := errgroup.WithContext(ctx)
	from, to := io.Pipe()
	var produced error
	group.Go(func() error {
		produced = produce(ctx, to)
		return to.CloseWithError(produced)
	})
	group.Go(func() (err error) {
		archive, err = local.CheckArchive(ctx, io.TeeReader(from, w))
		return errors.Join(err, from.Close())
	})
	if err = group.Wait(); produced != nil && errors.Is(err, produced) {
		err = produced // the cause alone, without where the check had got to
	}
	return archive, err
}

// writeBackup leaves a whole, synced and private file at path, or else what was there.
func writeBackup(path string, replace bool, fill func(io.Writer) error) error {
	if path == "-" {
		if term.IsTerminal(int(os.Stdout.Fd())) {
			return errors.New("standard output is a terminal; name a file, or pipe the archive somewhere")
		}
		return fill(os.Stdout)
	}
	for _, compressed := range []string{".gz", ".tgz", ".zst"} {
		if strings.HasSuffix(path, compressed) {
			return errors.New("the archive is a plain tar, whatever its name; to compress it, pipe `weir backup -` into gzip or zstd")
		}
	}
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; name one, or - for standard output", path)
	case !replace:
		return fmt.Errorf("%s exists; choose another name, or replace it with --force", path)
	}

	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*"+disk.TempSuffix)
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return disk.OS{}.SyncDir(dir)
}

func describeArchive(a local.Archive) string {
	return fmt.Sprintf("%s with %s of events, as of %s", counted(a.Topics, "topic"), roughSize(a.Bytes), a.Taken.Format(time.RFC3339))
}
