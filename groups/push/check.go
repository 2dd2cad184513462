package push

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

const (
	maxURLBytes    = 4096
	maxSecretBytes = 1024
	resolveTimeout = 2 * time.Second
)

// Check refuses a setting that could deliver nothing, with broker.CodeInvalidConfig
// and the remedy. It resolves the host but does not contact it.
func (s *Service) Check(ctx context.Context, setting groups.Push) error {
	if err := s.check(ctx, setting); err != nil {
		return broker.Errorf(broker.CodeInvalidConfig, "%w", err)
	}
	return nil
}

func (s *Service) check(ctx context.Context, setting groups.Push) error {
	target, err := url.Parse(setting.URL)
	switch {
	case len(setting.URL) > maxURLBytes:
		return fmt.Errorf("push.url is %d bytes long; the limit is %d", len(setting.URL), maxURLBytes)
	case err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" || !isPort(target.Port()):
		return errors.New("push.url is not an HTTP URL; write https://[user:password@]host[:port]/path, with special characters percent-encoded")
	case setting.Concurrency < 0 || setting.Concurrency > maxConcurrency:
		return fmt.Errorf("push.concurrency is %d; it must be from 1 to %d", setting.Concurrency, maxConcurrency)
	case len(setting.Secret) > maxSecretBytes:
		return fmt.Errorf("push.secret is %d bytes long; the limit is %d", len(setting.Secret), maxSecretBytes)
	}
	if setting.Secret != "" {
		if _, err := newSigner(setting.Secret); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	if err := s.rule.CheckHost(ctx, target.Hostname()); err != nil {
		return fmt.Errorf("push.url: %w", err)
	}
	return nil
}

// isPort accepts the empty port of a URL that names none.
func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil && port > 0
}
