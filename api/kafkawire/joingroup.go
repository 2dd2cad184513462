package kafkawire

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/api/kafkawire/internal/classic"
	"github.com/eventweir/weir/broker"
)

const (
	minSessionTimeout, maxSessionTimeout = 100 * time.Millisecond, 30 * time.Minute
	maxRebalanceTimeout                  = 24 * time.Hour
	maxProtocols                         = 16
)

func (r *request) joinGroup(m *kmsg.JoinGroupRequest) reply {
	response := kmsg.NewPtrJoinGroupResponse()
	response.MemberID = m.MemberID
	a := r.join(m)
	if response.ErrorCode = r.coordinatorCode(a.Err); a.MemberID != "" {
		response.MemberID = a.MemberID
	}
	if a.Err != nil {
		r.explain(a.Err)
		return respond(response)
	}
	response.Generation, response.ProtocolType, response.Protocol, response.LeaderID = a.Generation, &a.ProtocolType, &a.Protocol, a.Leader
	for _, member := range a.Members {
		response.Members = append(response.Members, kmsg.JoinGroupResponseMember{
			MemberID: member.MemberID, InstanceID: orNull(member.InstanceID), ProtocolMetadata: member.Metadata(a.Protocol),
		})
	}
	return respond(response)
}

func (r *request) join(m *kmsg.JoinGroupRequest) classic.Answer {
	j, err := r.joinOf(m)
	if err := cmp.Or(r.mayDriveGroup(m.Group), err); err != nil {
		return classic.Answer{Err: err}
	}
	g := r.server.coordinator.acquire(m.Group)
	defer g.release()
	if j.MemberID == "" {
		err = g.hasRoom(j.Bytes())
	} else {
		err = g.hasRoom(0)
	}
	if err != nil {
		return classic.Answer{Err: err}
	}
	loan, err := g.borrow(r.ctx)
	if err == nil {
		err = loan.AddTopics(r.ctx, slices.DeleteFunc(slices.Clone(j.Topics), func(topic string) bool { return !r.caller.MayConsume(topic) }))
	}
	if err != nil {
		return classic.Answer{Err: err}
	}
	r.finish()
	return g.await(r.waits, func(m *classic.Group, t classic.Ticket, now time.Time) { m.Join(t, j, now) })
}

// hasRoom checks the memory of all members against its bound. It is passed by one request at most.
func (c *coordinator) hasRoom(bytes int) error {
	if c.bytes.Load()+int64(bytes) > c.server.opts.MaxControlBytes {
		return broker.Busyf("the members of Kafka groups hold all the memory set aside for them; raise --max-memory")
	}
	return nil
}

// joinOf checks a request, and copies it out of its frame.
func (r *request) joinOf(m *kmsg.JoinGroupRequest) (classic.Join, error) {
	j := classic.Join{ProtocolType: m.ProtocolType, PromiseID: m.Version >= 4}
	j.Identity, j.ClientID = identityOf(m.MemberID, m.InstanceID), printable(r.clientID)
	j.Host, _, _ = net.SplitHostPort(r.conn.socket.RemoteAddr().String())
	j.NewID = cmp.Or(j.InstanceID, j.ClientID) + "-" + uuid.NewString()
	j.SessionTimeout = time.Duration(m.SessionTimeoutMillis) * time.Millisecond
	if j.RebalanceTimeout = min(time.Duration(m.RebalanceTimeoutMillis)*time.Millisecond, maxRebalanceTimeout); j.RebalanceTimeout < minSessionTimeout {
		j.RebalanceTimeout = j.SessionTimeout
	}
	switch {
	case j.SessionTimeout < minSessionTimeout || j.SessionTimeout > maxSessionTimeout:
		return j, refusef(kerr.InvalidSessionTimeout, "the session timeout is %s; it must be from %s to %s", j.SessionTimeout, minSessionTimeout, maxSessionTimeout)
	case len(m.Protocols) == 0 || len(m.Protocols) > maxProtocols:
		return j, refusef(kerr.InconsistentGroupProtocol, "a member must offer from 1 to %d protocols", maxProtocols)
	}
	err := cmp.Or(broker.CheckLabel("group.instance.id", j.InstanceID), broker.CheckLabel("protocol type", j.ProtocolType))
	for _, p := range m.Protocols {
		err = cmp.Or(err, broker.CheckLabel("protocol", p.Name))
		j.Protocols = append(j.Protocols, classic.Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
	}
	if err != nil {
		return j, refusef(kerr.InvalidRequest, "%s", err)
	}
	j.Topics = subscribedTopics(m.ProtocolType, m.Protocols[0].Metadata)
	return j, nil
}

// printable makes a client's id fit to store and show.
func printable(clientID string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '_'
		}
		return r
	}, fmt.Sprintf("%.200s", clientID))
}

func identityOf(memberID string, instanceID *string) classic.Identity {
	return classic.Identity{MemberID: memberID, InstanceID: orEmpty(instanceID)}
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
