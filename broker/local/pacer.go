package local

import "time"

// A round costs about as much processor time as four small requests, so when
// many publishers keep the processors busy, fewer and larger rounds serve them
// all sooner. A few publishers gain nothing from waiting, and never do.
const (
	crowdRequests  = 16 // under way at once, from which waiting can pay
	fullRequests   = 32 // in a round that is worth waiting for
	fullRoundBytes = 64 << 10
	maxGatherWait  = 1500 * time.Microsecond
	maxSkipped     = 512
)

// pacer decides when the committer waits for a round to fill. Each wait that
// times out, because the crowd is too small, doubles the rounds before the next.
type pacer struct {
	skip, penalty int
}

func (p *pacer) pace(q *queue, lastRequests, lastBytes int) {
	if p.skip > 0 {
		p.skip--
		return
	}
	switch {
	case lastBytes >= fullRoundBytes || lastRequests+q.len() < crowdRequests:
	case q.gather(fullRequests, maxGatherWait):
		p.penalty = 0
	default:
		p.skip, p.penalty = p.penalty, min(2*p.penalty+1, maxSkipped)
	}
}
