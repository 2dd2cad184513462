package testweir

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"testing"
)

// StartGateways runs n servers at once, whose flags must make them share a Kafka
// cluster. Front sends each request to the next of them that is running, as a load
// balancer would; it can be neither killed nor restarted.
func StartGateways(t testing.TB, n int, flags ...string) (front *Server, gateways []*Server) {
	t.Helper()
	gateways = make([]*Server, n)
	failures := make([]error, n)
	var starting sync.WaitGroup
	for i := range n {
		dir := t.TempDir()
		starting.Go(func() { gateways[i], failures[i] = StartIn(t, dir, flags...) })
	}
	if starting.Wait(); errors.Join(failures...) != nil {
		t.Fatal(errors.Join(failures...))
	}
	return &Server{t: t, client: gateways[0].client, behind: gateways}, gateways
}

// IsFront reports whether s stands for several gateways.
func (s *Server) IsFront() bool { return s.behind != nil }

// Pause freezes the server, which gets no requests until it resumes. Those under
// way fail, as a load balancer would time them out.
func (s *Server) Pause() (resume func()) {
	p := s.process.Swap(nil)
	p.Signal(syscall.SIGSTOP)
	p.paused.Wake("")
	resume = sync.OnceFunc(func() {
		p.Signal(syscall.SIGCONT)
		s.process.Store(p)
	})
	s.t.Cleanup(resume)
	return resume
}

// untilPaused returns a context that ends when the process is next paused.
func (p *Process) untilPaused() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	paused := make(chan struct{}, 1)
	stop := p.paused.Add("", paused)
	go func() {
		defer stop()
		select {
		case <-paused:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// nextBehind returns a running gateway, or nil.
func (s *Server) nextBehind() *Process {
	for range s.behind {
		if p := s.behind[s.turn.Add(1)%uint64(len(s.behind))].Process(); p != nil {
			return p
		}
	}
	return nil
}
