package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/site"
)

const (
	// idleWait is how long a read waits when there is nothing else to do, and
	// busyWait how long when a checkpoint is to be stored unless records come.
	idleWait, busyWait = 15 * time.Second, 200 * time.Millisecond
	// holdTime is how long a partition that has a problem is left alone.
	holdTime = 2 * time.Second
	// writeGrace is how long a write may go on after its lane is told to stop.
	writeGrace = 2 * time.Second
)

// errStartOver ends a session that has not failed.
var errStartOver = errors.New("the lane must start over")

// session is a lane's work under one ownership and one writer. Any error but a
// refusal ends it, and the next one reads the checkpoints again.
type session struct {
	lane   *lane
	reader site.Reader
	writer site.Writer

	assignment *assignment
	// cursors is in the order in which they are next served.
	cursors []*cursor
}

func (s *session) run(ctx context.Context) error {
	defer func() {
		for _, c := range s.cursors {
			s.lane.mirror.refused.Delete(c.Key)
		}
	}()
	for {
		if a := s.lane.current(); a != s.assignment {
			if err := s.take(ctx, a); err != nil {
				return err
			}
		}
		steps, err := s.read(ctx)
		if err != nil {
			return fmt.Errorf("read from the source: %w", err)
		}
		for some := range slices.Chunk(steps, site.MaxCopies) {
			if err := s.store(ctx, some); err != nil {
				return fmt.Errorf("write to the destination: %w", err)
			}
		}
		s.lane.setStatus(true, nil)
	}
}

// take switches to an assignment. The partitions that stay keep their place.
func (s *session) take(ctx context.Context, a *assignment) error {
	if len(a.legs) == 0 {
		return errStartOver
	}
	kept, topics := map[site.Key]*cursor{}, map[string]site.Topic{}
	for _, c := range s.cursors {
		kept[c.Key], topics[c.to.Name] = c, c.to
	}
	var stored *checkpoints
	cursors := make([]*cursor, len(a.legs))
	for i, l := range a.legs {
		if known, ok := topics[l.to.Name]; ok && known != l.to {
			return errStartOver // a writer may rely on what it first learnt of a topic
		}
		if cursors[i] = kept[l.Key]; cursors[i] != nil {
			cursors[i].leg = l
			delete(kept, l.Key)
			continue
		}
		if stored == nil {
			list, err := s.lane.mirror.destination.Checkpoints(ctx, s.lane.mirror.id, s.lane.index)
			if err != nil {
				return fmt.Errorf("read the checkpoints: %w", err)
			}
			stored = indexCheckpoints(list)
		}
		cursors[i] = stored.resume(l)
		if err := cursors[i].findUnplaced(ctx, s.lane.mirror.destination); err != nil {
			return err
		}
	}
	for key := range kept {
		s.lane.mirror.refused.Delete(key)
	}
	s.assignment, s.cursors = a, cursors
	return nil
}

// read returns a step for each partition that has records, or a checkpoint to store.
func (s *session) read(ctx context.Context) ([]step, error) {
	var asked []*cursor
	var wants []site.Want
	wait, now := idleWait, time.Now()
	if active, _ := s.lane.status(); !active {
		wait = busyWait
	}
	for _, c := range s.cursors {
		if held := c.heldUntil.Sub(now); held > 0 {
			wait = min(wait, held.Truncate(time.Millisecond)+time.Millisecond)
		} else {
			asked = append(asked, c)
			wants = append(wants, site.Want{Topic: c.Source, Name: c.sourceName, Partition: c.Partition, Position: c.checkpoint.Position})
		}
		if c.unsaved {
			wait = min(wait, busyWait)
		}
	}
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.assignment.valid, cancel)()
	chunks, err := s.reader.Read(reading, wants, wait)
	if err != nil && (reading.Err() == nil || ctx.Err() != nil) {
		return nil, err
	}
	return s.stepsOf(asked, chunks, err == nil)
}

// stepsOf also moves the partitions that were served to the back. Complete says
// that the read was not interrupted.
func (s *session) stepsOf(asked []*cursor, chunks []site.Chunk, complete bool) (steps []step, _ error) {
	served := make(map[*cursor]bool, len(chunks))
	for _, chunk := range chunks {
		if chunk.Want < 0 || chunk.Want >= len(asked) || served[asked[chunk.Want]] {
			return nil, errors.New("it answered for a partition that was not asked for")
		}
		c := asked[chunk.Want]
		if served[c] = true; chunk.Problem != "" {
			c.hold("it cannot be read: " + chunk.Problem)
			chunk = c.nothing()
		}
		if c.unsaved || !c.isHeld() {
			steps = append(steps, step{c, chunk})
		}
	}
	for _, c := range asked {
		if complete && len(chunks) == 0 && c.checkpoint.Problem != "" { // it can be read again, and has nothing to say
			c.checkpoint.Problem, c.unsaved = "", true
		}
	}
	var waiting, done []*cursor
	for _, c := range s.cursors {
		if served[c] {
			done = append(done, c)
			continue
		}
		if waiting = append(waiting, c); c.unsaved {
			steps = append(steps, step{c, c.nothing()})
		}
	}
	s.cursors = slices.Concat(waiting, done)
	return steps, nil
}

// store writes steps. After a refusal it narrows them down, so that only the
// partition at fault waits, and only from the record at fault.
func (s *session) store(ctx context.Context, steps []step) error {
	err := s.write(ctx, steps)
	if !site.IsRefusal(err) {
		return err
	}
	if half := len(steps) / 2; half > 0 {
		if err := s.store(ctx, steps[:half]); err != nil {
			return err
		}
		return s.store(ctx, steps[half:])
	}
	c, records := steps[0].cursor, steps[0].chunk.Records
	switch code := broker.CodeOf(err); {
	case code != broker.CodeTooLarge && code != broker.CodeInvalidEvent || len(records) == 0:
		c.hold(err.Error())
		if c.unsaved = false; code != broker.CodeTopicNotFound { // which the next survey deals with
			s.lane.mirror.refused.Store(c.Key, c.checkpoint.Problem)
		}
		return nil
	case len(records) == 1:
		c.hold(fmt.Sprintf("the event at offset %d is refused: %v", records[0].Offset, err))
		return nil
	}
	first, rest := steps[0].split()
	if err := s.store(ctx, []step{first}); err != nil || c.checkpoint.Next != rest.chunk.From {
		return err
	}
	return s.store(ctx, []step{rest})
}

func (s *session) write(ctx context.Context, steps []step) error {
	copies := make([]site.Copy, len(steps))
	for i, step := range steps {
		copies[i] = step.copy()
	}
	// To abandon a write is safe, but can leave a transaction open in Kafka.
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })()
	spans, err := s.writer.Write(writing, copies)
	if err != nil {
		return err
	}
	if len(spans) != len(copies) {
		return fmt.Errorf("it placed %d partitions of %d", len(spans), len(copies))
	}
	for i, step := range steps {
		c := step.cursor
		if c.checkpoint.Problem != "" {
			s.lane.mirror.refused.Delete(c.Key)
		}
		if notice := copies[i].Checkpoint.Notice; notice != c.reported {
			c.reported = notice
			s.lane.mirror.notify(c.sourceName, fmt.Sprintf("partition %d: %s", c.Partition, notice))
		}
		if err := c.stored(ctx, &copies[i], spans[i], s.lane.mirror.destination); err != nil {
			return err
		}
	}
	return nil
}
