package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/internal/testbank"
	"github.com/eventweir/weir/internal/testweir"
)

// bankTraffic writes to MyBank from several connections and over HTTP, whatever
// is down. It need not know which writes took effect, since the oracle does.
type bankTraffic struct {
	weir          *testweir.Server
	bySQL, byHTTP atomic.Int64
	writing       throttle
	stop          func()
}

func startBankTraffic(t *testing.T, dsn string, weir *testweir.Server) *bankTraffic {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	b := &bankTraffic{weir: weir, stop: func() { cancel(); writers.Wait() }}
	t.Cleanup(b.stop)
	for i := range uint64(4) {
		writers.Go(func() { b.writeSQL(ctx, dsn, rand.New(rand.NewPCG(seed, i+1))) })
	}
	writers.Go(func() { b.writeHTTP(ctx, rand.New(rand.NewPCG(seed, 0))) })
	return b
}

// burstWrites is a few times what awaitAlerts needs.
const burstWrites = 300

// paced waits a moment, and reports whether to go on.
func (b *bankTraffic) paced(ctx context.Context) bool {
	b.writing.step()
	time.Sleep(5 * time.Millisecond)
	return ctx.Err() == nil
}

func (b *bankTraffic) writeSQL(ctx context.Context, dsn string, random *rand.Rand) {
	uncut := context.WithoutCancel(ctx) // so that no write is in flight after stop
	for b.paced(ctx) {
		conn, err := pgx.Connect(ctx, dsn)
		if err != nil {
			continue
		}
		for !conn.IsClosed() && b.paced(ctx) {
			if _, err := conn.Exec(uncut, myBank.RandomSQL(random)); err == nil {
				b.bySQL.Add(1)
			}
		}
		_ = conn.Close(uncut)
	}
}

func (b *bankTraffic) writeHTTP(ctx context.Context, random *rand.Rand) {
	for b.paced(ctx) {
		method, path := http.MethodPut, fmt.Sprintf("/v1/customers/%d/thresholds/%s", 1+random.IntN(20), testbank.RandomCurrency(random))
		if random.IntN(5) == 0 {
			method = http.MethodDelete
		}
		if b.weir.Call(method, path, map[string]string{"amount": testbank.RandomAmount(random)}, nil) == nil {
			b.byHTTP.Add(1)
		}
	}
}

func (b *bankTraffic) awaitWrites(t *testing.T) {
	t.Helper()
	b.writing.open(burstWrites)
	enough := b.bySQL.Load() + 100
	waitFor(t, "more writes", func() bool { return b.bySQL.Load() >= enough })
}

// awaitAlerts waits until every stage, and both ways of writing, are at work.
func (b *bankTraffic) awaitAlerts(t *testing.T) {
	t.Helper()
	b.awaitWrites(t)
	alerts, puts := countEvents(b.weir, "alerts")+50, b.byHTTP.Load()+10
	waitFor(t, "more alerts and thresholds", func() bool {
		return countEvents(b.weir, "alerts") >= alerts && b.byHTTP.Load() >= puts
	})
	b.writing.open(burstWrites) // for whatever strikes next
}
