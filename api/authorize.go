package api

import (
	"cmp"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// rule says who may call a route. An administrator passes every rule. Names that
// come in a body or a query, or from stored settings, are checked by the handler.
type rule uint8

const (
	noRule        rule = iota // refuses everyone, so a route that lacks a rule is closed
	public                    // needs no token
	anyToken                  // needs no scope
	anyName                   // some topic or group is in scope; the handler shows or takes only those
	publisher                 // the path's topic is in "publish"
	signedOrToken             // as publisher, unless the topic verifies its senders' signatures
	consumer                  // the path's topic is in "consume"
	topicUser                 // the path's topic is in either
	groupViewer               // the path's group is in "groups", and its topics are in "consume"
	groupUser                 // as groupViewer, and the group neither pushes nor is a job's
	ownCustomer               // the path's customer is the token's
	monitor
	admin
)

func forbidden(format string, args ...any) error {
	return broker.Errorf(codeForbidden, format, args...)
}

// authorize applies a rule to an authenticated caller. It looks nothing up that
// is out of scope, so a refusal does not say whether the thing exists.
func (x *exchange) authorize(r rule) error {
	caller := x.caller
	switch {
	case r == noRule:
		return forbidden("this route has no access rule, so it is closed")
	case caller.Admin, r == public, r == anyToken:
		return nil
	case caller.Customer != "":
		return allow(r == ownCustomer && x.path.ByName("customer") == caller.Customer, "this token reaches only its own customer's thresholds and alerts")
	}
	switch r {
	case anyName:
		return allow(caller.HasNames(), "this token has no topic or group in its scopes")
	case publisher, signedOrToken:
		return x.mayPublish(x.path.ByName("topic"))
	case consumer:
		return x.mayConsume(x.path.ByName("topic"))
	case topicUser:
		return allow(caller.MaySee(x.path.ByName("topic")), `this topic is in neither the token's "publish" nor its "consume"`)
	case groupViewer:
		_, err := x.visibleGroup(x.path.ByName("group"))
		return err
	case groupUser:
		return x.mayUseGroup(x.path.ByName("group"))
	case ownCustomer:
		return forbidden("this route needs that customer's token, or an administrator's")
	case monitor:
		return allow(caller.Monitor, `this route needs a token with "monitor", or an administrator's`)
	default:
		return forbidden("this route needs an administrator's token")
	}
}

func allow(allowed bool, otherwise string) error {
	if allowed {
		return nil
	}
	return forbidden("%s", otherwise)
}

func (x *exchange) mayPublish(topic string) error {
	if x.caller.MayPublish(topic) {
		return nil
	}
	return forbidden(`topic %.249q is not in this token's "publish"%s; GET /v1/identity shows its scopes`, topic, x.caller.ExplainPublish(topic))
}

func (x *exchange) mayConsume(topics ...string) error {
	for _, topic := range topics {
		if !x.caller.MayConsume(topic) {
			return forbidden(`topic %.249q is not in this token's "consume"; GET /v1/identity shows its scopes`, topic)
		}
	}
	return nil
}

// visibleGroup returns the settings of a group that is in scope. It admits one
// that does not exist, with zero settings, so that it can be created.
func (x *exchange) visibleGroup(group string) (groups.Settings, error) {
	if !x.caller.MayUse(group) {
		return groups.Settings{}, forbidden(`group %.249q is not in this token's "groups"; GET /v1/identity shows its scopes`, group)
	}
	settings, err := x.server.opts.Groups.Settings(x.ctx, group)
	if broker.CodeOf(err) == groups.CodeGroupNotFound {
		err = nil
	}
	return settings, cmp.Or(err, x.mayReadAs(group, settings.Topics...))
}

// mayUseGroup keeps for administrators the groups that Weir itself consumes.
// Whoever polls, seeks or deletes one takes events from a job or a push.
func (x *exchange) mayUseGroup(group string) error {
	if x.caller.Admin {
		return nil
	}
	settings, err := x.visibleGroup(group)
	switch {
	case err != nil:
		return err
	case x.server.IsJobGroup(group):
		return forbidden("group %q belongs to an enricher, an alert rule or a connector, so only an administrator may use or change it; read with a group of your own", group)
	case settings.Push.URL != "":
		return errPushIsForAdmins
	}
	return nil
}

// IsJobGroup reports whether one of Weir's own jobs consumes a group.
func (s *Server) IsJobGroup(group string) bool {
	return s.opts.Alerts.OwnsGroup(group) || s.opts.Enrichers.OwnsGroup(group) || s.opts.Connectors.OwnsGroup(group)
}

// mayReadAs is mayConsume for topics that the caller did not name, and is not told.
func (x *exchange) mayReadAs(group string, topics ...string) error {
	if slices.ContainsFunc(topics, func(topic string) bool { return !x.caller.MayConsume(topic) }) {
		return forbidden(`group %q reads a topic that is not in this token's "consume"; use another group or another token`, group)
	}
	return nil
}

// mayReceive checks a delivery, since the token may have lapsed, or the group's
// topics changed, while the poll waited.
func (x *exchange) mayReceive(group string, d groups.Delivery) error {
	if err := x.caller.Check(); err != nil || x.caller.MayConsumeAll() {
		return err
	}
	for i := range d.Events {
		if err := x.mayReadAs(group, d.Events[i].Topic); err != nil {
			return err
		}
	}
	return x.mayReadAs(group, convert(d.Gaps, func(g groups.Gap) string { return g.Topic })...)
}

var errPushIsForAdmins = forbidden("only an administrator may make a group push, or use or change one that does: a push sends events away for longer than any token lasts")

// mayChangeGroup judges a change of settings by where it makes events flow. The
// default dead-letter topic comes with the group; any other is published to.
func (x *exchange) mayChangeGroup(group string, before, after groups.Settings) error {
	switch {
	case x.caller.Admin:
		return nil
	case before.Push.URL != "":
		return errPushIsForAdmins
	}
	if err := cmp.Or(x.mayReadAs(group, before.Topics...), x.mayConsume(after.Topics...)); err != nil {
		return err
	}
	gainsTopic := slices.ContainsFunc(after.Topics, func(topic string) bool { return !slices.Contains(before.Topics, topic) })
	if after.DeadLetter == before.DeadLetter && !gainsTopic || after.DeadLetter == "" || after.DeadLetter == broker.DeadLetterTopic(group) {
		return nil
	}
	return x.mayPublish(after.DeadLetter)
}

// mayRedrive checks that the caller may read the group's dead letters.
func (x *exchange) mayRedrive(group string) error {
	if x.caller.MayConsumeAll() {
		return nil
	}
	settings, err := x.visibleGroup(group)
	if err != nil || settings.DeadLetter == "" {
		return err
	}
	return x.mayConsume(settings.DeadLetter)
}
