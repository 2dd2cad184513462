package dedup

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testredis"
)

var (
	seed   = flag.Uint64("seed", rand.Uint64N(1e9), "decides the choices that the model of failures does not try all of")
	rounds = flag.Int("rounds", 1, "how often the model of failures strikes each step")
)

// A scenario has a gateway, the victim, publish an id and meet with a mishap at one of
// its steps. Then something happens to Redis, and another gateway publishes the same id.
type scenario struct {
	setting setting
	step    step
	mishap  mishap
	loss    loss
	// inTxn makes the victim publish with the commit of a transaction.
	inTxn bool
	// headStart is how long the other gateway has before the victim is fenced or goes on.
	headStart time.Duration
}

// step is the nth of a gateway's steps that have some name. The zero value is none.
type step struct {
	name string
	nth  int
}

// setting is what the victim finds, which decides the steps that it takes.
type setting string

const (
	allReady     setting = "all is ready"
	redisEmpty   setting = "it must begin an era"
	orphanedID   setting = "it must settle a dead gateway's claim"
	windowLonger setting = "it must load a generation"
)

type mishap string

const (
	dies     mishap = "dies"
	pauses   mishap = "pauses until it is fenced"
	stalls   mishap = "has one call held up"
	losesOne mishap = "loses one message"
)

type loss string

const (
	noLoss   loss = "keeps its data"
	flush    loss = "is flushed"
	rollback loss = "restarts from an older snapshot"
)

var (
	mishaps = []mishap{dies, pauses, stalls, losesOne}
	losses  = []loss{noLoss, flush, rollback}
)

// Every mishap meets every loss at each step of a plain publish. In the settings
// with many more steps, the seed picks one of each for each step.
func TestEachIDIsStoredOnceWhateverStepAGatewayFailsAt(t *testing.T) {
	t.Logf("seed %d", *seed)
	var running sync.WaitGroup // the subtests mostly wait, so all run at once
	for i, c := range []struct {
		scenario
		mustReach string
	}{
		{scenario{setting: allReady, mishap: dies}, "after commit"},
		{scenario{setting: allReady, mishap: pauses}, "after commit"},
		{scenario{setting: allReady, mishap: stalls}, "after commit"},
		{scenario{setting: allReady, mishap: losesOne}, "after commit"},
		{scenario{setting: redisEmpty}, "after commit of " + eraKey},
		{scenario{setting: orphanedID}, "after Redis read"},
		{scenario{setting: windowLonger}, "after Redis load"},
	} {
		running.Go(func() {
			t.Run(strings.TrimSpace(fmt.Sprint(c.setting, " ", c.mishap)), func(t *testing.T) {
				m, random := startModel(t, ""), rand.New(rand.NewPCG(*seed, uint64(i)))
				steps := m.stepsIn(c.setting)
				if !slices.Contains(steps, step{c.mustReach, 1}) {
					t.Fatalf("the steps are %v", steps)
				}
				s, struck, played := c.scenario, 0, 0
				for _, s.step = range slices.Repeat(steps, *rounds) {
					chosen := losses
					if c.mishap == "" {
						s.mishap, chosen = mishaps[random.IntN(len(mishaps))], []loss{losses[random.IntN(len(losses))]}
					}
					for _, s.loss = range chosen {
						s.inTxn, s.headStart = random.IntN(4) == 0, 40*time.Millisecond
						reached, err := m.play(s)
						if played++; err != nil {
							t.Fatalf("%+v: %v", s, err)
						} else if reached {
							struck++
						}
					}
				}
				// A step that repeats while the victim waits need not come in every play.
				if t.Logf("%d steps, struck in %d of %d plays", len(steps), struck, played); struck < played/2 {
					t.Error("too few")
				}
			})
		})
	}
	running.Wait()
}

// plantedBug defeats one of the protocol's defences.
type plantedBug string

const (
	liveTermsSeemEnded plantedBug = "claims are settled before their term has ended"
	enrolmentsUnseen   plantedBug = "a new era does not wait for the old one's commits"
	restartsUnnoticed  plantedBug = "a restart of Redis goes unnoticed"
	originsForgotten   plantedBug = "a dead gateway's claims are freed with no look at the log"
)

// alter plants a bug in a call to Redis, or in its reply.
func (b plantedBug) alter(operation string, cmd redis.Cmder) {
	switch args := cmd.Args(); {
	case b == restartsUnnoticed && operation == "claim":
		args[len(args)-3] = "" // which any id begins with
	case b == restartsUnnoticed && operation == "info":
		cmd.(*redis.InfoCmd).SetVal(map[string]map[string]string{"Replication": {"master_replid": "constant"}})
	case b == originsForgotten && operation == "claim":
		m, _ := parseManifest([]byte(*args[len(args)-1].(*string)))
		args[len(args)-1] = new(string(appendManifest(nil, manifest{keys: m.keys})))
	}
}

func TestTheModelFindsPlantedBugs(t *testing.T) {
	for bug, s := range map[plantedBug]scenario{
		liveTermsSeemEnded: {step: step{"before commit", 1}, mishap: stalls, headStart: expect.Patience},
		enrolmentsUnseen:   {step: step{"before commit", 1}, mishap: stalls, loss: flush, headStart: expect.Patience},
		restartsUnnoticed:  {step: step{"after Redis land", 1}, mishap: stalls, loss: rollback},
		originsForgotten:   {step: step{"after commit", 1}, mishap: dies},
	} {
		t.Run(string(bug), func(t *testing.T) {
			s.setting = allReady
			_, err := startModel(t, bug).play(s)
			wantError(t, err, "", "is stored at [{")
		})
	}
}

type model struct {
	*gateway
	played int
	taken  []step // by the last victim
}

func startModel(t *testing.T, bug plantedBug) *model {
	server := testredis.Start(t)
	g := &gateway{t: t, opts: Options{RedisURL: server.URL()}, dir: "/data", disk: simdisk.New(1), redis: server, fleet: &fleet{bug: bug}}
	return &model{gateway: g.start()}
}

// stepsIn returns the steps of a publish that nothing disturbs, each up to three times.
func (m *model) stepsIn(s setting) []step {
	if _, err := m.play(scenario{setting: s}); err != nil {
		m.t.Fatal(err)
	}
	return slices.DeleteFunc(slices.Clone(m.taken), func(s step) bool { return s.nth > 3 })
}

// play reports whether the victim came as far as the step, and how the id fared if that was badly.
func (m *model) play(s scenario) (reached bool, err error) {
	m.played++
	victim, other := m.newMember(), m.fleet.members[0]
	defer victim.fenceOff()
	defer victim.ids.Close()
	a := m.event(fmt.Sprint("id", m.played))
	on := func(partition int32) broker.Commit {
		a := a
		a.Partition.Index = partition
		return broker.Commit{Appends: []broker.Append{a}}
	}
	m.arrange(s.setting, victim, other, on(2))
	if s.loss == rollback {
		m.redis.Save()
	}

	first := on(0)
	if s.inTxn {
		first.Txn, first.End = m.begin(broker.TxnSpec{}).id, true
		defer func() { _ = m.Abort(m.t.Context(), first.Txn) }() // unless it has committed
	}
	struck, resume := victim.strikeWhen(m.counting(s.step), s.mishap)
	ctx, cancel := context.WithCancel(m.t.Context())
	defer cancel()
	var victimTold, otherTold []broker.Placement
	victimDone := inBackground(func() { victimTold, _ = victim.ids.Commit(ctx, first) })
	select {
	case <-struck:
		reached = true
	case <-victimDone:
	}

	switch s.loss {
	case flush:
		m.redis.FlushAll()
	case rollback:
		m.redis.Restart()
	}
	otherDone := inBackground(func() { otherTold, err = m.retryOn(other.ids, on(1)) })
	select {
	case <-otherDone:
	case <-time.After(s.headStart):
	}
	if s.mishap == dies {
		cancel()
	}
	if s.mishap == dies || s.mishap == pauses {
		victim.fenceOff()
	}
	m.expireLeases()
	resume()
	<-victimDone
	<-otherDone
	if err != nil {
		return reached, err
	}

	lastTold, err := m.retryOn(m.fleet.members[1].ids, on(3))
	places := m.stored()[a.Event.ID]
	for _, told := range slices.Concat(victimTold, otherTold, lastTold) {
		if len(places) != 1 || asDuplicate(told) != asDuplicate(places[0]) {
			return reached, fmt.Errorf("the id was answered with %+v and is stored at %+v", told, places)
		}
	}
	return reached || len(struck) > 0, err
}

func (m *model) arrange(s setting, victim, other *member, c broker.Commit) {
	warm := func(on *member) {
		if _, err := m.retryOn(on.ids, broker.Commit{Appends: []broker.Append{m.event("warm")}}); err != nil {
			m.t.Fatal(err)
		}
	}
	warm(other)
	switch s {
	case allReady:
		warm(victim)
	case redisEmpty:
		m.redis.FlushAll()
	case windowLonger:
		warm(victim)
		m.setWindow(m.topic.Config.DedupWindow + time.Minute)
	case orphanedID:
		warm(victim)
		dead := m.newMember()
		warm(dead)
		_, resume := dead.strikeWhen(func(step string) bool { return step == "before Redis land" }, dies)
		resume()
		if _, err := m.retryOn(dead.ids, c); err != nil {
			m.t.Fatal(err)
		}
		_ = dead.ids.Close()
		dead.fenceOff()
	}
}

// expireLeases spares the test the wait for a gateway that has fallen silent.
func (m *model) expireLeases() {
	m.redis.Do("EVAL", `for _, key in ipairs(redis.call('KEYS', '*')) do
		local life = redis.call('PTTL', key)
		if life >= 0 and life <= tonumber(ARGV[1]) then redis.call('DEL', key) end
	end return 0`, "0", fmt.Sprint(leaseLife.Milliseconds()))
}

// counting notes a victim's steps, and reports when one is due.
func (m *model) counting(due step) func(name string) bool {
	var mu sync.Mutex
	counts := make(map[string]int)
	m.taken = nil
	return func(name string) bool {
		mu.Lock()
		defer mu.Unlock()
		counts[name]++
		m.taken = append(m.taken, step{name, counts[name]})
		return due == step{name, counts[name]}
	}
}

// strikeWhen sends the name of the step at which the mishap comes. Resume ends a pause or a stall.
func (m *member) strikeWhen(due func(step string) bool, what mishap) (struck <-chan string, resume func()) {
	at, resumed := make(chan string, 1), make(chan struct{})
	var stricken atomic.Bool
	m.disturb.Store(new(func(step string) error {
		now := due(step) && stricken.CompareAndSwap(false, true)
		if now {
			at <- step
		}
		if now && what == stalls || stricken.Load() && (what == pauses || what == dies) {
			<-resumed
		}
		if now && what == losesOne || stricken.Load() && what == dies {
			return errLost
		}
		return nil
	}))
	return at, func() { close(resumed) }
}

func inBackground(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}
