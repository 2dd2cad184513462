package sink

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/connector"
)

// Counts is the progress that every sink reports beside connector.Totals.
type Counts struct {
	// How many events it has dead-lettered.
	DeadLetters int64 `json:"dead_letters"`
	// How many offsets were removed from its topics before it read them.
	Missed int64 `json:"missed,omitzero" validate:"optional"`
}

// ledger is stored with each acknowledgement.
type ledger struct {
	Counts
	Events int64           `json:"events"`
	Memo   json.RawMessage `json:"memo,omitempty"`
	// Acknowledged is the last checkpoint that the group has caught up with.
	Acknowledged stamp `json:"acknowledged,omitzero"`
}

func ledgerKey(name string) string { return "sink/" + name + "/" }

func (l *ledger) read(ctx context.Context, engine broker.Engine, name string) error {
	stored, err := engine.State(ctx, ledgerKey(name))
	if err == nil && len(stored) > 0 {
		err = json.Unmarshal(stored[0].Value, l)
	}
	if err != nil {
		return fmt.Errorf("read the sink's ledger: %w", err)
	}
	return nil
}

func (l *ledger) state(name string) ([]broker.State, error) {
	value, err := json.Marshal(l)
	return []broker.State{{Key: ledgerKey(name), Value: value}}, err
}

// Memo returns the stored Batch.Memo of a sink whose loop is not running.
func Memo(ctx context.Context, env connector.Env, name string) (json.RawMessage, error) {
	var l ledger
	err := l.read(ctx, env.Engine, name)
	return l.Memo, err
}
