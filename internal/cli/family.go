package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/spelling"
)

// family is a command such as `weir topics`, whose subcommands manage one kind of thing.
type family struct {
	*session
	cmd   *cobra.Command
	noun  string
	names lister
}

// lister gives the names that the shell can complete.
type lister func(*client.Client, context.Context) ([]string, error)

func namesOf[T any](list func(*client.Client, context.Context) ([]T, error), name func(T) string) lister {
	return func(c *client.Client, ctx context.Context) (names []string, err error) {
		items, err := list(c, ctx)
		for _, item := range items {
			names = append(names, name(item))
		}
		return names, err
	}
}

func newFamily(noun, short string, names lister) family {
	cmd := &cobra.Command{Use: noun + "s", Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var known []string
		for _, sub := range cmd.Commands() {
			known = append(known, sub.Name())
		}
		return usagef("unknown command %q; %s", args[0], spelling.Advice(args[0], known))
	}}
	return family{newSession(cmd), cmd, noun, names}
}

// add defines a subcommand. Each word of use after the first is an argument.
func (f family) add(use, short string, act action) *cobra.Command {
	n := strings.Count(use, " ")
	cmd := &cobra.Command{Use: use, Short: short, Args: arguments(n, n), RunE: f.run(act), ValidArgsFunction: cobra.NoFileCompletions}
	if n > 0 {
		cmd.ValidArgsFunction = f.complete(f.names)
	}
	f.cmd.AddCommand(cmd)
	return cmd
}

// complete offers the server's names for the first argument, and files after it.
func (s *session) complete(list lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		var names, matches []string
		if c, err := s.conn.open(client.Options{Timeout: 2 * time.Second}); err == nil {
			names, _ = list(c, cmd.Context()) // a prompt is no place for an error
		}
		for _, name := range names {
			if strings.HasPrefix(name, prefix) {
				matches = append(matches, printable(name))
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}

// addDelete defines the subcommand that cannot be undone, and so asks first.
func (f family) addDelete(short string, remove func(*client.Client, context.Context, string) error) *cobra.Command {
	var yes bool
	cmd := f.add("delete "+strings.ToUpper(f.noun), short, func(ctx context.Context, args []string) error {
		if err := f.confirm(ctx, yes, fmt.Sprintf("delete %s %q", f.noun, args[0])); err != nil {
			return err
		}
		if err := remove(f.client, ctx, args[0]); err != nil {
			return err
		}
		notef(f.log, "Deleted %s %q.", f.noun, args[0])
		return nil
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (s *session) confirm(ctx context.Context, yes bool, deed string) error {
	if yes {
		return nil
	}
	if !isTerminal(s.in) {
		return usagef("to %s without a terminal to ask at, add --yes", deed)
	}
	fmt.Fprintf(s.log, "Really %s at %s? [y/N] ", deed, s.client.URL())
	answers := make(chan string, 1)
	go func() { // a read of a terminal cannot be interrupted, so this may last until the process exits
		line, _ := bufio.NewReader(s.in).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}
