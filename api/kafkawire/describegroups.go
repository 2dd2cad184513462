package kafkawire

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/api/kafkawire/internal/classic"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// httpProtocol is shown as the assignor of a group that is consumed over HTTP.
const httpProtocol = "weir-http"

func (r *request) listGroups(m *kmsg.ListGroupsRequest) reply {
	opts := &r.server.opts
	names, err := opts.Groups.Names(r.ctx)
	response := &kmsg.ListGroupsResponse{ErrorCode: r.coordinatorCode(err)}
	inUse := r.server.coordinator.inUse()
	wanted := map[string]bool{}
	for _, state := range m.StatesFilter {
		wanted[strings.ToLower(state)] = true
	}
	for _, name := range distinct(slices.AppendSeq(names, maps.Keys(inUse))) {
		s, known := inUse[name]
		if !known {
			if s.State, s.ProtocolType = classic.Empty, consumerProtocol; opts.Groups.Polled(name) {
				s.State = classic.Stable
			}
		}
		if r.caller.MayUse(name) && (len(wanted) == 0 || wanted[strings.ToLower(string(s.State))]) {
			response.Groups = append(response.Groups, kmsg.ListGroupsResponseGroup{Group: name, ProtocolType: s.ProtocolType, GroupState: string(s.State)})
		}
	}
	return respond(response)
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *request) describeGroups(m *kmsg.DescribeGroupsRequest) reply {
	response := kmsg.NewPtrDescribeGroupsResponse()
	described := map[string]bool{}
	for _, name := range m.Groups {
		if described[name] {
			continue
		}
		described[name] = true
		s, err := r.lookAtGroup(name)
		answer := kmsg.NewDescribeGroupsResponseGroup()
		answer.Group, answer.ErrorCode = name, r.coordinatorCode(err)
		answer.State, answer.ProtocolType, answer.Protocol = string(s.State), s.ProtocolType, s.Protocol
		for _, member := range s.Members {
			answer.Members = append(answer.Members, kmsg.DescribeGroupsResponseGroupMember{
				MemberID: member.MemberID, InstanceID: orNull(member.InstanceID), ClientID: member.ClientID, ClientHost: "/" + member.Host,
				ProtocolMetadata: member.Metadata(s.Protocol), MemberAssignment: member.Assignment,
			})
		}
		response.Groups = append(response.Groups, answer)
	}
	return respond(response)
}

// lookAtGroup describes a group of either kind in Kafka's terms.
func (r *request) lookAtGroup(name string) (classic.Snapshot, error) {
	if err := r.maySeeGroup(name); err != nil {
		return classic.Snapshot{}, err
	}
	s := r.server.coordinator.snapshotOf(name)
	if len(s.Members) > 0 {
		return s, nil
	}
	d, err := r.server.opts.Groups.Describe(r.ctx, name)
	if broker.CodeOf(err) == groups.CodeGroupNotFound {
		return classic.Snapshot{State: "Dead"}, nil
	} else if err != nil {
		return classic.Snapshot{}, err
	}
	s = classic.Snapshot{State: classic.Empty, ProtocolType: consumerProtocol}
	if d.Kafka || len(d.Members)+len(d.Leases) == 0 && !r.server.opts.Groups.Polled(name) {
		return s, nil
	}
	if s.State, s.Protocol = classic.Stable, httpProtocol; len(d.Members) == 0 {
		d.Members = []groups.Member{{}} // who stands for the anonymous workers
	}
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: d.Settings.Topics}).AppendTo(nil)
	for _, m := range d.Members {
		s.Members = append(s.Members, classic.Member{
			Identity: classic.Identity{MemberID: cmp.Or(m.Name, "anonymous")}, ClientID: httpProtocol,
			Protocols: []classic.Protocol{{Name: httpProtocol, Metadata: subscription}}, Assignment: encodeAssignment(m.Partitions),
		})
	}
	return s, nil
}
