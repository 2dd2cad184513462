package enrich

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/alerts/enrich/internal/window"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/supervise"
)

// maxExpiries bounds a commit, and is well above the entries that a batch can add.
const maxExpiries = 10 * maxBatchEvents

// windows holds an enricher's windows in memory. Each has a compacted changelog,
// named by its fingerprint, which is written in the commit of the output.
//
// A batch changes them in place, so one that is not committed must be followed by discard.
type windows struct {
	enricher string
	engine   broker.Engine
	defaults broker.TopicConfig
	all      []openWindow
	// input is the topic that they are loaded for, or zero if they are not loaded.
	input broker.TopicID
}

type openWindow struct {
	*windowPlan
	state     *window.State
	changelog broker.TopicID
	// stored counts what is committed, and pending adds the batch in hand.
	stored, pending WindowProgress
}

func newWindows(enricher string, plans []windowPlan, opts Options) *windows {
	ws := &windows{enricher: enricher, engine: opts.Engine, defaults: opts.TopicDefaults}
	for i := range plans {
		ws.all = append(ws.all, openWindow{windowPlan: &plans[i]})
	}
	return ws
}

func windowLogPrefix(enricher string) string { return "__weir.window." + enricher + "." }

// load takes up the stored windows that suit the definition and the input, and removes all others.
func (ws *windows) load(ctx context.Context, input broker.TopicID) error {
	names := make([]string, len(ws.all))
	for i := range ws.all {
		names[i] = windowLogPrefix(ws.enricher) + ws.all[i].fingerprint(input)
	}
	if err := dropWindows(ctx, ws.engine, ws.enricher, names...); err != nil {
		return err
	}
	for i := range ws.all {
		w := &ws.all[i]
		changelog, err := broker.EnsureTopic(ctx, ws.engine, names[i], changelogConfig(ws.defaults))
		if err == nil {
			w.changelog, w.pending, w.state = changelog.ID, w.stored, nil
			w.state, err = ws.restore(ctx, w)
		}
		if err != nil {
			return fmt.Errorf("restore window %q: %w", w.Name, err)
		}
	}
	ws.input = input
	ws.accept()
	return nil
}

func (ws *windows) restore(ctx context.Context, w *openWindow) (*window.State, error) {
	if err := awaitChangelog(ctx, ws.engine, w.changelog); err != nil {
		return nil, err
	}
	p := broker.Partition{Topic: w.changelog}
	if lost, err := ws.engine.Lost(ctx, p, broker.Range{To: math.MaxInt64}); err != nil {
		return nil, err
	} else if len(lost) > 0 {
		return nil, supervise.Permanent(fmt.Errorf("a repair gave up %d stretches of its changelog, so its totals would be wrong; rename it to start it empty", len(lost)))
	}
	return window.Restore(w.spec, func(each func(window.Record) error) error {
		for next := int64(0); ; {
			fetched, err := fetch(ctx, ws.engine, p, next)
			if err != nil || fetched.Next <= next {
				return err
			}
			for _, r := range fetched.Records {
				if err := each(window.Record{Key: r.Key, Value: r.Value}); err != nil {
					return err
				}
			}
			next = fetched.Next
		}
	})
}

func (ws *windows) discard() { ws.input = broker.TopicID{} }

func (ws *windows) isLoaded() bool { return ws.input != broker.TopicID{} }

// keepUp precedes each batch. It loads the windows if need be, and expires what the group's offsets allow.
func (ws *windows) keepUp(ctx context.Context, input broker.Topic, offsets []groups.Offset) error {
	if ws.input != input.ID {
		if err := ws.load(ctx, input.ID); err != nil {
			return err
		}
	}
	unread := slices.Repeat([]bool{true}, int(input.Config.Partitions))
	for _, o := range offsets {
		if o.Topic == input.Name && int(o.Partition) < len(unread) {
			unread[o.Partition] = o.Lag > 0
		}
	}
	for _, w := range ws.all {
		w.state.Expire(unread, maxExpiries)
	}
	return nil
}

// changes returns what the next commit must hold.
func (ws *windows) changes() (appends []broker.Append) {
	now := time.Now()
	for _, w := range ws.all {
		for _, r := range w.state.Changes() {
			appends = append(appends, broker.Append{
				Partition: broker.Partition{Topic: w.changelog}, Event: broker.Event{Time: now, Key: r.Key, Value: r.Value},
			})
		}
	}
	return appends
}

// accept follows the commit of the changes.
func (ws *windows) accept() {
	for i := range ws.all {
		w := &ws.all[i]
		w.pending.Entries, w.pending.ClosedBefore = int64(w.state.Entries()), w.state.Closed()
		w.stored = w.pending
	}
}

func (ws *windows) progress() map[string]WindowProgress {
	byName := make(map[string]WindowProgress, len(ws.all))
	for _, w := range ws.all {
		byName[w.Name] = w.stored
	}
	return byName
}

// dropWindows removes the changelogs of an enricher's windows, but for some.
func dropWindows(ctx context.Context, engine broker.Engine, enricher string, keep ...string) error {
	topics, err := engine.Topics(ctx)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		// With a further dot, it belongs to an enricher whose name begins with this one's.
		rest, matches := strings.CutPrefix(topic.Name, windowLogPrefix(enricher))
		if matches && !strings.Contains(rest, ".") && !slices.Contains(keep, topic.Name) {
			if err := unless(broker.CodeTopicNotFound, engine.DeleteTopic(ctx, topic.ID)); err != nil {
				return err
			}
		}
	}
	return nil
}
