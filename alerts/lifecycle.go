package alerts

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/eventweir/weir/alerts/internal/thresholds"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/supervise"
)

// maxNameBytes leaves room for the names that are derived from a rule's.
const maxNameBytes = 200

// The role comes before the name, so that no rule's groups can be another's.
func inputGroup(rule string) string   { return "alerts." + rule }
func webhookGroup(rule string) string { return "alerts-webhook." + rule }
func emailGroup(rule string) string   { return "alerts-email." + rule }

// OwnsGroup reports whether a rule reads or delivers through the group.
func (s *Service) OwnsGroup(group string) bool {
	_, rule, _ := strings.Cut(group, ".")
	return (group == inputGroup(rule) || group == webhookGroup(rule) || group == emailGroup(rule)) && s.Has(rule)
}

func alertedTopic(rule string) string    { return "__weir.alerted." + rule }
func thresholdsTopic(rule string) string { return "alerts." + rule + ".thresholds" }

// A delivery is given up after about an hour.
const (
	deliveryAttempts                 = 20
	minDeliveryWait, maxDeliveryWait = 200 * time.Millisecond, 5 * time.Minute
)

// kind implements supervise.Kind.
type kind struct {
	Options
	stores *stores
}

// Admit changes nothing until every check has passed.
func (k *kind) Admit(ctx context.Context, name string, d Definition, previous *Definition) error {
	if len(name) > maxNameBytes {
		return broker.Errorf(broker.CodeInvalidConfig, "the rule's name is %d bytes long; the limit is %d", len(name), maxNameBytes)
	}
	if err := cmp.Or(d.Validate(), checkChange(d, previous)); err != nil {
		return err
	}
	if err := k.checkWebhook(ctx, d.Webhook); err != nil {
		return err
	}
	if d.Thresholds != nil && (previous == nil || previous.Thresholds == nil || *previous.Thresholds != *d.Thresholds) {
		if err := checkTable(ctx, d.Thresholds); err != nil {
			return err
		}
	}
	if previous == nil { // groups that it finds are not its own, and may be far behind
		if err := k.unsubscribe(ctx, name); err != nil {
			return err
		}
	}
	return k.subscribe(ctx, name, d)
}

// Declared implements supervise.Declarer. A rule that is accepted while its database
// is down, too, misses no event that is published afterwards.
func (k *kind) Declared(ctx context.Context, name string, d Definition) error {
	return k.subscribe(ctx, name, d)
}

// checkChange refuses a change that would strand unjudged events or unsent alerts.
func checkChange(d Definition, previous *Definition) error {
	const refusal = "it is %q and cannot change; create a rule with another name, and delete this one when it has no lag"
	switch {
	case previous == nil:
		return nil
	case d.Input != previous.Input:
		return supervise.Invalid("input", refusal, previous.Input)
	case d.output() != previous.output():
		return supervise.Invalid("output", refusal, previous.output())
	}
	return nil
}

func (k *kind) checkWebhook(ctx context.Context, w *Webhook) error {
	if w == nil {
		return nil
	}
	if k.CheckPush == nil {
		return supervise.Invalid("webhook", "this server does not deliver webhooks")
	}
	if err := k.CheckPush(ctx, groups.Push{URL: w.URL, Secret: w.Secret}); err != nil {
		return supervise.Invalid("webhook", "%s", strings.TrimPrefix(err.Error(), "push."))
	}
	return nil
}

func checkTable(ctx context.Context, t *Table) error {
	table, err := thresholds.OpenTable(t.location())
	if err != nil {
		return err
	}
	defer table.Close()
	if err = table.Check(ctx); broker.CodeOf(err) == broker.CodeUnavailable {
		return broker.Errorf(supervise.CodeUnusable, "%w; check thresholds.postgres", err)
	}
	return err
}

// subscribe brings a rule's groups and output in line with its definition. A group
// that it creates starts at the present; one that exists keeps its place, and
// the retry settings that an operator has given it.
func (k *kind) subscribe(ctx context.Context, name string, d Definition) error {
	_, _, err := k.Groups.Put(ctx, inputGroup(name), func(s *groups.Settings) {
		s.Topics, s.Start, s.Filter = []string{d.Input}, groups.Point{Latest: true}, d.Filter
	})
	if err != nil {
		return err
	}
	if _, err := broker.EnsureTopic(ctx, k.Engine, d.output(), k.TopicDefaults); err != nil {
		return err
	}

	ours := fmt.Sprintf("%[1]q in headers && headers[%[1]q] == %[2]q", ruleHeader, name)
	if d.Webhook == nil {
		err = k.deleteGroup(ctx, webhookGroup(name))
	} else {
		err = k.putDelivery(ctx, webhookGroup(name), d.output(), ours, *d.Webhook)
	}
	if err != nil {
		return err
	}
	if d.Email == nil {
		return k.deleteGroup(ctx, emailGroup(name))
	}
	return k.putDelivery(ctx, emailGroup(name), d.output(), fmt.Sprintf("%s && %q in headers", ours, emailToHeader), Webhook{})
}

func (k *kind) putDelivery(ctx context.Context, group, topic, filter string, to Webhook) error {
	_, _, err := k.Groups.Put(ctx, group, func(s *groups.Settings) {
		if isNew := len(s.Topics) == 0; isNew {
			s.Start, s.MaxAttempts = groups.Point{Latest: true}, deliveryAttempts
			s.Backoff = groups.Backoff{Min: minDeliveryWait, Max: maxDeliveryWait}
		}
		s.Topics, s.Order, s.Filter = []string{topic}, groups.OrderKey, filter
		s.Push.URL, s.Push.Secret = to.URL, to.Secret
	})
	return err
}

func (k *kind) unsubscribe(ctx context.Context, name string) error {
	return cmp.Or(k.deleteGroup(ctx, webhookGroup(name)), k.deleteGroup(ctx, emailGroup(name)), k.deleteGroup(ctx, inputGroup(name)))
}

func (k *kind) deleteGroup(ctx context.Context, group string) error {
	if err := k.Groups.Delete(ctx, group); broker.CodeOf(err) != groups.CodeGroupNotFound {
		return err
	}
	return nil
}

// Remove leaves what belongs to customers: alerts, thresholds and dead letters.
func (k *kind) Remove(ctx context.Context, name string, _ Definition, owner broker.Owner) error {
	if err := k.unsubscribe(ctx, name); err != nil {
		return err
	}
	k.stores.forget(name)
	topic, err := k.Engine.Topic(ctx, alertedTopic(name))
	if err == nil {
		err = supervise.Fenced(k.Engine, owner).DeleteTopic(ctx, topic.ID)
	}
	if broker.CodeOf(err) == broker.CodeTopicNotFound {
		return nil
	}
	return err
}
