package cluster

import (
	"testing"

	"github.com/eventweir/weir/broker"
)

// Compaction keeps the record that is last in the log. A gateway that was
// watching must agree with one that starts afterwards.
func TestStateGoesByTheOrderOfTheLog(t *testing.T) {
	f := onKafka(t)
	a := f.gateway()
	var producers [2]*producer
	for i, value := range []string{"earlier", "later"} {
		p, err := a.newProducer(t.Context(), value, i, shardTxnTimeout, nil)
		f.must(err)
		f.must(p.write(t.Context(), []*request{a.stateRequest(
			broker.State{Key: callerPrefix + "shared", Value: []byte(value)}, broker.State{Key: callerPrefix + value, Value: []byte("v")},
		)}))
		producers[i] = p
	}
	f.must(producers[1].commit())
	a.wantState("earlier", "")
	f.must(producers[0].commit())
	a.wantState("earlier", "v")
	a.wantState("shared", "later")
}

func TestStateSurvivesCompaction(t *testing.T) {
	f := onFake(t)
	a := f.gateway()
	for _, value := range []string{"1", "2", "3"} {
		a.commit(broker.Commit{State: append(state("kept", value), state("gone", value)...)})
	}
	a.commit(broker.Commit{State: []broker.State{{Key: "gone"}}})
	f.must(a.Close())
	f.kafka.Fake.Compact()
	b := f.gateway()
	b.wantState("kept", "3")
	b.wantState("gone", "")
	if b.Epoch() != a.Epoch() {
		t.Fatal("the settings were lost")
	}
}
