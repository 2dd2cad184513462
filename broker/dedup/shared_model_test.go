package dedup

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/testredis"
)

var seed = flag.Uint64("seed", rand.Uint64N(1e9), "decides the choices that the model of crashes does not try all of")

// A scenario has a gateway, the victim, publish an id and meet with a mishap at one of
// its steps. Then something happens to Redis, and another gateway publishes the same id.
type scenario struct {
	setting setting
	step    int64
	mishap  mishap
	loss    loss
	// inTxn makes the victim publish with the commit of a transaction.
	inTxn bool
	// headStart is how long the other gateway has before the victim is fenced or goes on.
	headStart time.Duration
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

var losses = []loss{noLoss, flush, rollback}

func TestEachIDIsStoredOnceWhateverStepAGatewayFailsAt(t *testing.T) {
	t.Logf("seed %d", *seed)
	var running sync.WaitGroup // the subtests mostly wait, so all run at once
	for i, setting := range []setting{allReady, redisEmpty, orphanedID, windowLonger} {
		for j, mishap := range []mishap{dies, pauses, stalls, losesOne} {
			running.Go(func() {
				t.Run(fmt.Sprintf("%s and it %s", setting, mishap), func(t *testing.T) {
					random := rand.New(rand.NewPCG(*seed, uint64(i<<8|j)))
					steps, err := startModel(t, "").atEveryStep(scenario{setting: setting, mishap: mishap, headStart: 40 * time.Millisecond}, func() []loss {
						if setting == allReady {
							return losses
						}
						return []loss{losses[random.IntN(len(losses))]}
					}, random)
					if err != nil {
						t.Fatal(err)
					}
					for _, want := range []string{"before Redis claim", "before commit", "after commit", "after Redis land"} {
						if !slices.Contains(steps, want) {
							t.Errorf("never struck %s, only %q", want, steps)
						}
					}
				})
			})
		}
	}
	running.Wait()
}

// plantedBug defeats one of the protocol's defences.
type plantedBug string

const (
	liveTermsSeemEnded plantedBug = "claims are settled before their term has ended"
	enrolmentsUnseen   plantedBug = "a new era does not wait for the old one's commits"
	restartsUnnoticed  plantedBug = "claims do not check the replication id"
	originsForgotten   plantedBug = "a dead gateway's claims are freed with no look at the log"
)

// alter plants a bug in a call to Redis.
func (b plantedBug) alter(operation string, cmd redis.Cmder) {
	if args := cmd.Args(); operation == "claim" {
		switch history, manifestArg := &args[len(args)-3], &args[len(args)-1]; b {
		case restartsUnnoticed:
			*history = ""
		case originsForgotten:
			m, _ := parseManifest([]byte(*(*manifestArg).(*string)))
			*manifestArg = new(string(appendManifest(nil, manifest{keys: m.keys})))
		}
	}
}

func TestTheModelFindsPlantedBugs(t *testing.T) {
	for bug, s := range map[plantedBug]scenario{
		liveTermsSeemEnded: {mishap: stalls, loss: noLoss},
		enrolmentsUnseen:   {mishap: stalls, loss: flush},
		restartsUnnoticed:  {mishap: stalls, loss: rollback},
		originsForgotten:   {mishap: dies, loss: noLoss, headStart: time.Millisecond},
	} {
		t.Run(string(bug), func(t *testing.T) {
			if s.setting = allReady; s.headStart == 0 {
				s.headStart = patience // with the bug, nothing makes it wait
			}
			_, err := startModel(t, bug).atEveryStep(s, func() []loss { return []loss{s.loss} }, rand.New(rand.NewPCG(*seed, 0)))
			wantError(t, err, "", "is stored at [{")
		})
	}
}

type model struct {
	*gateway
	played int
}

func startModel(t *testing.T, bug plantedBug) *model {
	server := testredis.Start(t)
	g := &gateway{t: t, opts: Options{RedisURL: server.URL()}, dir: "/data", disk: simdisk.New(1), redis: server, fleet: &fleet{bug: bug}}
	return &model{gateway: g.start()}
}

// atEveryStep plays a scenario with later and later steps, until the victim
// finishes unharmed, and returns the steps at which it was struck.
func (m *model) atEveryStep(s scenario, losses func() []loss, random *rand.Rand) (steps []string, err error) {
	for s.step = 1; ; s.step++ {
		for _, s.loss = range losses() {
			s.inTxn = random.IntN(4) == 0
			step, err := m.play(s)
			if err != nil {
				return nil, fmt.Errorf("%+v, struck %s: %w", s, step, err)
			}
			steps = append(steps, step)
		}
		// Work in the background varies the count a little.
		if n := len(steps); steps[n-1] == "" && slices.Contains(steps, "after Redis land") {
			return steps, nil
		} else if n > 500 {
			return nil, fmt.Errorf("the victim takes too many steps: %q", steps)
		}
	}
}

// play returns the step at which the victim was struck, if it came that far.
func (m *model) play(s scenario) (step string, err error) {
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
	struck, resume := victim.strike(s.step, s.mishap)
	ctx, cancel := context.WithCancel(m.t.Context())
	defer cancel()
	var victimTold, otherTold []broker.Placement
	victimDone := inBackground(func() { victimTold, _ = victim.ids.Commit(ctx, first) })
	select {
	case step = <-struck:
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
		return step, err
	}

	lastTold, err := m.retryOn(m.fleet.members[1].ids, on(3))
	places := m.stored()[a.Event.ID]
	for _, told := range slices.Concat(victimTold, otherTold, lastTold) {
		if len(places) != 1 || asDuplicate(told) != asDuplicate(places[0]) {
			return step, fmt.Errorf("the id was answered with %+v and is stored at %+v", told, places)
		}
	}
	select {
	case step = <-struck:
	default:
	}
	return step, err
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

func (m *member) strike(step int64, what mishap) (struck <-chan string, resume func()) {
	var steps atomic.Int64
	return m.strikeWhen(func(string) bool { return steps.Add(1) == step }, what)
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
