package dedup

import (
	"crypto/rand"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/eventweir/weir/broker"
)

// enrolment allows flights in one era under one term. It is a key of the log's
// state, whose value names the gateway.
type enrolment struct {
	era  string
	term broker.Term
}

const enrolmentPrefix = "dedup/enrolled/"

func (e enrolment) key() string { return enrolmentPrefix + e.era + "/" + string(e.term) }

func parseEnrolment(key string) enrolment {
	era, term, _ := strings.Cut(strings.TrimPrefix(key, enrolmentPrefix), "/")
	return enrolment{era, broker.Term(term)}
}

// roster is what this gateway has under way. It does no I/O.
type roster struct {
	gateway string
	era     atomic.Pointer[era] // the one last found open, or nil

	mu       sync.Mutex
	launched uint64
	flights  map[string]enrolment // by name, those that may yet commit or land
	enrolled map[enrolment]bool
	// draining holds the eras that are over and wait for flights of this gateway.
	draining map[string]bool
}

func newRoster() roster {
	return roster{
		gateway: randomName(), flights: make(map[string]enrolment),
		enrolled: make(map[enrolment]bool), draining: make(map[string]bool),
	}
}

// randomName has 50 bits, which is enough for it never to recur.
func randomName() string { return rand.Text()[:10] }

// enter names a flight, and reports whether it is enrolled already.
func (r *roster) enter(f *flight) (enrolled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.launched++
	f.name = r.gateway + "." + strconv.FormatUint(r.launched, 36) + "@" + string(f.term)
	r.flights[f.name] = f.enrolment()
	return r.enrolled[f.enrolment()]
}

func (f *flight) enrolment() enrolment { return enrolment{f.era.name, f.term} }

// confirm notes that an enrolment was stored before its era was over.
func (r *roster) confirm(e enrolment) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.enrolled[e] = true
}

// leave reports whether a withdrawal has been waiting for the flight.
func (r *roster) leave(f *flight) (awaited bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.flights, f.name)
	return r.draining[f.era.name]
}

func (r *roster) isFlying(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, ok := r.flights[name]
	return ok
}

// drain lets no more flights use an enrolment whose era is over, and reports
// whether the era has none left.
func (r *roster) drain(e enrolment) (drained bool) {
	if current := r.era.Load(); current != nil && current.name == e.era {
		r.era.CompareAndSwap(current, nil)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.enrolled, e)
	for _, flying := range r.flights {
		if flying.era == e.era {
			r.draining[e.era] = true
			return false
		}
	}
	delete(r.draining, e.era)
	return true
}

// keepOnly forgets the enrolments that are not listed. At worst one is stored again.
func (r *roster) keepOnly(listed map[enrolment]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.enrolled, func(e enrolment, _ bool) bool { return !listed[e] })
}
