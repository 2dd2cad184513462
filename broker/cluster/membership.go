package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// The group is not of consumers, so it needs no topic, and every member is told
// the whole deal.
const protocolType, protocolName = "weir", "shards-1"

// membership is one generation of this gateway's place in the group.
type membership struct {
	memberID   string
	generation int32
	// dealt is the id of each shard's gateway.
	dealt []string
}

// keepMembership keeps this gateway in the group until ctx ends, and then leaves it.
func (s *shards) keepMembership(ctx context.Context) {
	timeout := s.e.opts.SessionTimeout
	var m membership
	joined, heard := false, time.Now()
	for ctx.Err() == nil {
		var err error
		if joined {
			err = s.heartbeat(ctx, m)
		} else if err = s.join(ctx, &m); err == nil {
			joined = true
			s.setMembership(&m, nil)
		}

		// Often, because this is how a gateway learns that another has left.
		pause := min(timeout/10, 250*time.Millisecond)
		switch {
		case err == nil:
			heard = time.Now()
		case isAny(err, kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.MemberIDRequired):
			joined, heard, pause = false, time.Now(), 0
		case errors.Is(err, kerr.UnknownMemberID):
			joined, m, pause = false, membership{}, 0
			s.setMembership(nil, nil)
		case ctx.Err() == nil && (!mayPass(err) || time.Since(heard) > 3*timeout):
			// It waits that long because a coordinator that moves deals nothing anew.
			joined, m.dealt = false, nil
			s.setMembership(nil, err)
		}
		watch.Sleep(ctx, pause)
	}
	s.leave(m)
}

func (s *shards) heartbeat(ctx context.Context, m membership) error {
	ctx, cancel := context.WithTimeout(ctx, s.e.opts.SessionTimeout/2)
	defer cancel()
	request := &kmsg.HeartbeatRequest{Group: s.e.names.group(), Generation: m.generation, MemberID: m.memberID}
	_, err := askCoordinator(ctx, s.e.clients.member, group(request.Group), request, func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode })
	return err
}

// join takes part in a rebalance. The gateway keeps its shards meanwhile.
func (s *shards) join(ctx context.Context, m *membership) error {
	timeout := s.e.opts.SessionTimeout
	ctx, cancel := context.WithTimeout(ctx, 2*timeout+s.e.tuning.readTimeout)
	defer cancel()
	mine := bid{Gateway: s.self, Generation: m.generation}
	for shard, id := range m.dealt {
		if id == s.self.ID {
			mine.Shards = append(mine.Shards, shard)
		}
	}
	request := &kmsg.JoinGroupRequest{
		Group: s.e.names.group(), MemberID: m.memberID, ProtocolType: protocolType,
		SessionTimeoutMillis: int32(timeout.Milliseconds()), RebalanceTimeoutMillis: int32(timeout.Milliseconds()),
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: protocolName, Metadata: entryOf("", mine).Value}},
	}
	joined, err := askCoordinator(ctx, s.e.clients.member, group(request.Group), request, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
	if err == nil || errors.Is(err, kerr.MemberIDRequired) {
		m.memberID = joined.MemberID
	}
	if errors.Is(err, kerr.InvalidSessionTimeout) {
		return fmt.Errorf("a session timeout of %s is outside the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms: %w", timeout, err)
	} else if err != nil {
		return err
	}
	dealt, err := s.sync(ctx, joined)
	if err == nil {
		m.generation, m.dealt = joined.Generation, dealt
	}
	return err
}

func (s *shards) sync(ctx context.Context, joined *kmsg.JoinGroupResponse) (dealt []string, err error) {
	request := &kmsg.SyncGroupRequest{
		Group: s.e.names.group(), Generation: joined.Generation, MemberID: joined.MemberID,
		ProtocolType: new(protocolType), Protocol: new(protocolName),
	}
	if joined.LeaderID == joined.MemberID {
		var bids []bid
		for _, member := range joined.Members {
			var b bid
			if json.Unmarshal(member.ProtocolMetadata, &b) == nil && b.Gateway.ID != "" {
				bids = append(bids, b)
			}
		}
		if len(bids) == 0 {
			return nil, kerr.RebalanceInProgress
		}
		assignment := entryOf("", deal(s.e.settings.Shards, bids)).Value
		for _, member := range joined.Members {
			request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.MemberID, MemberAssignment: assignment})
		}
	}
	synced, err := askCoordinator(ctx, s.e.clients.member, group(request.Group), request, func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(synced.MemberAssignment, &dealt) != nil || len(dealt) != s.e.settings.Shards {
		return nil, broker.Errorf(broker.CodeUnavailable, "group %s did not deal %d shards; restart all its gateways", request.Group, s.e.settings.Shards)
	}
	return dealt, nil
}

// leave is best effort: without it, the others wait for the session to time out.
func (s *shards) leave(m membership) {
	if m.memberID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(s.e.running, s.e.tuning.readTimeout/2)
	defer cancel()
	_ = retry(ctx, func() error {
		request := &kmsg.LeaveGroupRequest{Group: s.e.names.group(), MemberID: m.memberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.memberID}}}
		_, err := askCoordinator(ctx, s.e.clients.member, group(request.Group), request, func(r *kmsg.LeaveGroupResponse) int16 { return r.ErrorCode })
		return err
	})
}
