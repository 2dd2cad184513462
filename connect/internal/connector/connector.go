// Package connector is what a kind of connector implements, and what it is given.
package connector

import (
	"context"
	"log/slog"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/netguard"
	"github.com/eventweir/weir/internal/supervise"
)

// Hidden stands for a secret in a definition that is shown.
const Hidden = "xxxxx"

// Hide returns Hidden in place of any secret but the empty one.
func Hide(secret string) string {
	if secret == "" {
		return ""
	}
	return Hidden
}

// Unusable reports that what a field names cannot be used as things are.
func Unusable(field string, err error) error {
	return broker.Errorf(supervise.CodeUnusable, "%w", &supervise.FieldError{Path: field, Err: err})
}

// Group names the consumer group of a connector that reads through one. It has
// the connector's owner, so both can be in one commit.
func Group(connector string) string { return "connector." + connector }

// Env is the Weir in which connectors run.
type Env struct {
	Engine broker.Engine
	Groups *groups.Coordinator
	// Clustered says that the engine is a Kafka cluster, which other gateways may share.
	Clustered bool
	// TopicDefaults configures a topic that does not exist yet.
	TopicDefaults broker.TopicConfig
	// Guard says which addresses may be dialled.
	Guard netguard.Rule
}

// Definition is a kind's section of a connector's definition.
type Definition[D any] interface {
	// Validate finds the mistakes that need no I/O, as supervise.Invalid with a
	// path within the section.
	Validate() error
	// Redacted returns a copy that is fit to show.
	Redacted() D
}

// Kind is supervise.Kind for one section. It is given only definitions that are
// valid, and may also be a supervise.Spreader, Reviser or Declarer of them.
type Kind[D, P any] interface {
	Admit(ctx context.Context, name string, definition D, previous *D) error
	Run(ctx context.Context, job *Job[D, P]) error
	Remove(ctx context.Context, name string, definition D) error
}

// Totals is the progress that every kind reports.
type Totals struct {
	// How many events are waiting, as far as that is known.
	Lag int64 `json:"lag"`
	// How many it has carried.
	Events int64 `json:"events"`
}

// Job is supervise.Job for one section.
type Job[D, P any] struct {
	Name       string
	Definition D
	Owner      broker.Owner
	Logger     *slog.Logger
	Report     func(supervise.State, Totals, P)
	Warn       func(error)
	Revised    <-chan struct{}
	Latest     func() D
}
