package main

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

const (
	transfersTopic, debitsTopic, creditsTopic = "transfers", "debits", "credits"

	tellersGroup = "tellers"
	tellerLease  = 250 * time.Millisecond
)

// transfer is an input. Tellers turn each into a debit and a credit, which have
// no ids, so that deduplication cannot hide one that is written twice.
type transfer struct{ number, from, to, cents int }

// posting is an output.
type posting struct{ transfer, account, cents int }

func (x transfer) event() testweir.Event {
	return testweir.Event{ID: fmt.Sprint(x.number), Key: fmt.Sprint(x.from), Value: fmt.Sprint(x.number, x.from, x.to, x.cents)}
}

func (p posting) event() testweir.Event {
	return testweir.Event{Key: fmt.Sprint(p.account), Value: fmt.Sprint(p.transfer, p.account, p.cents)}
}

// bank is one run: its inputs, and a count of what befell the tellers.
type bank struct {
	server    *testweir.Server
	transfers []transfer

	mu       sync.Mutex
	happened map[incident]int
}

func TestEachTransferIsPostedExactlyOnceThroughEveryFault(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"partition", "key", "none"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			seed := rand.Uint64()
			t.Logf("seed %d", seed)
			b := &bank{server: testweir.Start(t, "--segment-bytes=16KiB"), happened: map[incident]int{}}
			check(t, b.server.Call(http.MethodPut, "/v1/groups/"+tellersGroup, struct {
				Topics []string `json:"topics"`
				Order  string   `json:"order"`
				Lease  string   `json:"lease"`
			}{[]string{transfersTopic}, order, tellerLease.String()}, nil))

			b.run(t, seed)
			t.Logf("%d transfers; %v", len(b.transfers), b.happened)
			b.audit(t, order != "none")
		})
	}
}

// run keeps the tellers busy and kills the server under them, until every
// incident has happened. It returns with every transfer acknowledged.
func (b *bank) run(t *testing.T, seed uint64) {
	const tellers, minKills, maxKills = 6, 10, 100
	ctx, cancel := context.WithCancel(t.Context())
	var working sync.WaitGroup
	stop := func() { cancel(); working.Wait() }
	defer stop()
	for i := range uint64(tellers) {
		w := &teller{bank: b, name: fmt.Sprint("teller-", i), random: rand.New(rand.NewPCG(seed, i)), long: i%2 == 1}
		working.Go(func() {
			if err := w.work(ctx); err != nil {
				t.Errorf("%s: %v", w.name, err)
			}
		})
	}

	random := rand.New(rand.NewPCG(seed, tellers))
	// A kill voids every lease, so stalls need a calm spell in which to outlast theirs.
	waitFor(t, "a stalled teller of each kind to be refused", func() bool {
		if lag(t, b.server, tellersGroup) == 0 {
			b.submit(t, random, 100)
		}
		return len(b.missing(refusedAsLate)) == 0
	})
	for kills := 0; ; kills++ {
		missing := b.missing(committed, abandoned, repeated, killedInCommit)
		if kills >= minKills && len(missing) == 0 {
			break
		}
		if kills == maxKills {
			t.Fatalf("after %d kills, no teller has done this: %q", kills, missing)
		}
		b.submit(t, random, 100)
		goal := b.count(committed) + 1 + random.IntN(40)
		waitFor(t, "the tellers to commit", func() bool { return b.count(committed) >= goal || lag(t, b.server, tellersGroup) == 0 })
		b.server.Restart()
	}
	waitFor(t, "every transfer to be acknowledged", func() bool { return lag(t, b.server, tellersGroup) == 0 })
	stop()
	b.server.Restart() // aborts the transactions that were left open
}

// submit publishes n more transfers.
func (b *bank) submit(t *testing.T, random *rand.Rand, n int) {
	const accounts = 20
	events := make([]testweir.Event, n)
	for i := range events {
		x := transfer{number: len(b.transfers), from: random.IntN(accounts), to: random.IntN(accounts), cents: 1 + random.IntN(100_000)}
		b.transfers, events[i] = append(b.transfers, x), x.event()
	}
	_, err := b.server.Publish(transfersTopic, events...)
	check(t, err)
}

func lag(t *testing.T, s *testweir.Server, group string) int64 {
	t.Helper()
	var description struct {
		Lag int64 `json:"lag"`
	}
	check(t, s.Call(http.MethodGet, "/v1/groups/"+group, nil, &description))
	return description.Lag
}

// audit compares the postings with the transfers. If ordered, each account must
// also have been debited in the order of its transfers.
func (b *bank) audit(t *testing.T, ordered bool) {
	balances := map[int]int{}
	for _, topic := range []string{debitsTopic, creditsTopic} {
		records, err := b.server.ReadAll(topic)
		check(t, err)
		times, latest := make([]int, len(b.transfers)), map[int]int{}
		for _, r := range records {
			var p posting
			_, err := fmt.Sscan(r.Value, &p.transfer, &p.account, &p.cents)
			check(t, err)
			if ordered && topic == debitsTopic && p.transfer < latest[p.account] {
				t.Fatalf("account %d was debited for transfer %d after %d", p.account, p.transfer, latest[p.account])
			}
			times[p.transfer]++
			latest[p.account] = p.transfer
			balances[p.account] += p.cents
		}
		for number, n := range times {
			if n != 1 {
				t.Fatalf("%+v is in %s %d times", b.transfers[number], topic, n)
			}
		}
	}
	want := map[int]int{}
	for _, x := range b.transfers {
		want[x.from] -= x.cents
		want[x.to] += x.cents
	}
	if !maps.Equal(balances, want) {
		t.Fatalf("the balances are %v, want %v", balances, want)
	}
}

// incident is something that a run must see happen, or it has proved too little.
type incident string

const (
	committed       incident = "committed"
	abandoned       incident = "abandoned a batch"
	refusedAsLate   incident = "was refused after a stall"
	repeated        incident = "repeated a stored commit"
	killedInCommit  incident = "lost the server while committing"
	inLongTxnSuffix incident = " in a transaction"
)

func (b *bank) count(what incident) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.happened[what] + b.happened[what+inLongTxnSuffix]
}

// missing lists the incidents that one kind of teller or the other has not met.
func (b *bank) missing(incidents ...incident) (missing []incident) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, what := range incidents {
		for _, what := range []incident{what, what + inLongTxnSuffix} {
			if b.happened[what] == 0 {
				missing = append(missing, what)
			}
		}
	}
	return missing
}
