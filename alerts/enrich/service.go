// Package enrich attaches related rows, and totals over time, to the events of a topic.
//
// An enricher reads its input through the group "enricher.NAME". A batch's
// output, dead letters, changes to tables and windows, and acknowledgement are
// one commit, so each event has its effect exactly once, whatever crashes.
//
// A table join sees the rows as of the event's place in the input, or the
// enricher fails: it never joins with tables that miss a change or hold a later
// one. The tables' durable home is a compacted changelog topic, and the files in
// Options.Dir are only a cache of it.
package enrich

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/netguard"
	"github.com/eventweir/weir/internal/supervise"
)

// Options configures a Service.
type Options struct {
	Engine broker.Engine
	Groups *groups.Coordinator
	// Dir holds the caches of joined tables and topics. It is created when needed,
	// and may be lost at any time.
	Dir string
	// TopicDefaults configures an output topic that does not exist yet.
	TopicDefaults broker.TopicConfig
	// Allow lists the addresses that HTTP joins may reach besides public ones.
	Allow  []netip.Prefix
	Logger *slog.Logger
}

// Service runs the enrichers of one engine. Close it before its groups.
type Service struct {
	*supervise.Supervisor[Definition, Progress]
	kind kind
}

// Open starts the stored enrichers.
func Open(ctx context.Context, opts Options) (*Service, error) {
	if opts.Dir == "" {
		return nil, errors.New("enrichers need a directory for their caches")
	}
	opts.TopicDefaults = cmp.Or(opts.TopicDefaults, opts.Engine.TopicDefaults())
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	supervisor, err := supervise.Open(ctx, opts.Engine, "enricher", kind{opts}, opts.Logger)
	if err != nil {
		return nil, err
	}
	return &Service{supervisor, kind{opts}}, nil
}

// kind implements supervise.Kind.
type kind struct{ Options }

// ownedBy fences all that is then stored or cleared up through the engine.
func (k kind) ownedBy(owner broker.Owner) kind {
	k.Engine = supervise.Fenced(k.Engine, owner)
	return k
}

func groupOf(enricher string) string { return "enricher." + enricher }

// OwnsGroup reports whether an enricher reads through the group.
func (s *Service) OwnsGroup(group string) bool {
	enricher, ok := strings.CutPrefix(group, groupOf(""))
	return ok && s.Has(enricher)
}

func (k kind) dirOf(enricher string) string { return filepath.Join(k.Dir, enricher) }

func (k kind) Admit(ctx context.Context, name string, d Definition, previous *Definition) error {
	p, err := compile(name, d, netguard.Rule{Allow: k.Allow})
	if err != nil {
		return err
	}
	defer p.close()
	input, err := k.Engine.Topic(ctx, d.Input)
	if err == nil && len(p.tables) > 0 {
		err = checkOrdered(input)
	}
	if err := unless(broker.CodeTopicNotFound, err); err != nil {
		return err
	}
	for _, j := range p.joins {
		switch {
		case j.Topic != "":
			_, err = findCompacted(ctx, k.Engine, j.Topic)
		case j.remote != nil:
			err = j.remote.Check(ctx)
		}
		if err != nil {
			return broker.Errorf(supervise.CodeUnusable, "join %q: %w", j.Name, err)
		}
	}
	if previous != nil { // it is still reading through the group
		return nil
	}
	return k.prepare(ctx, name, d)
}

// Declared implements supervise.Declarer. An enricher that is accepted while its
// lookups are down, too, misses no event that is published afterwards.
func (k kind) Declared(ctx context.Context, name string, d Definition) error {
	return k.prepare(ctx, name, d)
}

// prepare creates the output topic, and makes the group read the input in order.
func (k kind) prepare(ctx context.Context, name string, d Definition) error {
	if _, err := k.ensureOutput(ctx, d); err != nil {
		return err
	}
	_, _, err := k.Groups.Put(ctx, groupOf(name), func(s *groups.Settings) {
		s.Topics, s.Order, s.Start = []string{d.Input}, groups.OrderPartition, groups.Point{Latest: d.Start == startLatest}
	})
	return err
}

// ensureOutput keeps the commit order in which the input of a table join comes,
// and the order in which running totals grow.
func (k kind) ensureOutput(ctx context.Context, d Definition) (broker.Topic, error) {
	config := k.TopicDefaults
	if len(d.Windows) > 0 || slices.ContainsFunc(d.Joins, func(j Join) bool { return j.Table != "" }) {
		config.Partitions = 1
	}
	return broker.EnsureTopic(ctx, k.Engine, d.Output, config)
}

func (k kind) Remove(ctx context.Context, name string, _ Definition, owner broker.Owner) error {
	k = k.ownedBy(owner)
	if err := errors.Join(dropWindows(ctx, k.Engine, name), k.forgetTables(ctx, name)); err != nil {
		return err
	}
	return unless(groups.CodeGroupNotFound, k.Groups.Delete(ctx, groupOf(name)))
}

func (k kind) forgetTables(ctx context.Context, name string) error {
	return errors.Join(dropTables(ctx, k.Engine, name), os.RemoveAll(k.dirOf(name)))
}

func unless(harmless broker.Code, err error) error {
	if broker.CodeOf(err) == harmless {
		return nil
	}
	return err
}
