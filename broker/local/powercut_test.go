package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

func TestAcknowledgedCommitsSurvivePowerLoss(t *testing.T) {
	survive(t, newLedger, "commit", "roll", "checkpoint", "retention", "recovery")
}

// The test above means something only if it fails without each of the syncs.
func TestPowerLossTestNoticesAMissingSync(t *testing.T) {
	for name, skip := range map[string]func(simdisk.Op, string) bool{
		"journal": func(op simdisk.Op, path string) bool {
			return op == simdisk.OpSync && strings.HasSuffix(path, ".journal")
		},
		"segment": func(op simdisk.Op, path string) bool { return op == simdisk.OpSync && strings.HasSuffix(path, ".log") },
		"checkpoint": func(op simdisk.Op, path string) bool {
			return op == simdisk.OpSync && strings.Contains(path, "checkpoint")
		},
		"data directory": func(op simdisk.Op, path string) bool { return op == simdisk.OpSyncDir && path == "/var/weir" },
		"journal directory": func(op simdisk.Op, path string) bool {
			return op == simdisk.OpSyncDir && strings.HasSuffix(path, "journal")
		},
		"topics directory": func(op simdisk.Op, path string) bool {
			return op == simdisk.OpSyncDir && strings.HasSuffix(path, "topics")
		},
		"topic directory": func(op simdisk.Op, path string) bool {
			return op == simdisk.OpSyncDir && strings.Contains(path, "topics/")
		},
	} {
		noticed := false
		for seed := uint64(0); seed < 200 && !noticed; seed++ {
			r := newRig(seed)
			r.skip = skip
			noticed = r.run(newLedger(r)) != nil
		}
		if !noticed {
			t.Errorf("without the sync of the %s, nothing went wrong", name)
		}
	}
}

// Until the directories above it are synced, a power cut can take the whole data directory.
func TestANewDirectoryIsNotUsedUnlessItsNameIsDurable(t *testing.T) {
	for cause, wantStart := range map[syscall.Errno]bool{
		syscall.ENOSPC: false, syscall.EDQUOT: false, syscall.EIO: false, syscall.EMFILE: false,
		syscall.EACCES: true, syscall.EROFS: true, syscall.EINVAL: true,
	} {
		disk := simdisk.New(1)
		disk.Inject(func(op simdisk.Op, path string) error {
			if op == simdisk.OpSyncDir && path == "/" {
				return cause
			}
			return nil
		})
		e, err := open(on(disk), smallTuning())
		if err == nil {
			_ = e.Close() // nothing was written
		}
		if (err == nil) != wantStart {
			t.Errorf("when the sync of an ancestor fails with %q, opening gives %v", cause, err)
		}
	}
}

// ledger sends requests that span topics, beside checkpoints and retention.
type ledger struct {
	*rig
	partitions []broker.Partition
	requests   []*promise
	starts     map[broker.Partition]int64 // the most that retention can have removed
}

// promise is a request and what its sender was told.
type promise struct {
	commit     broker.Commit
	placements []broker.Placement // if acknowledged, or seen by a reader
	refused    bool
}

func newLedger(r *rig) story { return &ledger{rig: r, starts: map[broker.Partition]int64{}} }

func (s *ledger) setUp() error {
	for _, name := range []string{"kept", "trimmed"} {
		config := broker.DefaultTopicConfig()
		config.Partitions, config.SegmentBytes = 2, 6<<10
		if name == "trimmed" {
			config.RetentionBytes = 4 << 10
		}
		topic, err := s.engine.CreateTopic(context.Background(), name, config)
		if err != nil {
			return err
		}
		s.partitions = append(s.partitions, broker.Partition{Topic: topic.ID}, broker.Partition{Topic: topic.ID, Index: 1})
	}
	return nil
}

func (s *ledger) step() {
	switch s.random.IntN(10) {
	case 0:
		s.enter("checkpoint")
		_ = s.engine.checkpoint() // a failure must only delay it
	case 1:
		s.enter("retention")
		for _, t := range s.engine.expired(time.Now()) {
			s.starts[t.partition] = t.start
		}
		s.engine.applyRetention(time.Now())
	case 2: // commits that share a round, beside a checkpoint
		s.enter("commit")
		var wg sync.WaitGroup
		for range 4 {
			p := s.newRequest()
			wg.Go(func() { s.send(p) })
		}
		_ = s.engine.checkpoint()
		wg.Wait()
	default:
		s.enter("commit")
		s.send(s.newRequest())
	}
}

// newRequest spans partitions and topics, and carries an offset and a state key
// of its own, so that any half of it would show.
func (s *ledger) newRequest() *promise {
	name := fmt.Sprint("r", len(s.requests))
	p := &promise{commit: broker.Commit{
		Offsets: []broker.GroupOffset{{Group: name, Partition: s.partitions[0], Offset: 1}},
		State:   []broker.State{{Key: name + "/", Value: []byte(name)}},
	}}
	for i := range s.random.IntN(6) {
		id := fmt.Sprint(name, ".", i)
		p.commit.Appends = append(p.commit.Appends, broker.Append{
			Partition: s.partitions[s.random.IntN(len(s.partitions))],
			Event:     broker.Event{ID: id, Time: time.UnixMilli(1), Value: []byte(strings.Repeat(id, s.random.IntN(300)))},
		})
	}
	s.requests = append(s.requests, p)
	return p
}

func (s *ledger) send(p *promise) {
	placements, err := s.engine.Commit(context.Background(), p.commit)
	p.placements, p.refused = placements, err != nil && broker.CodeOf(err) != broker.CodeOutcomeUnknown
}

func (s *ledger) check() error {
	found, starts := map[string]broker.Record{}, map[broker.Partition]int64{}
	for _, p := range s.partitions {
		records, bounds, err := readAll(s.engine, broker.Fetch{Partition: p})
		if err != nil {
			return err
		}
		if starts[p] = bounds.Start; bounds.Start > s.starts[p] || int64(len(records)) != bounds.End-bounds.Start {
			return fmt.Errorf("read %d records within %+v, where retention asked for a start of %d", len(records), bounds, s.starts[p])
		}
		for _, r := range records {
			if _, twice := found[r.ID]; twice {
				return fmt.Errorf("event %s is there twice", r.ID)
			}
			found[r.ID] = r
		}
	}
	for _, p := range s.requests {
		if err := s.checkPromise(p, found, starts); err != nil {
			return fmt.Errorf("request %s: %w", p.commit.Offsets[0].Group, err)
		}
	}
	if len(found) > 0 {
		return fmt.Errorf("found events that nobody sent: %v", slices.Sorted(maps.Keys(found)))
	}
	return nil
}

func (s *ledger) checkPromise(p *promise, found map[string]broker.Record, starts map[broker.Partition]int64) error {
	state, _ := s.engine.State(context.Background(), p.commit.State[0].Key)
	offsets, _ := s.engine.Offsets(context.Background(), p.commit.Offsets[0].Group)
	stored := len(state) == 1
	switch {
	case len(offsets) != len(state):
		return errors.New("half stored: its state and its offset disagree")
	case p.placements != nil && !stored:
		return errors.New("acknowledged or read, then lost")
	case p.refused && stored:
		return errors.New("refused or missing once, yet stored")
	}

	seen := make([]broker.Placement, len(p.commit.Appends))
	for i, a := range p.commit.Appends {
		r, there := found[a.Event.ID]
		delete(found, a.Event.ID)
		seen[i] = broker.Placement{Partition: a.Partition.Index, Offset: r.Offset}
		expired := starts[a.Partition] > 0 && (p.placements == nil || p.placements[i].Offset < starts[a.Partition])
		switch {
		case there && !stored, !there && stored && !expired:
			return fmt.Errorf("half stored: event %d is there: %v", i, there)
		case there && (string(r.Value) != string(a.Event.Value) || p.placements != nil && p.placements[i] != seen[i]):
			return fmt.Errorf("event %d has changed or moved to %+v", i, seen[i])
		}
	}
	// What a reader has once seen, or missed, is settled for good.
	if p.refused = !stored; stored && p.placements == nil {
		p.placements = seen
	}
	return nil
}
