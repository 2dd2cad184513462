// Package mirror copies topics between this Weir and another Weir or a Kafka
// cluster, in either direction, exactly once.
//
// Both ends are a site.Site, so nothing here depends on the direction. Every
// gateway surveys the two ends and deals the partitions out to a fixed number of
// lanes. A lane runs on the gateway that owns its name, and reads and writes all
// of its partitions together, so connections and memory do not grow with them.
//
// The destination holds the only durable state: a checkpoint for each partition,
// stored atomically with its records. A lane that is in any doubt starts again
// from there, and lag and group offsets are derived from there.
package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/site"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/watch"
)

const admitTimeout = 10 * time.Second

var errSameSite = errors.New("it is this Weir itself, or a copy of its data directory; a mirror needs two separate ends")

// Kind implements connector.Kind.
type Kind struct{ connector.Env }

func (k Kind) local() site.Local {
	return site.Local{Engine: k.Engine, Coordinator: k.Groups, Clustered: k.Clustered, Defaults: k.TopicDefaults}
}

// Spread makes every gateway run the mirror.
func (Kind) Spread(Definition) bool { return true }

// CanRevise admits every change but one of the far end, which concerns all partitions.
func (Kind) CanRevise(running, next Definition) bool {
	return reflect.DeepEqual(running.From, next.From) && reflect.DeepEqual(running.To, next.To)
}

// Admit contacts a far end that is new, so topics can be changed while it is down.
func (k Kind) Admit(ctx context.Context, _ string, d Definition, previous *Definition) error {
	if previous != nil && k.CanRevise(*previous, d) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	remote, field := d.remote()
	if err := remote.checkAddresses(ctx, k.Guard, field); err != nil {
		return err
	}
	here, err := k.local().Topics(ctx, site.Query{})
	if err != nil {
		return err
	}
	far, err := remote.open(k.Guard)
	if err != nil {
		return err
	}
	defer far.Close()
	there, err := far.Topics(ctx, site.Query{})
	if err == nil && there.Site == here.Site {
		err = errSameSite
	}
	if err != nil {
		return broker.Errorf(supervise.CodeUnusable, "%w", &supervise.FieldError{Path: field, Err: err})
	}
	return nil
}

// Run copies until ctx ends.
func (k Kind) Run(ctx context.Context, job *connector.Job[Definition, Progress]) error {
	remote, _ := job.Definition.remote()
	far, err := remote.open(k.Guard)
	if err != nil {
		return err
	}
	defer far.Close()
	m := &mirror{job: job, engine: k.Engine, id: "@" + job.Name, source: far, destination: k.local()}
	if job.Definition.To != nil {
		origin, err := k.origin(ctx)
		if err != nil {
			return err
		}
		m.id, m.source, m.destination = outboundID(job.Name, origin), m.destination, m.source
	}
	return m.run(ctx)
}

// Remove keeps the checkpoints of topics that still exist. See site.Local.Sweep.
func (k Kind) Remove(ctx context.Context, _ string, _ Definition) error { return k.local().Sweep(ctx) }

// outboundID names a mirror at a destination, where others may have its name.
// No such id begins with the @ of an inbound mirror's.
func outboundID(name, origin string) string {
	const maxNameBytes = 200
	if len(name) > maxNameBytes {
		name = fmt.Sprintf("%s-%x", name[:maxNameBytes], broker.PartitionFor([]byte(name), 1<<30))
	}
	return name + "." + origin
}

const originKey = "mirror-origin"

// origin returns this Weir's lasting name among those that copy to one destination.
func (k Kind) origin(ctx context.Context) (string, error) {
	for {
		owner, err := k.Engine.Own(ctx, originKey)
		if code := broker.CodeOf(err); err != nil && code != broker.CodeNotOwner && code != broker.CodeUnavailable {
			return "", err
		}
		origin, err := k.readOrigin(ctx, owner)
		if origin != "" || err != nil && broker.CodeOf(err) != broker.CodeFenced {
			return origin, err
		}
		if !watch.Sleep(ctx, minPause) {
			return "", ctx.Err()
		}
	}
}

// readOrigin also chooses the origin, if there is none and owner is not nil.
func (k Kind) readOrigin(ctx context.Context, owner broker.Owner) (string, error) {
	if owner != nil {
		defer owner.Release()
	}
	stored, err := k.Engine.State(ctx, originKey)
	if len(stored) > 0 {
		return string(stored[0].Value), nil
	}
	if err != nil || owner == nil {
		return "", err
	}
	origin := rand.Text()[:12]
	if _, err := k.Engine.Commit(ctx, broker.Commit{Owner: owner, State: []broker.State{{Key: originKey, Value: []byte(origin)}}}); err != nil {
		return "", err
	}
	return origin, nil
}
