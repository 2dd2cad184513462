package broker

import "context"

// Term names one gateway's tenure of one fence. It is short, printable text.
type Term string

// Shared is what an Engine that many gateways write to adds, so that one of
// them can tell when another's commit is no longer under way.
type Shared interface {
	// Term returns the tenure under which a commit with the given owner (which
	// may be nil) and transaction (which may be 0) will be made. A commit with the
	// Owner returned is made under that tenure, or else fails with CodeFenced.
	Term(ctx context.Context, owner Owner, txn TxnID) (Term, Owner, error)
	// Ended reports that every commit of a tenure is now visible or certain to
	// fail. A commit whose outcome is unknown ends its tenure.
	Ended(ctx context.Context, term Term) (bool, error)
}

// Replicas says which brokers of a Kafka cluster hold a partition.
type Replicas struct {
	// Leader is -1 while there is none.
	Leader int32
	All    []int32
	InSync []int32
}
