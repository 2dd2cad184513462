// Command weir is the Weir event gateway. It holds flags and wiring only.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/internal/cli"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/version"
)

func main() {
	root := &cobra.Command{
		Use:           "weir",
		Short:         "Weir is an event gateway: durable topics and consumer groups over HTTP",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return config.ExplainFlagError(cmd.Flags(), err)
	})
	addGroup(root, "run", "Run Weir:", serveCommand(), demoCommand(), migrateCommand())
	addGroup(root, "events", "Move events:", cli.EventCommands()...)
	addGroup(root, "admin", "Manage a running server:", cli.AdminCommands()...)
	addGroup(root, "data", "Protect the data:", dataCommands()...)
	root.AddCommand(cli.VersionCommand())
	os.Exit(cli.Execute(root))
}

// addGroup adds commands under one heading of the help.
func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = id
		root.AddCommand(cmd)
	}
}
