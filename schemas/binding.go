package schemas

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
)

// CheckBinding says why no topic can be bound to a subject.
func (r *Registry) CheckBinding(ctx context.Context, subject string) error {
	c, err := r.Current(ctx)
	if err != nil {
		return err
	}
	if _, err := c.Version(subject, Latest, false); err != nil {
		return broker.Errorf(broker.CodeInvalidConfig, "subject %.256q has no schema; register one first, with POST /registry/subjects/{subject}/versions", subject)
	}
	return nil
}

// Bind makes a subject that of a topic's values, or none for "". Any gateway
// can. It holds here on return, and on the others once they see the change.
func (r *Registry) Bind(ctx context.Context, topic broker.TopicID, subject string) error {
	if current, err := r.Binding(ctx, topic); err != nil || current == subject {
		return err
	}
	state := broker.State{Key: bindingPrefix + topic.String()}
	if subject != "" {
		state.Value = encode(binding{Subject: subject})
	}
	if _, err := r.engine.Commit(ctx, broker.Commit{State: []broker.State{state}}); err != nil {
		return err
	}
	_, _ = r.load(ctx) // the change stands whatever this says, and follow retries
	return nil
}

// Binding reads the subject of a topic from the state. It is "" if there is none.
func (r *Registry) Binding(ctx context.Context, topic broker.TopicID) (subject string, _ error) {
	entries, err := r.engine.State(ctx, bindingPrefix+topic.String())
	if err != nil || len(entries) == 0 {
		return "", err
	}
	var b binding
	if err := json.Unmarshal(entries[0].Value, &b); err != nil {
		return "", fmt.Errorf("read the subject of topic %s: %w", topic, err)
	}
	return b.Subject, nil
}

// BoundTopics returns the names of the topics that are bound to each subject.
func (r *Registry) BoundTopics(ctx context.Context, c *Catalog) (map[string][]string, error) {
	bound := map[string][]string{}
	for id, subject := range c.bindings {
		if topic, err := r.engine.TopicByID(ctx, id); err == nil {
			bound[subject] = append(bound[subject], topic.Name)
		} else if broker.CodeOf(err) != broker.CodeTopicNotFound {
			return nil, err
		}
	}
	return bound, nil
}

func (r *Registry) checkUnbound(ctx context.Context, c *Catalog, subject string) error {
	bound, err := r.BoundTopics(ctx, c)
	if topics := bound[subject]; len(topics) > 0 {
		return broker.Errorf(CodeNotPermitted, `topic %q is bound to subject %q, which must keep a version; first send {"subject": null} to PUT /v1/topics/%[1]s`, topics[0], subject)
	}
	return err
}
