package broker

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

// The failures of transactions. A fenced one fails with CodeFenced.
const (
	CodeTransactionNotFound  Code = "transaction_not_found"
	CodeTransactionAborted   Code = "transaction_aborted"
	CodeTransactionCommitted Code = "transaction_committed"
	// CodeIDPending means that another open transaction holds an event's id.
	CodeIDPending Code = "id_pending"
)

// Limits on a transaction.
const (
	DefaultTxnTimeout = time.Minute
	MaxTxnTimeout     = 15 * time.Minute
)

// Transactor is the part of an Engine that runs transactions over many commits.
// Records are added, and the transaction committed, by Commit.Txn and Commit.End.
type Transactor interface {
	// Begin opens a transaction, and aborts and fences the producer's earlier one.
	Begin(ctx context.Context, spec TxnSpec) (Transaction, error)
	// Abort ends a transaction without its records. Repeating it is harmless.
	Abort(ctx context.Context, id TxnID) error
	// Transaction finds one that is open or has ended recently.
	Transaction(ctx context.Context, id TxnID) (Transaction, error)
	// Transactions lists the open ones, oldest first.
	Transactions(ctx context.Context) ([]Transaction, error)
	// Fate tells whether the record that a transaction wrote at an offset is
	// TxnOpen, TxnCommitted or TxnAborted, however long ago that was. Where
	// the log has lost all trace of it, the answer is TxnAborted.
	Fate(ctx context.Context, id TxnID, p Partition, offset int64) (TxnState, error)
}

// TxnID identifies one transaction for all time, so that a delayed request
// cannot reach its producer's next. It is random and positive; 0 is none.
type TxnID int64

func (id TxnID) String() string { return fmt.Sprintf("%016x", int64(id)) }

// ParseTxnID reverses TxnID.String.
func ParseTxnID(text string) (TxnID, error) {
	id, err := strconv.ParseUint(text, 16, 63)
	if err != nil || id == 0 {
		return 0, Errorf(CodeTransactionNotFound, "there is no transaction %.40q; use the id that POST /v1/transactions returned", text)
	}
	return TxnID(id), nil
}

// TxnSpec asks for a transaction.
type TxnSpec struct {
	// Producer, if set, is a name that has one open transaction at a time.
	Producer string
	// Group is the consumer group whose receipt the transaction may commit.
	Group string
	// Timeout is when it aborts by itself; 0 selects DefaultTxnTimeout.
	Timeout time.Duration
}

// Validate reports the first field that is out of bounds.
func (s TxnSpec) Validate() error {
	switch {
	case s.Timeout < 0 || s.Timeout > MaxTxnTimeout:
		return Errorf(CodeInvalidRequest, "timeout is %s; it can be up to 15m", s.Timeout)
	case s.Group != "":
		if err := CheckName("group", s.Group); err != nil {
			return err
		}
	}
	return CheckLabel("producer", s.Producer)
}

// Transaction describes a transaction.
type Transaction struct {
	ID       TxnID
	Producer string
	Group    string
	Began    time.Time
	Deadline time.Time
	State    TxnState
}

// TxnState says whether and how a transaction has ended.
type TxnState string

// The states. All after TxnAborted are aborts too.
const (
	TxnOpen        TxnState = "open"
	TxnCommitted   TxnState = "committed"
	TxnAborted     TxnState = "aborted"
	TxnFenced      TxnState = "fenced"
	TxnTimedOut    TxnState = "timed_out"
	TxnInterrupted TxnState = "interrupted" // by a restart or a takeover
)

// Err explains why nothing more can be done in a transaction, or is nil if it is open.
func (t Transaction) Err() error {
	const remedy = "none of its events will be delivered; begin a new one"
	switch t.State {
	case TxnOpen:
		return nil
	case TxnCommitted:
		return Errorf(CodeTransactionCommitted, "transaction %s has already been committed; this request stored nothing", t.ID)
	case TxnFenced:
		return Errorf(CodeFenced, "transaction %s was aborted when producer %q began a newer one; this instance of it should stop", t.ID, t.Producer)
	case TxnTimedOut:
		return Errorf(CodeTransactionAborted, "transaction %s passed its timeout of %s and %s", t.ID, t.Deadline.Sub(t.Began), remedy)
	case TxnInterrupted:
		return Errorf(CodeTransactionAborted, "transaction %s was aborted by a restart and %s", t.ID, remedy)
	default:
		return Errorf(CodeTransactionAborted, "transaction %s was aborted and %s", t.ID, remedy)
	}
}
