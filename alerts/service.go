// Package alerts tells customers about transactions that reach their thresholds.
//
// A rule reads a topic through a group, which exists by the time the rule is
// accepted. One commit holds a batch's acknowledgement, its alerts, their ids
// and its dead letters, so a crash neither loses an alert nor repeats one. The
// ids go to a topic of the rule's own, which the deduplication cache indexes;
// they outlast a rewind of the group, and the cache can be rebuilt from them.
//
// Webhooks and mail are further groups, on the topic of alerts. They are ordered
// by key, which is the customer, so a failing delivery holds up that customer alone.
package alerts

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/supervise"
)

// Options configures a Service. Engine, Groups and Seen are required.
type Options struct {
	// Engine must deduplicate: see package dedup.
	Engine broker.Engine
	Groups *groups.Coordinator
	// Seen tells which of the events' ids a topic holds within its window.
	Seen func(context.Context, broker.TopicID, []broker.Event) ([]bool, error)
	// CheckPush vets a webhook. Without it, webhooks are refused.
	CheckPush func(context.Context, groups.Push) error
	// TopicDefaults are the settings of the topics that rules create.
	TopicDefaults broker.TopicConfig
	Logger        *slog.Logger
}

// Service runs the rules, and serves customers their thresholds and alerts. Where
// a method takes the name of a rule, "" selects the only one, or the default.
type Service struct {
	*supervise.Supervisor[Definition, Progress]
	kind *kind
}

// Open starts the stored rules.
func Open(ctx context.Context, opts Options) (*Service, error) {
	if opts.Engine == nil || opts.Groups == nil || opts.Seen == nil {
		return nil, errors.New("alert rules need an engine, a coordinator and a deduplication cache")
	}
	opts.TopicDefaults = cmp.Or(opts.TopicDefaults, opts.Engine.TopicDefaults())
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	k := &kind{Options: opts, stores: newStores(opts.Engine, opts.TopicDefaults)}
	supervisor, err := supervise.Open(ctx, opts.Engine, "rule", k, opts.Logger)
	if err != nil {
		return nil, err
	}
	return &Service{Supervisor: supervisor, kind: k}, nil
}

// Close stops the rules. It must precede the coordinator's Close.
func (s *Service) Close() {
	s.Supervisor.Close()
	s.kind.stores.close()
}

// choose finds the rule that a request about a customer is for.
func (s *Service) choose(rule, customer string) (name string, d Definition, err error) {
	if err := checkLabel("customer", customer); err != nil {
		return "", d, err
	}
	if rule, err = s.Choose(rule); err != nil {
		return "", d, err
	}
	status, err := s.Status(rule)
	return rule, status.Definition, err
}

// Choose returns rule or, for "", the name of the only one or of the default.
func (s *Service) Choose(rule string) (string, error) {
	if rule != "" {
		return rule, nil
	}
	switch names := s.Names(); len(names) {
	case 0:
		return "", broker.Errorf(supervise.CodeNotFound, "there is no alert rule; create one with PUT /v1/alerts/{name}")
	case 1:
		return names[0], nil
	default:
		defaults := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			status, err := s.Status(name)
			return err != nil || !status.Definition.Default
		})
		if len(defaults) == 1 {
			return defaults[0], nil
		}
		return "", broker.Errorf(broker.CodeInvalidRequest, "there are several rules, and no single default; choose with ?rule= from %.500s", strings.Join(names, ", "))
	}
}

func checkLabel(kind, label string) error {
	if label == "" {
		return broker.Errorf(broker.CodeInvalidName, "the %s is empty", kind)
	}
	return broker.CheckLabel(kind, label)
}
