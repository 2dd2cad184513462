package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
)

// consumeBatchEvents is the most that `weir consume` writes between acknowledgements.
const consumeBatchEvents = 1000

// printer writes events, one a line.
type printer struct {
	*session
	values bool
	limit  int
}

func newPrinter(cmd *cobra.Command) *printer {
	p := &printer{session: newSession(cmd)}
	cmd.Flags().BoolVar(&p.values, "values", false, "write only the values, byte for byte unless to a terminal")
	cmd.Flags().IntVarP(&p.limit, "max", "n", 0, "stop after this many events")
	cmd.MarkFlagsMutuallyExclusive("values", "json")
	cmd.ValidArgsFunction = p.complete(topicNames)
	return p
}

func (p *printer) begin(ctx context.Context, topics []string) error {
	if p.limit < 0 {
		return usagef("--max is negative")
	}
	p.limit = cmp.Or(p.limit, math.MaxInt)
	if err := p.probe(ctx); err != nil {
		return err
	}
	for _, topic := range topics {
		if _, err := p.client.Topic(ctx, topic); client.CodeOf(err) == client.CodeTopicNotFound {
			notef(p.log, "Topic %q does not exist yet; waiting for it.", topic)
		}
	}
	return nil
}

func (p *printer) print(r client.Record) (err error) {
	var line string
	switch {
	case p.json:
		if line, err = jsonLine(r); err != nil {
			return err
		}
	case p.values && isTerminal(p.out):
		line = printable(string(r.Value)) + "\n"
	case p.values:
		line = string(r.Value) + "\n"
	default:
		value := string(r.Value)
		if r.Value == nil {
			value = "(tombstone)"
		}
		line = printable(fmt.Sprintf("%s  %s/%d@%d  %s  %s", r.Received.Format("2006-01-02T15:04:05.000Z07:00"),
			r.Topic, r.Partition, r.Offset, cmp.Or(string(r.Key), "-"), value)) + "\n"
	}
	_, err = io.WriteString(p.out, line)
	return err
}

func (p *printer) warn(err error) { notef(p.log, "weir: %v; trying again", err) }

func (p *printer) warnOfGap(gap client.Gap) {
	notef(p.log, "weir: offsets %d to %d of %s/%d were removed before they were read", gap.From, gap.To-1, gap.Topic, gap.Partition)
}

func consumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "consume [TOPIC...] --group GROUP", Short: "Write a group's events, acknowledging what was written",
		Example: "  weir consume orders --group billing --json\n  weir consume orders --group export --values --idle 2s > orders.ndjson",
	}
	p := newPrinter(cmd)
	var (
		group string
		idle  time.Duration
		opts  client.PollOptions
	)
	cmd.Flags().StringVarP(&group, "group", "g", "", "the consumer `group`, which is created if need be")
	cmd.Flags().StringVar(&opts.Consumer, "consumer", "", "this member's `name`")
	startFlag(cmd, &opts.Start, "start", "where a new group begins (default earliest)")
	durationFlag(cmd, &idle, "idle", "stop once nothing has come for this `duration`")
	_ = cmd.MarkFlagRequired("group") // these fail only for a flag that is not defined
	_ = cmd.RegisterFlagCompletionFunc("group", func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return p.complete((*client.Client).GroupNames)(cmd, nil, prefix)
	})
	cmd.RunE = p.run(func(ctx context.Context, topics []string) error {
		if err := p.begin(ctx, topics); err != nil {
			return err
		}
		signal.Ignore(syscall.SIGPIPE) // so that a closed pipe is an error, and the batch can be handed back
		opts.Topics, opts.MaxEvents = topics, min(p.limit, consumeBatchEvents)
		err := p.consume(ctx, group, opts, idle)
		if wentIdle := err == nil && ctx.Err() == nil && p.limit > 0; wentIdle {
			p.noteLag(ctx, group)
		}
		return err
	})
	return cmd
}

// noteLag keeps silence from passing for the end: the group may be paused, or its events leased to another.
func (p *printer) noteLag(ctx context.Context, name string) {
	if group, err := p.client.Group(ctx, name); err == nil && group.Lag > 0 {
		notef(p.log, "weir: nothing more came, but the group still has a lag of %d; see 'weir groups describe %s'", group.Lag, name)
	}
}

func (p *printer) consume(ctx context.Context, group string, opts client.PollOptions, idle time.Duration) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	idle = cmp.Or(idle, math.MaxInt64)
	idleTimer := time.AfterFunc(idle, stop)
	defer idleTimer.Stop()
	var writeErr error
	onError := func(err error) {
		p.warn(err)
		idleTimer.Reset(max(idle, 5*time.Second)) // an outage is not idleness, so outlast the next pause
	}
	err := p.client.Consume(ctx, group, client.ConsumeOptions{PollOptions: opts, OnError: onError}, func(_ context.Context, batch *client.Batch) error {
		idleTimer.Stop()
		for _, gap := range batch.Gaps {
			p.warnOfGap(gap)
		}
		written := min(len(batch.Records), p.limit)
		if writeErr = p.deliver(batch.Records[:written]); writeErr != nil {
			written = 0
		}
		for _, r := range batch.Records[written:] {
			batch.Release(r)
		}
		if p.limit -= written; p.limit == 0 || writeErr != nil {
			stop()
		}
		idleTimer.Reset(idle)
		return nil
	})
	if writeErr != nil {
		return fmt.Errorf("%w; the last batch was not acknowledged, and will come again", writeErr)
	}
	return err
}

// deliver writes records, and waits until a pipe's reader has them or a file is synced.
func (p *printer) deliver(records []client.Record) error {
	for _, r := range records {
		if err := p.print(r); err != nil {
			return err
		}
	}
	file, ok := p.out.(*os.File)
	if !ok {
		return nil
	}
	switch info, err := file.Stat(); {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return file.Sync()
	case info.Mode()&os.ModeNamedPipe != 0:
		return awaitReader(file)
	}
	return nil
}

func tailCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tail TOPIC", Short: "Follow a topic without a group, committing nothing", Args: arguments(1, 1),
		Example: "  weir tail orders\n  weir tail orders --start 10m --json",
	}
	p := newPrinter(cmd)
	opts := client.StreamOptions{OnError: p.warn}
	startFlag(cmd, &opts.Start, "start", "where to begin (default latest)")
	cmd.RunE = p.run(func(ctx context.Context, args []string) error {
		if err := p.begin(ctx, args); err != nil {
			return err
		}
		for item, err := range p.client.Stream(ctx, args[0], opts) {
			switch {
			case err != nil:
				return err
			case item.Gap != nil:
				p.warnOfGap(*item.Gap)
			case item.Reset:
				notef(p.log, "weir: the topic was deleted and created again")
			case item.Record != nil:
				p.limit--
				if err := p.print(*item.Record); err != nil || p.limit == 0 {
					return err
				}
			}
		}
		return nil
	})
	return cmd
}
