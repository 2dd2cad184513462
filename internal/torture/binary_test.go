package torture

import (
	"syscall"
	"time"

	"github.com/eventweir/weir/internal/pgserver"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

// binary is `weir serve` as a process, on a real disk, with Redis.
type binary struct {
	*run
	weir  *testweir.Server
	redis *testredis.Server
}

func startBinary(r *run) *binary {
	redis := testredis.Start(r.t)
	return &binary{run: r, redis: redis, weir: testweir.Start(r.t, "--redis", redis.URL(), testweir.KafkaFlag)}
}

func (b *binary) address() string {
	if p := b.weir.Process(); p != nil {
		return p.Addr
	}
	return ""
}

func (b *binary) kafkaAddress() string { return b.weir.Process().KafkaAddr() }

func (b *binary) crash() error {
	b.weir.Restart()
	return nil
}

func (b *binary) faults() []fault {
	return []fault{
		{"kill -9", b.crash},
		{"pause", b.pause},
		{"dropped connections", b.dropConnections},
		{"Redis killed", func() error { return b.killRedis(b.redis) }},
		{"Redis flushed", func() error { b.redis.FlushAll(); return nil }},
		{"Postgres restarted", func() error { return b.restartPostgres(testpg.Fast) }},
		{"Postgres crashed", func() error { return b.restartPostgres(testpg.Immediate) }},
	}
}

// pause outlasts the leases. Halfway through, the clients give up on their requests
// and send new ones, so Weir wakes to find both.
func (b *binary) pause() error {
	p := b.weir.Process()
	p.Signal(syscall.SIGSTOP)
	defer p.Signal(syscall.SIGCONT)
	abandoned := b.grown(unanswered, 1)
	time.Sleep(longLease * 2 / 3)
	b.hangUp(p.Addr)
	time.Sleep(longLease * 2 / 3)
	return b.await("an abandoned request", abandoned)
}

// killRedis brings it back with a snapshot that is out of date.
func (r *run) killRedis(redis *testredis.Server) error {
	redis.Save()
	if err := r.await("progress", r.progress()); err != nil {
		return err
	}
	noticed := r.grown(replies("unavailable"), 1)
	redis.Kill()
	defer redis.Restart()
	return r.await("a refusal for want of Redis", noticed)
}

func (r *run) restartPostgres(mode pgserver.Mode) error {
	r.bank.postgres.Stop(mode)
	r.bank.postgres.Restart()
	return nil
}
