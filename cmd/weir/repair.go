package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/broker/local"
)

func repairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Set the damage in a data directory aside, and keep the rest",
		Long: `Move the damaged parts of a data directory that no server is using to its folder
"damaged", keep everything else, and list the offsets and state that are lost.
Lost offsets are never given out again, and consumers are told of them as gaps.
If it is interrupted, run it again.

Exits with 0 if the directory is now sound, even at a loss, 3 if it is still
damaged, and 1 if the repair failed.`,
		Args: cobra.NoArgs,
	}
	dir := addDataFlag(cmd, "the `directory` to repair")
	dryRun := cmd.Flags().Bool("dry-run", false, "only say what would be lost, as verify does")
	asJSON := cmd.Flags().Bool("json", false, "print the report as JSON")
	cmd.RunE = interruptible(func(ctx context.Context, _ []string) error {
		out := cmd.OutOrStdout()
		if *dryRun {
			return verifyDirectory(ctx, out, dir(), *asJSON)
		}
		if err := checkOwner(dir()); err != nil {
			return err
		}
		report, err := local.Repair(ctx, local.Options{Dir: dir()})
		if err == nil {
			err = printReport(out, report, *asJSON)
		}
		switch {
		case err != nil:
			return err
		case report.Has(local.Fatal):
			return errBeyondRepair
		case *asJSON:
		case report.SetAside == "":
			fmt.Fprintln(out, "No damage, so nothing was changed.")
		case report.Has(local.Loss):
			fmt.Fprintf(out, "Repaired, without what is listed as lost. The damaged bytes and this report are in %s.\n", report.SetAside)
		case report.Has(local.Repairable):
			fmt.Fprintf(out, "Repaired without loss. The damaged bytes and this report are in %s.\n", report.SetAside)
		default:
			fmt.Fprintf(out, "No damage. What is noted was dealt with as by a start, but its bytes and this report are kept in %s.\n", report.SetAside)
		}
		return nil
	})
	return cmd
}
