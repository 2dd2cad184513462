// Package cdc turns the changes of Postgres tables into events.
package cdc

import (
	"context"
	"errors"
	"log/slog"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
)

// Options configures a Service.
type Options struct {
	Engine broker.Engine
	// TopicDefaults are the settings of the topics that sources create.
	TopicDefaults broker.TopicConfig
	Logger        *slog.Logger
}

// Service runs the sources.
type Service struct {
	*supervise.Supervisor[Definition, Progress]
}

// Open starts the stored sources.
func Open(context.Context, Options) (*Service, error) { return nil, errors.ErrUnsupported }

// DryRun checks a definition and returns the SQL that would set it up.
func (s *Service) DryRun(context.Context, string, Definition) ([]string, error) {
	return nil, errors.ErrUnsupported
}

// Snapshot reads tables again.
func (s *Service) Snapshot(context.Context, string, []string) error { return errors.ErrUnsupported }
