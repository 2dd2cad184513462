// Command weir is the Weir event gateway. It holds flags and wiring only.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/internal/config"
)

func main() {
	root := &cobra.Command{
		Use:           "weir",
		Short:         "Weir is an event gateway: durable topics and consumer groups over HTTP",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return config.ExplainFlagError(cmd.Flags(), err)
	})
	root.AddCommand(serveCommand(), migrateCommand(), demoCommand())
	root.AddCommand(dataCommands()...)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", err)
		os.Exit(1)
	}
}
