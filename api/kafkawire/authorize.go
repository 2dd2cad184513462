package kafkawire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// Scopes are checked before anything is looked up, so a refusal does not say what exists.

// topicToPublish finds a topic to which the caller may publish.
func (r *request) topicToPublish(name string) (broker.Topic, error) {
	if !r.caller.MayPublish(name) {
		return broker.Topic{}, refusef(kerr.TopicAuthorizationFailed, `topic %.249q is not in this token's "publish"%s`, name, r.caller.ExplainPublish(name))
	}
	return r.topic(name)
}

// topicToConsume finds a topic whose events the caller may read.
func (r *request) topicToConsume(name string) (broker.Topic, error) {
	if !r.caller.MayConsume(name) {
		return broker.Topic{}, refusef(kerr.TopicAuthorizationFailed, `topic %.249q is not in this token's "consume"`, name)
	}
	return r.topic(name)
}

// topicToSee finds a topic that the caller may describe.
func (r *request) topicToSee(name string) (broker.Topic, error) {
	if !r.caller.MaySee(name) {
		return broker.Topic{}, refusef(kerr.TopicAuthorizationFailed, `topic %.249q is in neither this token's "publish" nor its "consume"`, name)
	}
	return r.topic(name)
}

// topic finds a topic that is not internal.
func (r *request) topic(name string) (broker.Topic, error) {
	if err := broker.CheckName("topic", name); err != nil {
		return broker.Topic{}, err
	}
	return r.server.opts.Engine.Topic(r.ctx, name)
}

// partitionOf checks that a topic has a partition.
func partitionOf(topic broker.Topic, index int32) (broker.Partition, error) {
	if index < 0 || index >= topic.Config.Partitions {
		return broker.Partition{}, broker.Errorf(broker.CodePartitionNotFound,
			"partition %d does not exist; topic %q has partitions 0 to %d", index, topic.Name, topic.Config.Partitions-1)
	}
	return broker.Partition{Topic: topic.ID, Index: index}, nil
}

// mayUseGroup checks that a group's name is valid and in scope.
func (r *request) mayUseGroup(group string) error {
	if !r.caller.MayUse(group) {
		return refusef(kerr.GroupAuthorizationFailed, `group %.249q is not in this token's "groups"`, group)
	}
	if err := broker.CheckName("group", group); err != nil {
		return refusef(kerr.InvalidGroupID, "%s", err)
	}
	return nil
}

// maySeeGroup is mayUseGroup, and checks that the caller may read all that the group does.
func (r *request) maySeeGroup(group string) error {
	if err := r.mayUseGroup(group); err != nil || r.caller.MayConsumeAll() {
		return err
	}
	settings, err := r.server.opts.Groups.Settings(r.ctx, group)
	if err != nil && broker.CodeOf(err) != groups.CodeGroupNotFound {
		return err
	}
	if slices.ContainsFunc(settings.Topics, func(topic string) bool { return !r.caller.MayConsume(topic) }) {
		return refusef(kerr.GroupAuthorizationFailed, `group %q reads a topic that is not in this token's "consume"`, group)
	}
	return nil
}

// mayDriveGroup checks that the caller may join a group or move its offsets.
func (r *request) mayDriveGroup(group string) error {
	if err := r.maySeeGroup(group); err != nil || !r.server.opts.IsJobGroup(group) {
		return err
	}
	return refusef(kerr.GroupAuthorizationFailed, "group %q belongs to one of Weir's jobs; read with a group of your own", group)
}

// mayAdministerTopics refuses all but an administrator.
func (r *request) mayAdministerTopics() error {
	if !r.caller.Admin {
		return refusef(kerr.TopicAuthorizationFailed, "%s needs an administrator's token", r.handler.name)
	}
	return nil
}
