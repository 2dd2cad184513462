package api

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/webhook"
)

// receiver is the stored webhook setting of a topic's name, as it was at one moment.
//
// The setting is keyed state under webhook/NAME/ID, so one that a crash leaves
// behind never reaches a later topic of that name. But a topic has no id until
// it exists, and must not exist unverified. So its setting is first reserved
// under webhook/NAME/reserved-RANDOM, which holds for any topic of that name
// without one of its own. A crash between the steps leaves verification on.
type receiver struct {
	engine broker.Engine
	prefix string
	// keys holds every key under prefix, those of deleted topics included.
	keys []string
	// setting is nil if the topic is no receiver.
	setting *webhook.Setting
}

const reservedMark = "reserved-"

func loadReceiver(ctx context.Context, engine broker.Engine, name string) (*receiver, error) {
	r := &receiver{engine: engine, prefix: "webhook/" + name + "/"}
	entries, err := engine.State(ctx, r.prefix)
	if err != nil || len(entries) == 0 {
		return r, err
	}
	topic, err := engine.Topic(ctx, name)
	if err := unlessTopicMissing(err); err != nil {
		return nil, err
	}
	var stored []byte
	for _, entry := range entries {
		r.keys = append(r.keys, entry.Key)
		if entry.Key == r.keyOf(topic.ID) || stored == nil && strings.HasPrefix(entry.Key, r.prefix+reservedMark) {
			stored = entry.Value
		}
	}
	if stored != nil && json.Unmarshal(stored, &r.setting) != nil { // the error could quote the secret
		return nil, broker.Errorf(broker.CodeDataDamaged, "the stored webhook setting of topic %q cannot be read", name)
	}
	return r, nil
}

func (r *receiver) verifies() bool { return r.setting != nil && r.setting.Verify != "" }

func (r *receiver) keyOf(id broker.TopicID) string { return r.prefix + id.String() }

// reserve stores the setting of a topic that is about to be created, until bind
// replaces it. Call cancel if the topic was certainly not created.
func (r *receiver) reserve(ctx context.Context, setting *webhook.Setting) (cancel func() error, err error) {
	key := r.prefix + reservedMark + rand.Text()
	r.keys = append(r.keys, key)
	return func() error { return r.write(context.WithoutCancel(ctx), []string{key}, "", nil) }, r.write(ctx, nil, key, setting)
}

// bind gives a topic a setting, or none for nil, in place of all that r has seen.
func (r *receiver) bind(ctx context.Context, id broker.TopicID, setting *webhook.Setting) error {
	return r.write(ctx, r.keys, r.keyOf(id), setting)
}

// write removes keys and stores setting, if there is one, under key.
func (r *receiver) write(ctx context.Context, remove []string, key string, setting *webhook.Setting) error {
	var c broker.Commit
	for _, old := range remove {
		if old != key || setting == nil {
			c.State = append(c.State, broker.State{Key: old})
		}
	}
	if setting != nil {
		value, err := json.Marshal(setting)
		if err != nil {
			return fmt.Errorf("encode webhook setting: %w", err)
		}
		c.State = append(c.State, broker.State{Key: key, Value: value})
	}
	if len(c.State) == 0 {
		return nil
	}
	_, err := r.engine.Commit(ctx, c)
	return err
}
