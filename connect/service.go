// Package connect runs connectors: jobs that carry events between Weir and
// something outside it.
//
// One supervisor runs them all, so they share a set of names, and a section of
// the definition selects the kind. Each kind is a package under internal, and
// has one entry in definition.go.
package connect

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/netguard"
	"github.com/eventweir/weir/internal/supervise"
)

// Options configures a Service.
type Options struct {
	Engine broker.Engine
	Groups *groups.Coordinator
	// Clustered says that the engine is a Kafka cluster, which other gateways may share.
	Clustered bool
	// TopicDefaults configures a topic that does not exist yet.
	TopicDefaults broker.TopicConfig
	// Allow lists the addresses that connectors may reach besides public ones.
	Allow []netip.Prefix
	// FileDirs lists the directories that file sources may read, and ArchiveDirs those that archives may write.
	FileDirs, ArchiveDirs []string
	Logger                *slog.Logger
}

func (o Options) env() connector.Env {
	return connector.Env{Engine: o.Engine, Groups: o.Groups, Clustered: o.Clustered, TopicDefaults: o.TopicDefaults, Guard: netguard.Rule{Allow: o.Allow}}
}

// Service runs the connectors of one engine. Close it before its groups.
type Service struct {
	*supervise.Supervisor[Definition, Progress]
}

// Open starts the stored connectors.
func Open(ctx context.Context, opts Options) (*Service, error) {
	opts.TopicDefaults = cmp.Or(opts.TopicDefaults, opts.Engine.TopicDefaults())
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	supervisor, err := supervise.Open(ctx, opts.Engine, "connector", anyKind{opts}, opts.Logger)
	if err != nil {
		return nil, err
	}
	return &Service{supervisor}, nil
}

// OwnsGroup reports whether a connector may read through the group.
func (s *Service) OwnsGroup(group string) bool {
	name, ok := strings.CutPrefix(group, connector.Group(""))
	return ok && s.Has(name)
}

// anyKind is the supervise.Kind that hands each call to the definition's section.
type anyKind struct{ opts Options }

func (k anyKind) Admit(ctx context.Context, name string, d Definition, previous *Definition) error {
	s, err := d.section()
	if err != nil {
		return err
	}
	return s.admit(ctx, k.opts, name, d, previous)
}

func (k anyKind) Declared(ctx context.Context, name string, d Definition) error {
	s, err := d.section()
	if err != nil {
		return err
	}
	return s.declared(ctx, k.opts, name, d)
}

func (k anyKind) Run(ctx context.Context, job *supervise.Job[Definition, Progress]) error {
	s, err := job.Definition.section()
	if err != nil { // a newer Weir stored it
		return supervise.Permanent(err)
	}
	return s.run(ctx, k.opts, job)
}

func (k anyKind) Remove(ctx context.Context, name string, d Definition, owner broker.Owner) error {
	k.opts.Engine = supervise.Fenced(k.opts.Engine, owner)
	if s, err := d.section(); err == nil {
		return s.remove(ctx, k.opts, name, d)
	}
	return nil
}

func (k anyKind) Spread(d Definition) bool {
	s, err := d.section()
	return err == nil && s.spreads(k.opts, d)
}

func (k anyKind) CanRevise(running, next Definition) bool {
	s, err := running.section()
	return err == nil && s.canRevise(k.opts, running, next)
}
