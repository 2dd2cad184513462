package cdc

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/jackc/pglogrepl"

	"github.com/eventweir/weir/broker"
)

// A source stores two things: its position, with every commit, and its ledger,
// when something is set up.
const ledgerPrefix, positionPrefix = "cdc/ledger/", "cdc/position/"

// position is where a source resumes.
type position struct {
	// LSN is past every stored transaction, and not past the commit record of any other.
	LSN pglogrepl.LSN
	// The first SplitSeq changes of the transaction at SplitLSN are stored already.
	SplitLSN pglogrepl.LSN
	SplitSeq uint64
	Events   int64
}

func (p position) state(name string) broker.State {
	value := make([]byte, 0, 32)
	for _, field := range [...]uint64{uint64(p.LSN), uint64(p.SplitLSN), p.SplitSeq, uint64(p.Events)} {
		value = binary.BigEndian.AppendUint64(value, field)
	}
	return broker.State{Key: positionPrefix + name, Value: value}
}

func loadPosition(ctx context.Context, engine broker.Engine, name string) (p position, err error) {
	value, err := loadState(ctx, engine, positionPrefix+name)
	if value != nil {
		_, err = binary.Decode(value, binary.BigEndian, &p)
	}
	if err != nil {
		return p, fmt.Errorf("read the position of source %q: %w", name, err)
	}
	return p, nil
}

// ledger is what a source has set up in a database. It is written before the
// database is changed, so nothing that Weir makes there is ever unaccounted for.
type ledger struct {
	System      string `json:"system"`
	Database    string `json:"database"`
	Slot        string `json:"slot"`
	Publication string `json:"publication"`
	// OwnsSlot and OwnsPublication say that Weir made them, and so drops them.
	OwnsSlot        bool `json:"owns_slot,omitempty"`
	OwnsPublication bool `json:"owns_publication,omitempty"`
	// Streaming is false until the slot's first snapshot is stored. Only until
	// then may the slot be made again.
	Streaming bool `json:"streaming,omitempty"`
	// Captured gives the destination of each table by OID, or "" while it is owed a snapshot.
	Captured map[uint32]string `json:"captured"`
	// Entries are the ids of the publication's entries, as of Captured.
	Entries []uint32 `json:"entries,omitempty"`
	// Hidden lists the excluded and masked columns by table OID. It keeps those that
	// have been dropped or unpublished: the definition can no longer name them, but
	// the slot may still hold their values.
	Hidden map[uint32][]string `json:"hidden,omitempty"`
	// Requested lists the tables that the user wants read again.
	Requested []uint32 `json:"requested,omitempty"`
	// MayReplaceSlot is the user's consent to give up a slot that is of no use.
	// It lapses as soon as the slot has been looked at.
	MayReplaceSlot bool `json:"may_replace_slot,omitempty"`
	// Damage says why the slot cannot be read, where only reading it can tell.
	Damage string    `json:"damage,omitempty"`
	Missed *Interval `json:"missed,omitempty"`
}

// exists reports whether the source has ever reached its database.
func (l *ledger) exists() bool { return l.Slot != "" }

func (l *ledger) state(name string) broker.State {
	value, _ := json.Marshal(l) // plain fields cannot fail
	return broker.State{Key: ledgerPrefix + name, Value: value}
}

func (k *kind) saveLedger(ctx context.Context, name string, owner broker.Owner, l *ledger) error {
	_, err := k.engine.Commit(ctx, broker.Commit{State: []broker.State{l.state(name)}, Owner: owner})
	return err
}

func loadLedger(ctx context.Context, engine broker.Engine, name string) (l ledger, err error) {
	value, err := loadState(ctx, engine, ledgerPrefix+name)
	if value != nil {
		err = json.Unmarshal(value, &l)
	}
	if err != nil {
		return l, fmt.Errorf("read the state of source %q: %w", name, err)
	}
	return l, nil
}

func loadState(ctx context.Context, engine broker.Engine, key string) ([]byte, error) {
	states, err := engine.State(ctx, key)
	if err != nil || len(states) == 0 || states[0].Key != key {
		return nil, err
	}
	return states[0].Value, nil
}
