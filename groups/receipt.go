package groups

import (
	"crypto/rand"
	"encoding/base64"
	"sync"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// receipt is an epoch, drawn each time the group is loaded, and 128 random bits.
// It means nothing but what the group remembers of it, so it cannot be forged.
type receipt struct {
	epoch  [8]byte
	random [16]byte
}

func (r receipt) String() string {
	return base64.RawURLEncoding.EncodeToString(append(r.epoch[:], r.random[:]...))
}

func parseReceipt(text string) (r receipt, err error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != len(r.epoch)+len(r.random) {
		return r, broker.Errorf(CodeInvalidReceipt, "%.40q is not a receipt; pass the one from the poll's reply unchanged", text)
	}
	copy(r.random[:], raw[copy(r.epoch[:], raw):])
	return r, nil
}

// holding is a lease and what the shell keeps beside it.
type holding struct {
	lease   *machine.Lease
	receipt receipt
	origins map[machine.Place]Position // of its redriven events
	// parked holds the calls that came while the lease was pinned. What they
	// mean depends on how its settlement ends, so they are run after it.
	parked []func()
}

// receipts finds a group's leases.
type receipts struct {
	epoch     [8]byte
	byReceipt map[receipt]*holding
	byLease   map[*machine.Lease]*holding
}

func (r *receipts) voidAll() {
	if r.byReceipt == nil {
		_, _ = rand.Read(r.epoch[:]) // documented never to fail
	}
	r.byReceipt, r.byLease = map[receipt]*holding{}, map[*machine.Lease]*holding{}
}

func (r *receipts) issue(l *machine.Lease) *holding {
	h := &holding{lease: l, receipt: receipt{epoch: r.epoch}}
	_, _ = rand.Read(h.receipt.random[:])
	r.byReceipt[h.receipt], r.byLease[l] = h, h
	return h
}

func (r *receipts) remove(h *holding) {
	delete(r.byReceipt, h.receipt)
	delete(r.byLease, h.lease)
}

// ending is how a consumer ended a lease.
type ending uint8

const (
	notKnown ending = iota
	acknowledged
	refused
)

// rememberedReceipts is how many settled receipts are remembered, at least, over
// all groups. A repeat of an older one is answered as a lost lease.
const rememberedReceipts = 32_768

// settledReceipts remembers recent endings in two generations.
type settledReceipts struct {
	mu           sync.Mutex
	newer, older map[receipt]ending
}

func (s *settledReceipts) add(r receipt, e ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newer == nil || len(s.newer) >= rememberedReceipts {
		s.newer, s.older = map[receipt]ending{}, s.newer
	}
	s.newer[r] = e
}

func (s *settledReceipts) ending(r receipt) ending {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.newer[r], s.older[r])
}
