package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/migrations"
)

func migrateCommand() *cobra.Command {
	var flag string
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create the tables of MyBank, the example bank",
		Long: `Create or update the tables that examples/mybank.yaml reads. It is safe to run
again. Capturing tables of your own needs no migration.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dsn := cmp.Or(flag, os.Getenv("WEIR_POSTGRES"))
			if dsn == "" {
				return errors.New("name the database with --postgres postgres://user:password@host:5432/database, or with WEIR_POSTGRES")
			}
			applied, err := migrations.Apply(cmd.Context(), dsn)
			if err != nil {
				return err
			}
			for _, name := range applied {
				fmt.Fprintln(cmd.OutOrStdout(), "Applied", name)
			}
			fmt.Fprintln(cmd.OutOrStdout(), "The database is up to date.")
			return nil
		},
	}
	cmd.Flags().StringVar(&flag, "postgres", "", "`DSN` of the database; WEIR_POSTGRES keeps a password out of the process list")
	return cmd
}
