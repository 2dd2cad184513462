package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/eventweir/weir/internal/kafka"
)

// clients is the engine's connections. A broker answers the requests of a
// connection one at a time, so work that can wait long has clients of its own.
type clients struct {
	admin, member, follower, watcher *client
	readers                          [2]*client
	writers                          [4]*client

	all          []*client
	coordinators sync.Map // coordinated → int32
	remembered   atomic.Int64
}

// client sends each request once. Whether to repeat it is for the caller to say.
type client struct {
	*kgo.Client
	pool *clients
}

// coordinated is a group or a transactional id.
type coordinated struct {
	kind int8
	name string
}

func group(name string) coordinated { return coordinated{0, name} }

func transactionalID(name string) coordinated { return coordinated{1, name} }

func newClients(o Options, extra []kgo.Opt) (*clients, error) {
	opts, err := kafka.ClientOptions(o.Brokers, o.TLS, o.SASL)
	if err != nil {
		return nil, err
	}
	opts = slices.Concat(opts, extra, []kgo.Opt{
		// Later versions select another transaction protocol, with an epoch for each transaction.
		kgo.MaxVersions(kversion.V3_8_0()),
		kgo.DialTimeout(3 * time.Second),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries, 10)) * 20 * time.Millisecond }),
		kgo.RequestRetries(3),
		kgo.BrokerMaxReadBytes(1 << 30),
	})
	c := &clients{}
	slots := []**client{&c.admin, &c.member, &c.follower, &c.watcher}
	for i := range c.readers {
		slots = append(slots, &c.readers[i])
	}
	for i := range c.writers {
		slots = append(slots, &c.writers[i])
	}
	for _, slot := range slots {
		inner, err := kgo.NewClient(opts...)
		if err != nil {
			c.close()
			return nil, fmt.Errorf("brokers %v: %w", o.Brokers, err)
		}
		*slot = &client{Client: inner, pool: c}
		c.all = append(c.all, *slot)
	}
	return c, nil
}

func (c *clients) close() {
	for _, client := range c.all {
		client.Close()
	}
}

// ask sends a request to one broker.
func ask[R kmsg.Response](ctx context.Context, c *client, node int32, request kmsg.Request) (R, error) {
	response, err := c.Broker(int(node)).Request(ctx, request)
	if err != nil {
		if ctx.Err() == nil {
			c.ForceMetadataRefresh() // it may have moved
		}
		var none R
		return none, &unanswered{node: node, cause: err}
	}
	return response.(R), nil
}

// askCoordinator sends a request to whichever broker coordinates a name. It
// fails with the error that code finds in the response, if any.
func askCoordinator[R kmsg.Response](ctx context.Context, c *client, of coordinated, request kmsg.Request, code func(R) int16) (response R, err error) {
	node, err := c.pool.coordinator(ctx, of)
	if err != nil {
		return response, err
	}
	if response, err = ask[R](ctx, c, node, request); err == nil {
		err = kerr.ErrorForCode(code(response))
	}
	if isAny(err, kerr.NotCoordinator, kerr.CoordinatorNotAvailable) || isUnanswered(err) {
		c.pool.coordinators.Delete(of)
	}
	return response, err
}

func (c *clients) coordinator(ctx context.Context, of coordinated) (int32, error) {
	if node, ok := c.coordinators.Load(of); ok {
		return node.(int32), nil
	}
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey = of.kind, of.name
	response, err := request.RequestWith(ctx, c.admin)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return 0, fmt.Errorf("find the coordinator of %q: %w", of.name, err)
	}
	c.remember(of, response.NodeID)
	return response.NodeID, nil
}

// maxCoordinators bounds those that are remembered, since any request can name a new group.
const maxCoordinators = 50_000

func (c *clients) remember(of coordinated, node int32) {
	if c.remembered.Add(1)%maxCoordinators == 0 {
		c.coordinators.Clear()
	}
	c.coordinators.Store(of, node)
}
