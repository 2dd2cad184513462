package kafkawire

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/api/kafkawire/internal/classic"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

func (r *request) deleteGroups(m *kmsg.DeleteGroupsRequest) reply {
	response := kmsg.NewPtrDeleteGroupsResponse()
	for _, name := range m.Groups {
		err := r.administerGroup(name, func(loan *groups.Loan, s classic.Snapshot) error {
			if len(s.Members) > 0 || len(r.server.opts.Raw.PendingOffsets(name)) > 0 {
				return kerr.NonEmptyGroup
			}
			return loan.Delete(r.ctx)
		})
		response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: r.coordinatorCode(err)})
	}
	return respond(response)
}

// administerGroup changes a group that exists, while no member can join or commit, and audits that.
func (r *request) administerGroup(name string, change func(*groups.Loan, classic.Snapshot) error) (err error) {
	defer func() { r.audit("groups", name, err) }()
	if err := r.mayDriveGroup(name); err != nil {
		return err
	}
	g := r.server.coordinator.acquire(name)
	defer g.release()
	g.changing.Lock()
	defer g.changing.Unlock()
	s := g.snapshot()
	if _, err := r.server.opts.Groups.Settings(r.ctx, name); err != nil && len(s.Members) == 0 {
		return err
	}
	loan, err := g.borrow(r.ctx)
	if code := broker.CodeOf(err); code == groups.CodeGroupInUse || code == groups.CodePushGroup {
		r.explain(err)
		return kerr.NonEmptyGroup
	} else if err != nil {
		return err
	}
	return change(loan, s)
}

func (r *request) offsetDelete(m *kmsg.OffsetDeleteRequest) reply {
	response := kmsg.NewPtrOffsetDeleteResponse()
	err := r.administerGroup(m.Group, func(loan *groups.Loan, s classic.Snapshot) error {
		if len(s.Members) > 0 && s.ProtocolType != consumerProtocol {
			return kerr.NonEmptyGroup
		}
		subscribed := map[string]bool{}
		for _, member := range s.Members {
			for _, topic := range member.Topics {
				subscribed[topic] = true
			}
		}
		var commit broker.Commit
		touched := map[broker.TopicID]string{}
		for _, t := range m.Topics {
			answer := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
			for _, wanted := range t.Partitions {
				p, err := r.partitionToConsume(t.Topic, wanted.Partition)
				if err == nil && subscribed[t.Topic] {
					err = kerr.GroupSubscribedToTopic
				}
				if err == nil {
					setOffset(&commit, loan, m.Group, p, -1, "")
					touched[p.Topic] = t.Topic
				}
				answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: wanted.Partition, ErrorCode: r.code(err)})
			}
			response.Topics = append(response.Topics, answer)
		}
		if len(touched) == 0 {
			return nil
		}
		if err := r.commit(commit); err != nil {
			return err
		}
		return r.dropUnreadTopics(loan, m.Group, touched)
	})
	if response.ErrorCode = r.coordinatorCode(err); err != nil {
		response.Topics = nil
	}
	return respond(response)
}

// dropUnreadTopics takes out of a group's lag those of the topics in which it has no offset left.
func (r *request) dropUnreadTopics(loan *groups.Loan, group string, topics map[broker.TopicID]string) error {
	offsets, err := r.server.opts.Engine.Offsets(r.ctx, group)
	if err != nil {
		return err
	}
	for p := range offsets {
		delete(topics, p.Topic)
	}
	return loan.RemoveTopics(r.ctx, slices.Collect(maps.Values(topics)))
}
