// Package cli holds the commands of weir that talk to a running server.
//
// Results go to standard output and everything else to standard error. Text
// that came from a server or a file reaches a terminal only through printable.
package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/version"
)

// The exit codes, which docs/cli.md explains. 3 belongs to verify and repair.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 4
	exitDenied      = 5
	exitNotFound    = 6
	exitUnknown     = 7
)

// EventCommands returns the commands that move events.
func EventCommands() []*cobra.Command {
	return []*cobra.Command{publishCommand(), consumeCommand(), tailCommand()}
}

// AdminCommands returns the commands that manage a server.
func AdminCommands() []*cobra.Command {
	return []*cobra.Command{topicsCommand(), groupsCommand(), sourcesCommand(), enrichersCommand(), alertsCommand(), connectorsCommand(), tokensCommand()}
}

// VersionCommand returns `weir version`.
func VersionCommand() *cobra.Command {
	return &cobra.Command{Use: "version", Short: "Print this program's version", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "weir", version.String())
		return err
	}}
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Execute runs root, explains any failure and returns the exit code.
func Execute(root *cobra.Command) int {
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	code, advice := diagnose(err)
	if _, usage := errors.AsType[usageError](err); usage || !parsed {
		code, advice = exitUsage, fmt.Sprintf("See '%s --help'.", cmd.CommandPath())
	}
	notef(root.ErrOrStderr(), "weir: %v", err)
	if advice != "" {
		notef(root.ErrOrStderr(), "%s", advice)
	}
	return code
}

func diagnose(err error) (code int, advice string) {
	// The error of a program that we ran has such a method too, but its codes are not ours.
	_, child := errors.AsType[*exec.ExitError](err)
	if own, ok := errors.AsType[interface {
		error
		ExitCode() int
	}](err); ok && !child {
		return own.ExitCode(), ""
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	problem, answered := errors.AsType[*client.Error](err)
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return exitUnknown, ""
	case untrusted:
		return exitUnreachable, "To trust a private authority, give its certificate with --ca-file or WEIR_CA_FILE."
	case errors.Is(err, client.ErrUnreachable):
		return exitUnreachable, "Is Weir running there? Start it with 'weir serve', or name another server with --url or WEIR_URL."
	case !answered:
	case problem.Status == 401:
		return exitDenied, "Give a valid token with WEIR_TOKEN or --token."
	case problem.Status == 403:
		return exitDenied, ""
	case problem.Code == "":
		return exitUnreachable, "Check --url or WEIR_URL, including whether it should be http or https."
	case problem.Status == 404:
		return exitNotFound, ""
	case busy(problem):
		return exitUnreachable, ""
	}
	return exitFailed, ""
}

// session is what the commands of one family share.
type session struct {
	conn *connection
	json bool
	// The rest is set when a command runs.
	opts     client.Options
	client   *client.Client
	in       io.Reader
	out, log io.Writer
}

func newSession(cmd *cobra.Command) *session {
	s := &session{conn: addConnection(cmd)}
	cmd.PersistentFlags().BoolVar(&s.json, "json", false, "write JSON, for programs")
	return s
}

// action is the body of a command.
type action func(ctx context.Context, args []string) error

// run connects and calls act, with a context that the first SIGINT or SIGTERM
// ends. A second one ends the process.
func (s *session) run(act action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if s.client, err = s.conn.open(s.opts); err != nil {
			return usageError{err}
		}
		s.in, s.out, s.log = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		return act(ctx, args)
	}
}

// probe fails at once on a wrong address or token, which retries would wait
// out. A Weir that is only busy is left to them.
func (s *session) probe(ctx context.Context) error {
	_, err := s.client.Identity(ctx)
	if problem, ok := errors.AsType[*client.Error](err); ok && problem.Code != "" && busy(problem) {
		return nil
	}
	return err
}

func busy(problem *client.Error) bool { return problem.Status == 429 || problem.Status == 503 }

// arguments accepts from least to most arguments, and otherwise shows the usage line.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
