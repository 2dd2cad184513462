package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/broker/local"
)

// damageError ends a command that did its work, and found damage.
type damageError struct{ error }

// ExitCode tells damage from a failure to look for it.
func (damageError) ExitCode() int { return 3 }

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [BACKUP]",
		Short: "Check a stopped server's data directory, or a backup",
		Long: `Read every file of a data directory that no server is using, change nothing, and
report each damaged place with the offsets it held. Given an archive of
"weir backup", check that instead.

Exits with 0 if all is sound, 3 if there is damage, and 1 if it could not check.`,
		Args: cobra.MaximumNArgs(1),
	}
	dir := addDataFlag(cmd, "the `directory` to check")
	asJSON := cmd.Flags().Bool("json", false, "print the report as JSON")
	cmd.RunE = interruptible(func(ctx context.Context, args []string) error {
		switch {
		case len(args) == 0:
			return verifyDirectory(ctx, cmd.OutOrStdout(), dir(), *asJSON)
		case cmd.Flags().Changed("data"):
			return errors.New("name either a backup or --data, not both")
		}
		return verifyBackup(ctx, cmd.OutOrStdout(), args[0], *asJSON)
	})
	return cmd
}

func verifyDirectory(ctx context.Context, out io.Writer, dir string, asJSON bool) error {
	report, err := local.Verify(ctx, local.Options{Dir: dir})
	if err == nil {
		err = printReport(out, report, asJSON)
	}
	repair := "`weir repair --data " + dir + "`"
	switch {
	case err != nil:
		return err
	case report.Has(local.Fatal):
		return errBeyondRepair
	case report.Has(local.Loss):
		return damageError{fmt.Errorf("%s is damaged; %s gives up what is listed and keeps the rest, or `weir restore` a backup", dir, repair)}
	case report.Has(local.Repairable):
		return damageError{fmt.Errorf("%s is damaged; %s mends it and loses nothing", dir, repair)}
	case !asJSON:
		fmt.Fprintln(out, "No damage.")
	}
	return nil
}

var errBeyondRepair = damageError{errors.New(
	"both copies of the checkpoint are damaged, and nothing else says what the other files are; `weir restore` a backup")}

func verifyBackup(ctx context.Context, out io.Writer, path string, asJSON bool) error {
	in, err := openBackup(path)
	if err != nil {
		return err
	}
	defer in.Close()
	archive, err := local.CheckArchive(ctx, in)
	result := struct {
		Taken   time.Time `json:"taken,omitzero"`
		Topics  int       `json:"topics"`
		Bytes   int64     `json:"bytes"`
		Problem string    `json:"problem,omitempty"`
	}{Taken: archive.Taken, Topics: archive.Topics, Bytes: archive.Bytes}
	if _, unsound := errors.AsType[*local.ArchiveError](err); unsound {
		result.Problem, err = err.Error(), damageError{err}
	} else if err != nil {
		return err
	}
	if asJSON {
		return errors.Join(err, json.NewEncoder(out).Encode(result))
	}
	if err == nil {
		fmt.Fprintf(out, "The backup is whole: %s.\n", describeArchive(archive))
	}
	return err
}

func printReport(out io.Writer, report *local.Report, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(out).Encode(report)
	}
	for _, f := range report.Findings {
		fmt.Fprintf(out, "%s: %s, position %d: %s\n", f.Severity, f.File, f.Position, f.Problem)
		for _, r := range f.Lost {
			fmt.Fprintf(out, "  lost     %s\n", describeOffsets(r))
		}
		for _, state := range f.State {
			fmt.Fprintf(out, "  lost     %s\n", state)
		}
		for _, r := range f.Skipped {
			fmt.Fprintf(out, "  skipped  %s, in case they were used\n", describeOffsets(r))
		}
	}
	for _, dir := range report.EarlierRepairs {
		fmt.Fprintf(out, "An earlier repair left its report, and the damaged bytes, in %s.\n", dir)
	}
	if report.Has(local.Fatal) {
		return nil
	}
	_, err := fmt.Fprintf(out, "Checked %s, %s (%s) and the journal.\n",
		counted(report.Topics, "topic"), counted(report.Segments, "segment"), roughSize(report.Bytes))
	return err
}

func describeOffsets(r local.OffsetRange) string {
	if r.First == r.Last {
		return fmt.Sprintf("topic %q, partition %d, offset %d", r.Topic, r.Partition, r.First)
	}
	return fmt.Sprintf("topic %q, partition %d, offsets %d to %d", r.Topic, r.Partition, r.First, r.Last)
}
