package mirror

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
)

// The pause before a lane tries again doubles between these bounds.
const minPause, maxPause = 100 * time.Millisecond, 5 * time.Second

// lane is the unit of work that gateways share.
type lane struct {
	mirror *mirror
	index  int
	name   string

	mu         sync.Mutex
	assignment *assignment
	active     bool
	failure    error
}

// assignment is the partitions of a lane, until the next replaces it.
type assignment struct {
	legs []leg
	// valid ends when it is replaced.
	valid   context.Context
	replace context.CancelFunc
}

func newAssignment(legs []leg) *assignment {
	a := &assignment{legs: legs}
	a.valid, a.replace = context.WithCancel(context.Background())
	return a
}

func newLane(m *mirror, index int) *lane {
	name := broker.JobName("connector", m.job.Name) + "/" + strconv.Itoa(index)
	return &lane{mirror: m, index: index, name: name, assignment: newAssignment(nil)}
}

func (l *lane) assign(legs []leg) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.assignment; !slices.Equal(old.legs, legs) {
		l.assignment = newAssignment(legs)
		old.replace()
	}
}

func (l *lane) current() *assignment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.assignment
}

func (l *lane) status() (active bool, failure error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active, l.failure
}

func (l *lane) setStatus(active bool, failure error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active, l.failure = active, failure
}

// run copies whenever the lane has partitions and is this gateway's, until ctx ends.
func (l *lane) run(ctx context.Context) {
	moved := make(chan struct{}, 1)
	defer l.mirror.engine.WatchLocations(moved)()
	for pause := minPause; ctx.Err() == nil; {
		a, wait := l.current(), maxPause
		if len(a.legs) == 0 || !l.mirror.isHere(ctx, l.name) {
			l.setStatus(false, nil)
		} else {
			began := time.Now()
			err := l.copyAsOwner(ctx)
			if time.Since(began) > maxPause {
				pause = minPause
			}
			if errors.Is(err, errStartOver) || ctx.Err() != nil || !l.mirror.isHere(ctx, l.name) {
				continue
			}
			l.setStatus(false, err)
			l.mirror.job.Warn(err)
			wait, pause = pause/2+rand.N(pause/2), min(2*pause, maxPause)
		}
		select {
		case <-a.valid.Done():
		case <-moved:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (l *lane) copyAsOwner(ctx context.Context) error {
	m := l.mirror
	owner, err := m.engine.Own(ctx, l.name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { <-owner.Lost(); cancel() })
	defer watching.Wait()
	defer owner.Release()

	writer, err := m.destination.NewWriter(ctx, m.id, l.index, owner)
	if err == nil {
		defer writer.Close()
		s := &session{lane: l, reader: m.source.NewReader(), writer: writer}
		defer s.reader.Close()
		err = s.run(ctx)
	}
	if ctx.Err() != nil {
		return errStartOver
	}
	return err
}
