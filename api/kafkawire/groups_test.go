package kafkawire

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// seat is a member's place in a generation.
type seat struct {
	memberID   string
	generation int32
}

var outsider = seat{generation: -1}

func joinRequest(group string, topics ...string) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: 3, Group: group, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000, ProtocolType: consumerProtocol,
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)}},
	}
}

// stableMember makes a group of one, which has partition 0 of orders.
func (f *fixture) stableMember(group string) seat {
	f.t.Helper()
	w := f.dial()
	defer w.Close()
	joined := ask[*kmsg.JoinGroupResponse](w, joinRequest(group, "orders"))
	wantCode(f.t, "JoinGroup", joined.ErrorCode, nil)
	wantCode(f.t, "SyncGroup", ask[*kmsg.SyncGroupResponse](w, &kmsg.SyncGroupRequest{
		Version: 5, Group: group, MemberID: joined.MemberID, Generation: joined.Generation,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: encodeAssignment([]groups.TopicPartition{{Topic: "orders"}})}},
	}).ErrorCode, nil)
	return seat{joined.MemberID, joined.Generation}
}

func (w *wire) commit(group string, by seat, topic string, partition int32, offset int64, metadata ...string) int16 {
	return ask[*kmsg.OffsetCommitResponse](w, &kmsg.OffsetCommitRequest{
		Version: 8, Group: group, MemberID: by.memberID, Generation: by.generation,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: partition, Offset: offset, Metadata: new(strings.Join(metadata, ""))},
		}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func (w *wire) offsets(group string, topics ...kmsg.OffsetFetchRequestTopic) (found []string) {
	for _, t := range ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{Version: 7, Group: group, Topics: topics, RequireStable: true}).Topics {
		for _, p := range t.Partitions {
			found = append(found, fmt.Sprintf("%s/%d=%d%s%s", t.Topic, p.Partition, p.Offset, *p.Metadata, nameOf(p.ErrorCode)))
		}
	}
	return found
}

func nameOf(code int16) string {
	if code == 0 {
		return ""
	}
	return kerr.TypedErrorForCode(code).Message
}

func (w *wire) leave(group string, by seat) {
	wantCode(w.f.t, "LeaveGroup", ask[*kmsg.LeaveGroupResponse](w, &kmsg.LeaveGroupRequest{Group: group, MemberID: by.memberID}).ErrorCode, nil)
}

func (w *wire) deleteGroup(group string) int16 {
	return ask[*kmsg.DeleteGroupsResponse](w, &kmsg.DeleteGroupsRequest{Groups: []string{group}}).Groups[0].ErrorCode
}

func (w *wire) describeGroup(group string) kmsg.DescribeGroupsResponseGroup {
	return ask[*kmsg.DescribeGroupsResponse](w, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{group}}).Groups[0]
}

func (w *wire) groupStates() (states []string) {
	for _, g := range ask[*kmsg.ListGroupsResponse](w, &kmsg.ListGroupsRequest{Version: 4}).Groups {
		states = append(states, g.Group+": "+g.GroupState)
	}
	return states
}

// poll is a consumer over HTTP that is forgotten at once, unless it is named.
func (f *fixture) poll(group string, p groups.Poll) (offsets []int64, d groups.Delivery, err error) {
	if p.Consumer == "" {
		p.Lease, p.AutoCommit = time.Nanosecond, true
	}
	d, err = f.groups.Poll(f.t.Context(), group, p)
	for _, e := range d.Events {
		offsets = append(offsets, e.Offset)
	}
	return offsets, d, err
}

func (f *fixture) wantPolled(p groups.Poll, want ...int64) groups.Delivery {
	f.t.Helper()
	got, d, err := f.poll("billing", p)
	f.must(err)
	same(f.t, "the offsets polled", got, want)
	return d
}

// withOrders has six events in the first of two partitions.
func withOrders(t *testing.T) (*fixture, *wire) {
	f := start(t)
	f.createTopic("orders", 2)
	w := f.dial()
	w.produced(produceTo("orders", plainBatch("a", "b", "c", "d", "e", "f")))
	return f, w
}

func TestAGroupChangesDoorAndKeepsItsOffsets(t *testing.T) {
	t.Parallel()
	f, w := withOrders(t)
	ctx := t.Context()
	f.wantPolled(groups.Poll{Topics: []string{"orders"}, Max: 2}, 0, 1)
	same(t, "the offsets before any join", w.offsets("billing"), []string{"orders/0=2", "orders/1=0"})

	member := f.stableMember("billing")
	same(t, "the offsets, of an unread partition too", w.offsets("billing"), []string{"orders/0=2", "orders/1=0"})
	wantCode(t, "the commit", w.commit("billing", member, "orders", 0, 4, " with metadata"), nil)
	d, err := f.groups.Describe(ctx, "billing")
	if f.must(err); !d.Kafka || d.Lag != 2 || len(d.Members) != 1 || len(d.Members[0].Partitions) != 1 {
		t.Fatalf("described as %+v", d)
	}
	stats, err := f.groups.Stats(ctx)
	f.must(err)
	same(t, "the lag in metrics", stats[0].Lag, 2)

	_, _, pollErr := f.poll("billing", groups.Poll{})
	_, _, putErr := f.groups.Put(ctx, "billing", func(*groups.Settings) {})
	_, seekErr := f.groups.Seek(ctx, "billing", groups.Seek{})
	_, redriveErr := f.groups.Redrive(ctx, "billing", 0)
	for _, err := range []error{pollErr, putErr, seekErr, redriveErr, f.groups.Delete(ctx, "billing")} {
		same(t, "a refusal over HTTP", broker.CodeOf(err), groups.CodeKafkaGroup)
	}

	wantCode(t, "the commit", w.commit("billing", member, "orders", 0, 5, " with metadata"), nil)
	w.leave("billing", member)
	same(t, "the offsets", w.offsets("billing"), []string{"orders/0=5 with metadata", "orders/1=0"})
	f.wantPolled(groups.Poll{}, 5)
	same(t, "the offsets after a poll", w.offsets("billing"), []string{"orders/0=6", "orders/1=0"})
	wantCode(t, "a reset", w.commit("billing", outsider, "orders", 0, 3), nil)
	f.wantPolled(groups.Poll{}, 3, 4, 5)
}

func TestKafkaClientsCanOnlyLookAtAGroupThatIsPolledOrPushes(t *testing.T) {
	t.Parallel()
	f, w := withOrders(t)
	f.wantPolled(groups.Poll{Topics: []string{"orders"}, Consumer: "worker", Max: 1, Lease: time.Hour}, 0)
	_, _, err := f.groups.Put(t.Context(), "hooks", func(s *groups.Settings) { s.Topics, s.Push.URL = []string{"orders"}, "https://example.com" })
	f.must(err)
	for _, group := range []string{"billing", "hooks"} {
		wantCode(t, "JoinGroup", ask[*kmsg.JoinGroupResponse](w, joinRequest(group, "orders")).ErrorCode, kerr.InconsistentGroupProtocol)
		wantCode(t, "OffsetCommit", w.commit(group, outsider, "orders", 0, 5), kerr.UnknownMemberID)
		wantCode(t, "DeleteGroups", w.deleteGroup(group), kerr.NonEmptyGroup)
	}
	same(t, "the groups", w.groupStates(), []string{"billing: Stable", "hooks: Empty"})
	worker := w.describeGroup("billing").Members[0]
	same(t, "the member", fmt.Sprint(worker.MemberID, assignedPartitions(consumerProtocol, worker.MemberAssignment)), "worker[{orders 0} {orders 1}]")
}

func TestARewindByKafkaClientsForgetsWhatWasAcknowledgedOutOfOrder(t *testing.T) {
	t.Parallel()
	f, _ := withOrders(t)
	_, _, err := f.groups.Put(t.Context(), "billing", func(s *groups.Settings) { s.Topics, s.Order = []string{"orders"}, groups.OrderNone })
	f.must(err)
	d := f.wantPolled(groups.Poll{Consumer: "worker"}, 0, 1, 2, 3, 4, 5)
	f.must(f.groups.Ack(t.Context(), "billing", groups.Ack{Receipt: d.Receipt, Only: []groups.Position{{Topic: "orders", Offset: 0}, {Topic: "orders", Offset: 4}}}))
	f.restart() // so that the worker is not expected back
	w := f.dial()

	wantCode(t, "another partition", w.commit("billing", outsider, "orders", 1, 0), nil)
	described, err := f.groups.Describe(t.Context(), "billing")
	f.must(err)
	same(t, "the lag while offset 4 is still finished", described.Lag, 4)
	wantCode(t, "the rewind", w.commit("billing", outsider, "orders", 0, 0), nil)
	f.wantPolled(groups.Poll{}, 0, 1, 2, 3, 4, 5)
}

func TestLookingAtAKafkaGroupNeverMovesItsOffsets(t *testing.T) {
	t.Parallel()
	f, w := withOrders(t)
	topic, err := f.engine.Topic(t.Context(), "orders")
	f.must(err)
	_, err = f.engine.TruncateTo(t.Context(), broker.Partition{Topic: topic.ID}, 3)
	f.must(err)
	wantCode(t, "the other partition", w.commit("billing", outsider, "orders", 1, 0), nil)
	w.leave("passing", f.stableMember("passing"))
	same(t, "the groups, less one that committed nothing", w.groupStates(), []string{"billing: Empty"})
	for range 2 {
		_, err = f.groups.Describe(t.Context(), "billing")
		f.must(err)
	}
	f.restart()
	same(t, "the offsets", f.dial().offsets("billing"), []string{"orders/1=0"})
	stats, err := f.groups.Stats(t.Context())
	f.must(err)
	same(t, "lag and missed events", [2]int64{stats[0].Lag, stats[0].Missed}, [2]int64{3, 0})
}

func TestMembersOutlastARestartButNotTheirSessions(t *testing.T) {
	t.Parallel()
	f, w := withOrders(t)
	member := f.stableMember("billing")
	wantCode(t, "a first offset", w.commit("audit", outsider, "orders", 0, 0), nil)
	brief := joinRequest("audit", "orders")
	brief.SessionTimeoutMillis = 100
	wantCode(t, "JoinGroup", ask[*kmsg.JoinGroupResponse](w, brief).ErrorCode, nil)
	eventually(t, "the silent member is gone", func() bool { _, _, err := f.poll("audit", groups.Poll{}); return err == nil })

	f.restart()
	w = f.dial()
	same(t, "the groups", w.groupStates(), []string{"audit: Empty", "billing: Stable"})
	wantCode(t, "the member's commit", w.commit("billing", member, "orders", 0, 1), nil)
	wantCode(t, "a commit of the generation before", w.commit("billing", seat{member.memberID, 0}, "orders", 0, 2), kerr.IllegalGeneration)
	w.leave("billing", member)
	f.restart()
	same(t, "the groups", f.dial().groupStates(), []string{"audit: Empty", "billing: Empty"})
}

func TestPendingOffsetsKeepAGroupFromHTTPThroughARestart(t *testing.T) {
	t.Parallel()
	f, w := withOrders(t)
	p := w.initTransactional(time.Minute)
	wantCode(t, "AddOffsetsToTxn", p.addGroup("billing"), nil)
	wantCode(t, "TxnOffsetCommit", p.stage("billing", "orders", 4), nil)
	f.restart()
	p.wire = f.dial()
	_, _, err := f.poll("billing", groups.Poll{})
	same(t, "a poll", broker.CodeOf(err), groups.CodeKafkaGroup)
	same(t, "the offsets", p.offsets("billing"), []string{"orders/0=-1UNSTABLE_OFFSET_COMMIT"})
	wantCode(t, "DeleteGroups", p.deleteGroup("billing"), kerr.NonEmptyGroup)
	wantCode(t, "EndTxn", p.end(true), nil)
	var offsets []int64
	eventually(t, "the group is free", func() bool { offsets, _, err = f.poll("billing", groups.Poll{}); return err == nil })
	same(t, "the offsets polled", offsets, []int64{4, 5})
}

func TestOffsetsAreFetchedRefusedAndDeleted(t *testing.T) {
	t.Parallel()
	f, w := withOrders(t)
	f.createTopic("refunds", 1)
	member := f.stableMember("billing")
	wantCode(t, "orders", w.commit("billing", member, "orders", 0, 1), nil)
	wantCode(t, "refunds", w.commit("billing", member, "refunds", 0, 0), nil)
	wantCode(t, "no such partition", w.commit("billing", member, "orders", 2, 1), kerr.UnknownTopicOrPartition)
	wantCode(t, "long metadata", w.commit("billing", member, "orders", 0, 2, strings.Repeat("x", 5000)), kerr.OffsetMetadataTooLarge)
	wantCode(t, "an outsider", w.commit("billing", outsider, "orders", 0, 2), kerr.UnknownMemberID)
	wantCode(t, "a name with a slash", w.commit("a/b", outsider, "orders", 0, 2), kerr.InvalidGroupID)

	same(t, "a null list", w.offsets("billing"), []string{"orders/0=1", "refunds/0=0"})
	same(t, "an empty list", w.offsets("billing", []kmsg.OffsetFetchRequestTopic{}...), nil)
	same(t, "what has no offset", w.offsets("billing", kmsg.OffsetFetchRequestTopic{Topic: "absent", Partitions: []int32{0}}), []string{"absent/0=-1"})

	first := make([]kmsg.OffsetDeleteRequestTopicPartition, 1)
	deleted := ask[*kmsg.OffsetDeleteResponse](w, &kmsg.OffsetDeleteRequest{
		Group: "billing", Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "orders", Partitions: first}, {Topic: "refunds", Partitions: first}},
	})
	wantCode(t, "a subscribed topic", deleted.Topics[0].Partitions[0].ErrorCode, kerr.GroupSubscribedToTopic)
	same(t, "the offsets left", w.offsets("billing"), []string{"orders/0=1"})
	settings, err := f.groups.Settings(t.Context(), "billing")
	f.must(err)
	same(t, "the group's topics", settings.Topics, []string{"orders"})

	wantCode(t, "with a member", w.deleteGroup("billing"), kerr.NonEmptyGroup)
	wantCode(t, "with metadata", w.commit("billing", member, "orders", 0, 2, "x"), nil)
	w.leave("billing", member)
	wantCode(t, "with none", w.deleteGroup("billing"), nil)
	wantCode(t, "again", w.deleteGroup("billing"), kerr.GroupIDNotFound)
	same(t, "its state", w.describeGroup("billing").State, "Dead")
	left, err := f.engine.State(t.Context(), "group")
	f.must(err)
	same(t, "what is left of it", len(left)+len(w.offsets("billing"))+len(f.server.coordinator.inUse()), 0)
}

func TestMembersAreBoundedInMemory(t *testing.T) {
	t.Parallel()
	f := start(t, func(o *Options) { o.MaxControlBytes = 2 << 10 })
	member, w := f.stableMember("first"), f.dial()
	wantCode(t, "over the bound", ask[*kmsg.JoinGroupResponse](w, joinRequest("second", "orders")).ErrorCode, kerr.CoordinatorNotAvailable)
	w.leave("first", member)
	f.stableMember("second")
}

// Each door takes the next event whenever it is let in. Were both let in at once, or either
// to act on progress that it had cached, an offset would be taken twice or not at all.
func TestTwoDoorsThatContendForAGroupTakeEachOffsetOnce(t *testing.T) {
	t.Parallel()
	const events = 60
	f := start(t)
	f.createTopic("orders", 1)
	w := f.dial()
	w.produced(produceTo("orders", plainBatch(make([]string, events)...)))
	wantCode(t, "the first offset", w.commit("billing", outsider, "orders", 0, 0), nil)

	var taken [events]atomic.Int32
	var polled, total atomic.Int32
	var polling sync.WaitGroup
	defer polling.Wait()
	defer total.Store(events)
	polling.Go(func() {
		for ; total.Load() < events; time.Sleep(time.Millisecond) {
			offsets, _, err := f.poll("billing", groups.Poll{Max: 1})
			if err != nil && broker.CodeOf(err) != groups.CodeKafkaGroup {
				t.Error(err)
			}
			for _, offset := range offsets {
				taken[offset].Add(1)
				polled.Add(1)
				total.Add(1)
			}
		}
	})
	for ; total.Load() < events; time.Sleep(rand.N(3 * time.Millisecond)) {
		joined := ask[*kmsg.JoinGroupResponse](w, joinRequest("billing", "orders"))
		if joined.ErrorCode == kerr.InconsistentGroupProtocol.Code {
			continue
		}
		member := seat{joined.MemberID, joined.Generation}
		ask[*kmsg.SyncGroupResponse](w, &kmsg.SyncGroupRequest{Group: "billing", MemberID: member.memberID, Generation: member.generation})
		if offset := ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{Version: 7, Group: "billing"}).Topics[0].Partitions[0].Offset; offset < events {
			wantCode(t, "the commit", w.commit("billing", member, "orders", 0, offset+1), nil)
			taken[offset].Add(1)
			total.Add(1)
		}
		w.leave("billing", member)
	}
	polling.Wait()
	t.Logf("polls took %d of %d", polled.Load(), events)
	for offset := range taken {
		same(t, fmt.Sprint("takers of offset ", offset), taken[offset].Load(), 1)
	}
}
