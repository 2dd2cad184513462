package api

import (
	"cmp"
	"context"
	"net/http"
	"sync"
)

// Shutdown fails readiness, answers the polls and reads that are waiting, ends
// the streams, and lets the requests in flight finish. If ctx ends first, it cuts
// their connections and returns ctx's error. Either way no handler is running when
// it returns, so a commit under way is seen through. It closes neither Groups nor Engine.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop()
	s.opts.Groups.Drain()
	defer s.handlers.close()
	defer s.abandon() // net/http does not notice a cut connection behind a body that is unread
	// Other gateways turn to a new owner once this one has left, so both stop at once.
	peersErr := make(chan error)
	go func() { peersErr <- shutDown(ctx, s.peers) }()
	return cmp.Or(shutDown(ctx, s.http), <-peersErr)
}

func shutDown(ctx context.Context, server *http.Server) error {
	err := server.Shutdown(ctx)
	if err != nil {
		_ = server.Close() // it can fail only on listeners, which are closed already
	}
	return err
}

// handlers knows when the last handler has returned. An http.Server waits only for
// connections, and a handler outlives one that was cut. Under HTTP/2 it may even
// begin afterwards.
type handlers struct {
	// running is shared by the handlers, until close takes it for good.
	running sync.RWMutex
	closing sync.Once
}

func (h *handlers) track(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !h.running.TryRLock() {
			panic(http.ErrAbortHandler) // its connection is gone
		}
		defer h.running.RUnlock()
		next.ServeHTTP(w, r)
	})
}

// close waits for the handlers that are running, and lets no other begin.
func (h *handlers) close() { h.closing.Do(h.running.Lock) }
