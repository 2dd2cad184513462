package kafkawire

import (
	"bytes"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/api/kafkawire/internal/classic"
)

func (r *request) syncGroup(m *kmsg.SyncGroupRequest) reply {
	a := r.sync(m)
	r.explain(a.Err)
	return respond(&kmsg.SyncGroupResponse{
		ErrorCode: r.coordinatorCode(a.Err), ProtocolType: orNull(a.ProtocolType), Protocol: orNull(a.Protocol), MemberAssignment: a.Assignment,
	})
}

func (r *request) sync(m *kmsg.SyncGroupRequest) classic.Answer {
	if err := r.mayDriveGroup(m.Group); err != nil {
		return classic.Answer{Err: err}
	}
	s := classic.Sync{
		Identity: identityOf(m.MemberID, m.InstanceID), Generation: m.Generation,
		ProtocolType: orEmpty(m.ProtocolType), Protocol: orEmpty(m.Protocol), Assignments: map[string][]byte{},
	}
	size := 0
	for _, a := range m.GroupAssignment {
		s.Assignments[a.MemberID] = bytes.Clone(a.MemberAssignment)
		size += len(a.MemberAssignment)
	}
	g := r.server.coordinator.acquire(m.Group)
	defer g.release()
	if err := g.hasRoom(size); err != nil {
		return classic.Answer{Err: err}
	}
	r.finish()
	return g.await(r.waits, func(m *classic.Group, t classic.Ticket, now time.Time) { m.Sync(t, s, now) })
}

func (r *request) heartbeat(m *kmsg.HeartbeatRequest) reply {
	err := r.mayUseGroup(m.Group)
	if err == nil {
		g := r.server.coordinator.acquire(m.Group)
		defer g.release()
		g.look(func(machine *classic.Group) {
			err = machine.Heartbeat(identityOf(m.MemberID, m.InstanceID), m.Generation, time.Now())
		})
	}
	return respond(&kmsg.HeartbeatResponse{ErrorCode: r.coordinatorCode(err)})
}

func (r *request) leaveGroup(m *kmsg.LeaveGroupRequest) reply {
	if m.Version < 3 {
		m.Members = []kmsg.LeaveGroupRequestMember{{MemberID: m.MemberID}}
	}
	err := r.mayDriveGroup(m.Group)
	if err == nil && len(m.Members) > r.server.opts.MaxMembers {
		err = kerr.InvalidRequest
	}
	response := &kmsg.LeaveGroupResponse{ErrorCode: r.coordinatorCode(err)}
	if err != nil {
		return respond(response)
	}
	g := r.server.coordinator.acquire(m.Group)
	defer g.release()
	g.change(func(machine *classic.Group, now time.Time) {
		for _, leaver := range m.Members {
			err := machine.Leave(identityOf(leaver.MemberID, leaver.InstanceID), now)
			response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{
				MemberID: leaver.MemberID, InstanceID: leaver.InstanceID, ErrorCode: r.code(err),
			})
		}
	})
	if m.Version < 3 {
		response.ErrorCode = response.Members[0].ErrorCode
	}
	return respond(response)
}
