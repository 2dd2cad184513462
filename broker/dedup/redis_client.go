package dedup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

const (
	redisDialTimeout = time.Second
	redisCallTimeout = 2 * time.Second
	// redisConnLifetime makes for regular reconnects, which notice an eviction
	// policy that was set on a running server.
	redisConnLifetime = time.Minute
)

// errBadURL leaves out the parser's own error, which may quote the password.
var errBadURL = errors.New("the Redis URL is not valid; write it as redis://[user:password@]host:port[/database], " +
	"or rediss://... for TLS, and percent-encode any special characters in the password")

// evictionError refuses a Redis that could drop ids without anyone noticing.
type evictionError struct{ policy string }

func (e evictionError) Error() string {
	return fmt.Sprintf("it is set to evict keys (maxmemory-policy %s), which would let duplicates through; "+
		"set maxmemory-policy to noeviction, and delete any keys named weir:dedup:*", e.policy)
}

// redisClient talks only to a Redis that keeps its keys, and logs outages.
type redisClient struct {
	*redis.Client
	logger  *slog.Logger
	failing atomic.Bool
	// evictingAtNanos is when Redis was last found set to evict. Keys that were
	// written before then may be gone.
	evictingAtNanos atomic.Int64
}

func connectRedis(ctx context.Context, url string, logger *slog.Logger) (*redisClient, error) {
	options, err := redis.ParseURL(url)
	if err != nil || strings.Contains(url, "#") { // a '#' would turn part of a password into the address
		return nil, errBadURL
	}
	logging.Disable() // go-redis would print to standard error what it also returns

	c := &redisClient{logger: logger}
	options.OnConnect = c.refuseEviction
	options.MaxRetries, options.DialerRetries = -1, 1 // fail quickly; catching up is the retry
	options.Protocol = cmp.Or(options.Protocol, 2)
	options.DialTimeout = cmp.Or(options.DialTimeout, redisDialTimeout)
	options.ReadTimeout = cmp.Or(options.ReadTimeout, redisCallTimeout)
	options.ConnMaxLifetime = cmp.Or(options.ConnMaxLifetime, redisConnLifetime)
	c.Client = redis.NewClient(options)

	err = c.Ping(ctx).Err()
	if _, evicts := errors.AsType[evictionError](err); evicts || redis.IsAuthError(err) || redis.IsPermissionError(err) {
		return nil, errors.Join(c.explain(err), c.Close())
	}
	_ = c.observe(ctx, err) // logged; the first id tries again
	return c, nil
}

// refuseEviction asks INFO, because hosted servers often disable CONFIG.
func (c *redisClient) refuseEviction(ctx context.Context, conn *redis.Conn) error {
	info := conn.InfoMap(ctx, "memory")
	if err := info.Err(); err != nil {
		return err
	}
	limit, policy := info.Item("Memory", "maxmemory"), info.Item("Memory", "maxmemory_policy")
	// Some hosted servers have a limit and do not report it.
	if limit == "0" || policy == "" || policy == "noeviction" {
		return nil
	}
	c.evictingAtNanos.Store(time.Now().UnixNano())
	return evictionError{policy}
}

// observe explains the outcome of a call, and logs when an outage begins or ends.
func (c *redisClient) observe(ctx context.Context, err error) error {
	if err == nil {
		if c.failing.CompareAndSwap(true, false) {
			c.logger.Info("Redis works again; events with ids are accepted", "address", c.Options().Addr)
		}
		return nil
	}
	err = c.explain(err)
	if ctx.Err() == nil && c.failing.CompareAndSwap(false, true) {
		c.logger.Warn("events with ids are refused until Redis works again", "error", err)
	}
	return err
}

func (c *redisClient) explain(err error) error {
	address := c.Options().Addr
	switch {
	case redis.IsOOMError(err):
		return fmt.Errorf("the Redis at %s is out of memory; raise its maxmemory, or shorten dedup_window", address)
	case redis.IsAuthError(err):
		return fmt.Errorf("the Redis at %s refused the user or password in the URL: %w", address, err)
	}
	return fmt.Errorf("cannot use the Redis at %s: %w", address, err)
}
