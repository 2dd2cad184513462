package broker

import (
	"context"
	"time"
)

// The failures that only Kafka's clients can cause.
const (
	CodeCorruptBatch     Code = "corrupt_batch"     // it is cut off or fails its checksum
	CodeInvalidTime      Code = "invalid_time"      // a record's timestamp cannot be stored
	CodeUnsupportedCodec Code = "unsupported_codec" // the protocol's version is older than the codec
	CodeOffsetOutOfRange Code = "offset_out_of_range"
	CodeOutOfSequence    Code = "out_of_sequence"  // a batch does not follow its producer's last
	CodeUnknownProducer  Code = "unknown_producer" // the transactional id has no such producer id
	CodeStaleEpoch       Code = "stale_epoch"      // the producer must ask for a new epoch
	CodeProducerFenced   Code = "producer_fenced"  // a newer instance has the transactional id
	CodeInvalidTxnState  Code = "invalid_txn_state"
)

// Raw is the part of an engine that takes and serves Kafka's record batches as
// they are, with Kafka's idempotent and transactional producers. Its
// transactions are the Transactor's, but outlast a restart, since their
// producers can repeat a request safely.
type Raw interface {
	// Produce checks batches and queues those that pass, behind all of earlier
	// calls. It keeps no reference to their memory. Each is stored or refused by
	// itself. Call wait once, for the result of each, in order.
	Produce(ctx context.Context, p Produce) (wait func() []Produced)
	// FetchBatches appends durable batches to dst. It does not wait for any.
	FetchBatches(ctx context.Context, dst []byte, f BatchFetch) (Batches, error)
	// OffsetOfTime returns the first record that has a timestamp of at least
	// timeMs and lies within the isolation's limit, or an offset of -1.
	OffsetOfTime(ctx context.Context, p Partition, timeMs int64, isolation Isolation) (offset, foundMs int64, err error)
	// TruncateTo moves a partition's start up to an offset, or with -1 to its
	// end, but never into an open transaction. It returns the start.
	TruncateTo(ctx context.Context, p Partition, offset int64) (start int64, err error)

	// InitProducer returns a new producer id or, for a name that has one, its next
	// epoch, and aborts the name's open transaction. A producer that has had an
	// id gives that and its epoch, and any other the ID -1.
	InitProducer(ctx context.Context, p Producer, txnTimeout time.Duration) (Producer, error)
	// AddPartitions lets a transaction write to partitions, and AddGroup lets it
	// stage a group's offsets. Either begins one if none is open.
	AddPartitions(ctx context.Context, p Producer, partitions []Partition) error
	AddGroup(ctx context.Context, p Producer, group string) error
	// StageOffsets has offsets and state take effect if the transaction commits.
	StageOffsets(ctx context.Context, p Producer, offsets []GroupOffset, state []State) error
	// EndTxn commits or aborts the open transaction. Repeating it is harmless
	// until the next begins.
	EndTxn(ctx context.Context, p Producer, commit bool) error
	// PendingOffsets returns where a group's offsets are staged. Ask before
	// reading them: a commit stops being pending only once it shows.
	PendingOffsets(group string) map[Partition]bool
}

// Producer is one instance of a Kafka producer.
type Producer struct {
	// Name stands for the transactional id. An idempotent producer has none.
	Name  string
	ID    int64
	Epoch int16
}

// Produce is one request of a Kafka producer.
type Produce struct {
	// Producer is the Name under which transactional batches are sent.
	Producer string
	// Acks counts only for batches that have no producer id.
	Acks    Acks
	NoZstd  bool
	Batches []Batch
}

// Batch is one Kafka v2 record batch, bound for a partition.
type Batch struct {
	Partition Partition
	Bytes     []byte
}

// Produced is what became of a Batch. One that was already stored has the offset
// that it got then.
type Produced struct {
	Offset int64
	// Start is the partition's first offset.
	Start int64
	Err   error
}

// BatchFetch asks for batches from the one that holds Offset on. An Offset
// outside the partition's bounds is CodeOffsetOutOfRange.
type BatchFetch struct {
	Partition Partition
	Offset    int64
	Isolation Isolation
	// MaxBytes is also the most spare capacity of dst that is used.
	MaxBytes int
	NoZstd   bool
}

// Batches is the result of a BatchFetch.
type Batches struct {
	// Bytes is dst with whole batches appended. Where the last offsets have no
	// records, a marker of no transaction stands in, so that readers reach the end.
	Bytes []byte
	// Next is the offset after them.
	Next int64
	// Needed is set if MaxBytes was too little for the first batch, to what is enough.
	Needed int
	// Aborted lists, under ReadCommitted, the transactions whose batches among
	// them must be skipped, in the order of the first such batch.
	Aborted []AbortedTxn
	Bounds  Bounds
}

// AbortedTxn is a transaction, which stored batches have as their producer id,
// and an offset from which its records are to be skipped.
type AbortedTxn struct {
	Txn   TxnID
	First int64
}
