package access

import (
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/units"
)

// Quota limits a token's rates. Zero is no limit.
type Quota struct {
	RequestsPerSecond int64 `json:"requests_per_second,omitempty"`
	// BytesPerSecond counts the bodies of requests and replies together.
	BytesPerSecond int64 `json:"bytes_per_second,omitempty"`
}

const maxRequestsPerSecond = 1_000_000

func (q Quota) validate() error {
	if q.RequestsPerSecond < 0 || q.RequestsPerSecond > maxRequestsPerSecond || q.BytesPerSecond < 0 {
		return invalid(`"quota" takes 1 to %d requests_per_second and 1 or more bytes_per_second; leave one out for no limit`, maxRequestsPerSecond)
	}
	return nil
}

const (
	// burst is how far ahead of its rate a token may be.
	burst = time.Second
	// settlingBurst is the same for acknowledgements, which are thereby shed last.
	settlingBurst = 10 * time.Second
	// maxDebt keeps one large transfer under a tiny quota from overflowing the clock.
	maxDebt = 24 * time.Hour
)

// Meter holds a token to its Quota. A nil Meter admits everything.
//
// The size of a reply is not known in advance, so bytes are charged afterwards:
// a request of any size passes, and later ones wait until it is paid for.
type Meter struct {
	quota           Quota
	began           time.Time
	requests, bytes account
}

// account is the time, since its meter began, at which all use so far is paid for.
type account struct{ paidAt atomic.Int64 }

// spend adds cost, unless that would put the account more than allowance ahead
// of now. It then returns how long it is until it would not.
func (a *account) spend(now, cost, allowance time.Duration) (wait time.Duration) {
	for {
		old := a.paidAt.Load()
		next := min(max(time.Duration(old), now)+cost, now+maxDebt)
		if wait := next - now - allowance; wait > 0 {
			return wait
		}
		if a.paidAt.CompareAndSwap(old, int64(next)) {
			return 0
		}
	}
}

func newMeter(q Quota) *Meter {
	if q == (Quota{}) {
		return nil
	}
	return &Meter{quota: q, began: time.Now()}
}

// QuotaError says when a refused request will be admitted, if no other comes first.
type QuotaError struct {
	Wait time.Duration
	rate string
}

// Seconds is Wait, rounded up.
func (e *QuotaError) Seconds() int { return int(math.Ceil(e.Wait.Seconds())) }

func (e *QuotaError) Error() string {
	return "the token is over its quota of " + e.rate + " a second; retry in " + units.FormatDuration(time.Duration(e.Seconds())*time.Second)
}

// Admit counts a request, or refuses it with a *QuotaError and counts nothing.
func (m *Meter) Admit() error {
	if m == nil {
		return nil
	}
	if wait := m.Backlog(); wait > 0 {
		requestWait := time.Duration(m.requests.paidAt.Load()) + m.requestCost() - time.Since(m.began) - burst
		return exceeded(max(wait, requestWait), units.FormatBytes(m.quota.BytesPerSecond))
	}
	return m.admitWithin(burst)
}

// AdmitSettling is Admit for a request that finishes work. To refuse one has
// events delivered again, so bytes never do, and requests only much later.
func (m *Meter) AdmitSettling() error {
	if m == nil {
		return nil
	}
	return m.admitWithin(settlingBurst)
}

func (m *Meter) requestCost() time.Duration {
	if m.quota.RequestsPerSecond == 0 {
		return 0
	}
	return time.Second / time.Duration(m.quota.RequestsPerSecond)
}

func (m *Meter) admitWithin(allowance time.Duration) error {
	if wait := m.requests.spend(time.Since(m.began), m.requestCost(), allowance); wait > 0 {
		return exceeded(wait, strconv.FormatInt(m.quota.RequestsPerSecond, 10)+" requests")
	}
	return nil
}

func exceeded(wait time.Duration, rate string) error {
	return broker.Errorf(CodeQuotaExceeded, "%w", &QuotaError{Wait: wait, rate: rate})
}

// Charge counts bytes that were received or sent.
func (m *Meter) Charge(bytes int) {
	if m != nil && m.quota.BytesPerSecond > 0 && bytes > 0 {
		seconds := min(float64(bytes)/float64(m.quota.BytesPerSecond), maxDebt.Seconds())
		m.bytes.spend(time.Since(m.began), time.Duration(seconds*float64(time.Second)), maxDebt)
	}
}

// Backlog is how long it is until more bytes may move.
func (m *Meter) Backlog() time.Duration {
	if m == nil {
		return 0
	}
	return max(time.Duration(m.bytes.paidAt.Load())-time.Since(m.began)-burst, 0)
}
