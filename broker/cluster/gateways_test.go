package cluster

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

func TestGatewaysAgreeOnWhoOwnsWhat(t *testing.T) {
	f := onKafka(t)
	a, b := f.pair()
	name := a.ownNames()[0]
	_, err := b.Own(t.Context(), name)
	f.wantCode(err, broker.CodeNotOwner)
	f.eventually("b finds the name at a", func() bool {
		at, err := b.Locate(t.Context(), name)
		return err == nil && at.URL == a.opts.Advertise
	})

	id := a.begin(broker.TxnSpec{})
	if at, err := b.LocateTxn(t.Context(), id); err != nil || at.URL != a.opts.Advertise {
		t.Fatalf("the transaction is at %+v, %v", at, err)
	}
	f.wantCode(b.try(broker.Commit{Txn: id, End: true}), broker.CodeNotOwner)
	f.must(b.Abort(t.Context(), id))
	f.wantCode(a.try(broker.Commit{Txn: id, End: true}), broker.CodeTransactionAborted)
}

func TestReturnedCommitsShowOnEveryGateway(t *testing.T) {
	f := onKafka(t)
	a, b := f.pair()
	p := a.topic("t", func(c *broker.TopicConfig) { c.DedupWindow = time.Minute })
	if got, err := b.Topic(t.Context(), "t"); err != nil || got.Config.DedupWindow != time.Minute {
		t.Fatalf("the other gateway finds %+v, %v", got, err)
	}
	wake := make(chan struct{}, 1)
	defer b.Watch("t", wake)()
	for n := range int64(20) {
		value := fmt.Sprint(n)
		placed := a.commit(broker.Commit{Appends: appends(p, value), State: state("k", value), Offsets: []broker.GroupOffset{{Group: "g", Partition: p, Offset: n}}})
		if got, _ := b.read(broker.Fetch{Partition: p, Offset: placed[0].Offset}); len(got) != 1 {
			t.Fatalf("commit %d reads as %+v", n, got)
		}
		b.wantState("k", value)
		if offsets, err := b.Offsets(t.Context(), "g"); err != nil || len(offsets) != 1 || offsets[p] != n {
			t.Fatalf("after commit %d the offsets are %v, %v", n, offsets, err)
		}
		receive(f, "a wake", wake)
	}

	_, err := a.UpdateTopic(t.Context(), p.Topic, func(c *broker.TopicConfig) { c.Partitions, c.Retention = 2, time.Hour })
	f.must(err)
	if topics, err := b.Topics(t.Context()); err != nil || topics[0].Config.Partitions != 2 || topics[0].Config.Retention != time.Hour {
		t.Fatalf("the other gateway lists %+v, %v", topics, err)
	}
}

func TestCrashedGatewayIsTakenOver(t *testing.T) {
	f := onKafka(t)
	a, b := f.pair()
	p, name := a.topic("t"), a.ownNames()[0]
	owner := a.own(name)
	term, _, err := a.Term(t.Context(), owner, 0)
	f.must(err)
	a.commit(broker.Commit{Appends: appends(p, "before"), State: state("k", "before"), Owner: owner})
	long := a.begin(broker.TxnSpec{Timeout: broker.MaxTxnTimeout})
	a.commit(broker.Commit{Txn: long, Appends: appends(p, "long")})
	reached := a.net.pauseAt(kmsg.EndTxn, 0)
	doomed := appends(p, "doomed")
	doomed[0].Dedup = broker.DedupStrict
	a.start(broker.Commit{Appends: doomed, State: state("k", "doomed"), Owner: owner})
	receive(f, "the commit to be written", reached)

	// Its open transaction holds up neither the state nor the other gateway's commits.
	b.wantState("k", "before")
	b.commit(broker.Commit{Appends: appends(p, "during"), State: state("other", "v")})
	b.wantState("other", "v")
	undecided, _ := b.read(broker.Fetch{Partition: p, Isolation: broker.ReadUncommitted, OnlyIndexed: true})

	a.crash()
	b.expel(a)
	b.commit(broker.Commit{Appends: appends(p, "after"), Owner: b.own(name)})
	b.wantValues(p, "before", "during", "after")
	b.wantState("k", "before")
	f.eventually("every shard is taken over", func() bool { return b.Stats().OwnedShards == testShards })
	b.wantTxn(long, broker.TxnInterrupted)
	if ended, err := b.Ended(t.Context(), term); err != nil || !ended {
		t.Errorf("the dead gateway's tenure has ended: %v, %v", ended, err)
	}
	for _, r := range undecided {
		if fate, err := b.Fate(t.Context(), r.Txn, p, r.Offset); err != nil || r.Txn == 0 || fate != broker.TxnAborted {
			t.Errorf("the commit that was cut off has transaction %v, whose fate is %q, %v", r.Txn, fate, err)
		}
	}
	if got, _ := b.read(broker.Fetch{Partition: p, Isolation: broker.ReadUncommitted, OnlyIndexed: true}); len(got) != 0 {
		t.Errorf("a commit that failed is read as %+v", got)
	}
}

func TestSilentGatewayLosesItsShardsAtTheSessionTimeout(t *testing.T) {
	f := onKafka(t)
	a, b := f.gateway(func(o *Options) { o.SessionTimeout = f.kafka.SessionTimeout }), f.gateway()
	a.crash()
	f.eventually("every shard is taken over", func() bool { return b.Stats().OwnedShards == testShards })
}

func TestPausedOwnerCommitsNothing(t *testing.T) {
	for _, at := range []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
		t.Run(at.Name(), func(t *testing.T) {
			f := onKafka(t)
			a, b := f.pair()
			p, name := a.topic("t"), a.ownNames()[0]
			write := func(value string, offset int64, o broker.Owner) broker.Commit {
				return broker.Commit{Appends: appends(p, value), State: state("k", value), Offsets: []broker.GroupOffset{{Group: "g", Partition: p, Offset: offset}}, Owner: o}
			}
			old := a.own(name)
			reached := a.net.pauseAt(at, 0)
			stale := a.start(write("stale", 1, old))
			receive(f, "the pause", reached)

			b.expel(a)
			b.commit(write("new", 2, b.own(name)))
			a.net.resume()
			f.wantCode(receive(f, "the stale commit", stale), broker.CodeFenced, broker.CodeUnavailable)
			receive(f, "the loss of ownership", old.Lost())
			f.wantCode(a.try(write("later", 3, old)), broker.CodeFenced)

			f.eventually("it has a share again", func() bool { return a.Stats().OwnedShards == testShards/2 })
			b.wantValues(p, "new")
			a.wantState("k", "new")
			if offsets, err := a.Offsets(t.Context(), "g"); err != nil || offsets[p] != 2 {
				t.Fatalf("the offsets are %v, %v", offsets, err)
			}
		})
	}
}

// Tenures share the ids of their long transactions.
func TestPausedGatewayLeavesItsSuccessorsTransactionAlone(t *testing.T) {
	for _, wakesTo := range []string{"begin", "abort"} {
		t.Run(wakesTo, func(t *testing.T) {
			f := onKafka(t)
			one := func(o *Options) { o.Shards = 1 }
			a, b := f.gateway(one), f.gateway(one)
			p := a.topic("t")
			act := func() { _, _ = a.Begin(t.Context(), broker.TxnSpec{}) }
			if wakesTo == "abort" {
				old := a.begin(broker.TxnSpec{})
				act = func() { _ = a.Abort(t.Context(), old) }
			}
			a.net.pause()
			acted := make(chan struct{})
			go func() { act(); close(acted) }()

			b.expel(a)
			b.own("job")
			id := b.begin(broker.TxnSpec{})
			b.commit(broker.Commit{Txn: id, Appends: appends(p, "new")})
			a.net.resume()
			receive(f, "the stale call", acted)
			b.commit(broker.Commit{Txn: id, End: true})
			b.wantValues(p, "new")
		})
	}
}

// usurp has a gateway take a name's shard from one that is still at work.
func (n *node) usurp(name string) {
	m := n.membership()
	m.dealt = slices.Clone(m.dealt)
	m.dealt[n.shards.of(name)] = n.shards.self.ID
	n.shards.setMembership(&m, nil)
}

func TestTransactionBegunDuringATakeoverIsFencedToo(t *testing.T) {
	f := onKafka(t)
	a, b := f.pair()
	group := "g"
	for a.shards.of(broker.GroupName(group)) != a.shards.of(a.ownNames()[0]) {
		group += "g"
	}
	reached := b.net.pauseAt(kmsg.InitProducerID, 1) // it has fenced the shard, and not yet its writer
	b.usurp(broker.GroupName(group))
	receive(f, "the pause", reached)
	id := a.begin(broker.TxnSpec{Group: group})
	b.net.resume()
	b.own(broker.GroupName(group))
	b.wantTxn(id, broker.TxnInterrupted)
}

// The transaction and the owner are on different shards, and only the owner's is taken.
func TestNewOwnerFencesTheEndOfATransactionOnAnotherShard(t *testing.T) {
	f := onKafka(t)
	a, b := f.pair()
	p, id := a.topic("t"), a.begin(broker.TxnSpec{})
	names := a.ownNames()
	name := names[slices.IndexFunc(names, func(name string) bool { return a.shards.of(name) != a.txns.get(id).Shard })]
	old := a.own(name)
	a.commit(broker.Commit{Txn: id, Appends: appends(p, "stale"), Owner: old})
	reached := a.net.pauseAt(kmsg.EndTxn, 1) // the first binds it to the owner's shard
	ended := a.start(broker.Commit{Txn: id, End: true, State: state("k", "stale"), Owner: old})
	receive(f, "the pause", reached)

	b.usurp(name)
	b.own(name)

	a.net.resume()
	f.wantCode(receive(f, "the end", ended), broker.CodeTransactionAborted)
	b.wantValues(p)
	b.wantState("k", "")
}

func TestClosingHandsOverAtOnce(t *testing.T) {
	f := onKafka(t)
	never := func(o *Options) { o.SessionTimeout = 3 * expect.Patience }
	a, b := f.gateway(never), f.gateway(never)
	f.eventually("the shards are shared", func() bool { return a.Stats().OwnedShards == testShards/2 })
	p, name := a.topic("t"), a.ownNames()[0]
	old, id := a.own(name), a.begin(broker.TxnSpec{})
	a.commit(broker.Commit{Txn: id, Appends: appends(p, "open")})
	moved := make(chan struct{}, 1)
	defer b.WatchLocations(moved)()

	f.must(a.Close())
	closed := time.Now()
	receive(f, "the loss of ownership", old.Lost())
	receive(f, "word of the move", moved)
	b.commit(broker.Commit{Appends: appends(p, "next"), Owner: b.own(name)})
	t.Logf("handed over in %s", time.Since(closed))
	b.wantValues(p, "next")
	b.wantTxn(id, broker.TxnInterrupted)
	f.wantCode(a.try(broker.Commit{Appends: appends(p, "late")}), broker.CodeUnavailable)
}

func TestJoiningLeavesTheOtherOwnersAlone(t *testing.T) {
	f := onKafka(t)
	a := f.gateway()
	var owners []broker.Owner
	for _, name := range a.ownNames() {
		owners = append(owners, a.own(name))
	}
	b := f.gateway()
	f.eventually("the shards are shared", func() bool { return a.Stats().OwnedShards == 2 && b.Stats().OwnedShards == 2 })
	if kept := slices.DeleteFunc(owners, func(o broker.Owner) bool { return isClosed(o.Lost()) }); len(kept) != 2 || b.Stats().Takeovers != 2 {
		t.Fatalf("%d owners are left, after %d takeovers", len(kept), b.Stats().Takeovers)
	}
}

func TestGatewayWithoutAShardPointsToOneThatHas(t *testing.T) {
	f := onKafka(t)
	one := func(o *Options) { o.Shards = 1 }
	a, b := f.gateway(one), f.gateway(one)
	f.wantCode(b.try(broker.Commit{State: state("k", "v")}), broker.CodeNotOwner)
	if at, err := b.Locate(t.Context(), ""); err != nil || at.URL != a.opts.Advertise {
		t.Fatalf("commits belong at %+v, %v", at, err)
	}
}

func TestGatewaysThatStartTogetherShareOneStore(t *testing.T) {
	f := onKafka(t)
	epochs := make([]string, 3)
	var wg sync.WaitGroup
	for i := range epochs {
		wg.Go(func() {
			e, err := Open(t.Context(), Options{Brokers: f.kafka.Brokers, Advertise: fmt.Sprint("http://", i), Shards: testShards})
			if err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(func() { f.must(e.Close()) })
			epochs[i] = e.Epoch()
		})
	}
	if wg.Wait(); len(slices.Compact(epochs)) != 1 {
		t.Fatalf("the epochs are %q", epochs)
	}
}

func TestNewerTransactionFencesOneOnAnotherGateway(t *testing.T) {
	f := onKafka(t)
	a, b := f.pair()
	p, zombie := a.topic("t"), a.begin(broker.TxnSpec{Producer: "p"})
	placed := a.commit(broker.Commit{Txn: zombie, Appends: appends(p, "zombie")})
	if fate, err := b.Fate(t.Context(), zombie, p, placed[0].Offset); err != nil || fate != broker.TxnOpen {
		t.Fatalf("its fate is %q, %v", fate, err)
	}
	successor := b.begin(broker.TxnSpec{Producer: "p"})
	b.commit(broker.Commit{Txn: successor, End: true, Appends: appends(p, "successor")})
	f.wantCode(a.try(broker.Commit{Txn: zombie, End: true}), broker.CodeFenced)
	a.wantValues(p, "successor")
}

func TestCommitWithATermsOwnerIsMadeInThatTermOrNotAtAll(t *testing.T) {
	f := onKafka(t)
	a := f.gateway()
	p := a.topic("t")
	term, pin, err := a.Term(t.Context(), nil, 0)
	f.must(err)
	pin.Release() // others have it too
	a.commit(broker.Commit{Appends: appends(p, "in term"), Owner: pin})
	if ended, err := a.Ended(t.Context(), term); err != nil || ended {
		t.Fatalf("ended: %v, %v", ended, err)
	}
	pin.(*owner).tenure.end(nil)
	f.eventually("the term has ended", func() bool { ended, _ := a.Ended(t.Context(), term); return ended })
	f.wantCode(a.try(broker.Commit{Appends: appends(p, "late"), Owner: pin}), broker.CodeFenced)
	a.wantValues(p, "in term")
}

func TestDealIsEvenAndMovesLittle(t *testing.T) {
	const shards = 32
	var dealt []string
	for generation, ids := range [][]string{{"a"}, {"a", "b"}, {"a", "b", "c"}, {"c", "a"}, {"a", "c", "d", "e", "f"}} {
		var bids []bid
		for _, id := range ids {
			b := bid{Gateway: gateway{ID: id}, Generation: int32(generation)}
			for shard := range dealt {
				if dealt[shard] == id {
					b.Shards = append(b.Shards, shard)
				}
			}
			bids = append(bids, b)
		}
		dealt = deal(shards, bids)
		for _, b := range bids {
			kept := len(slices.DeleteFunc(slices.Clone(b.Shards), func(shard int) bool { return dealt[shard] != b.Gateway.ID }))
			has := len(slices.DeleteFunc(slices.Clone(dealt), func(id string) bool { return id != b.Gateway.ID }))
			if even := shards / len(ids); has < even || has > even+1 || kept != min(has, len(b.Shards)) {
				t.Fatalf("among %q, %s had %d shards, kept %d and has %d", ids, b.Gateway.ID, len(b.Shards), kept, has)
			}
		}
	}
}
