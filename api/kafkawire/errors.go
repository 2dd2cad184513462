package kafkawire

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// kafkaErrors gives Kafka's nearest error for each of Weir's. What matters most is
// whether a client will retry it.
var kafkaErrors = map[broker.Code]*kerr.Error{
	broker.CodeInvalidRequest: kerr.InvalidRequest,
	broker.CodeInvalidName:    kerr.InvalidTopicException,
	broker.CodeInvalidEvent:   kerr.InvalidRecord,
	broker.CodeInvalidConfig:  kerr.InvalidConfig,
	broker.CodeTooLarge:       kerr.MessageTooLarge,
	broker.CodeLimitReached:   kerr.PolicyViolation,

	broker.CodeTopicNotFound:     kerr.UnknownTopicOrPartition,
	broker.CodePartitionNotFound: kerr.UnknownTopicOrPartition,
	broker.CodeTopicExists:       kerr.TopicAlreadyExists,
	broker.CodeFenced:            kerr.InvalidProducerEpoch,

	broker.CodeOverloaded:     kerr.NotEnoughReplicas, // retried, and means that nothing was stored
	broker.CodeUnavailable:    kerr.NotLeaderForPartition,
	broker.CodeDiskFull:       kerr.KafkaStorageError,
	broker.CodeOutcomeUnknown: kerr.RequestTimedOut,
	broker.CodeDataDamaged:    kerr.KafkaStorageError,

	broker.CodeTransactionNotFound:  kerr.InvalidTxnState,
	broker.CodeTransactionAborted:   kerr.InvalidTxnState,
	broker.CodeTransactionCommitted: kerr.InvalidTxnState,

	broker.CodeCorruptBatch:     kerr.CorruptMessage,
	broker.CodeInvalidTime:      kerr.InvalidTimestamp,
	broker.CodeUnsupportedCodec: kerr.UnsupportedCompressionType,
	broker.CodeOffsetOutOfRange: kerr.OffsetOutOfRange,
	broker.CodeOutOfSequence:    kerr.OutOfOrderSequenceNumber,
	broker.CodeUnknownProducer:  kerr.InvalidProducerIDMapping,
	broker.CodeStaleEpoch:       kerr.InvalidProducerEpoch,
	broker.CodeProducerFenced:   kerr.InvalidProducerEpoch, // see producerCode
	broker.CodeInvalidTxnState:  kerr.InvalidTxnState,

	groups.CodeGroupNotFound: kerr.GroupIDNotFound,
	groups.CodeGroupInUse:    kerr.InconsistentGroupProtocol,
	groups.CodePushGroup:     kerr.InconsistentGroupProtocol,
}

// refusal is one of Kafka's errors, with a message of Weir's.
type refusal struct {
	kind    *kerr.Error
	message string
}

func (e *refusal) Error() string { return e.message }

func (e *refusal) Unwrap() error { return e.kind }

func refusef(kind *kerr.Error, format string, args ...any) error {
	return &refusal{kind: kind, message: fmt.Sprintf(format, args...)}
}

// kindOf returns nil for an error that no client can act on.
func kindOf(err error) *kerr.Error {
	if kind, ok := errors.AsType[*kerr.Error](err); ok {
		return kind
	}
	if e, ok := errors.AsType[*broker.Error](err); ok {
		if e.Transient {
			return kafkaErrors[broker.CodeOverloaded]
		}
		return kafkaErrors[e.Code]
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return kerr.RequestTimedOut
	}
	return nil
}

// code returns the error code for a reply: 0 for nil, and that of a *kerr.Error as it is.
func (r *request) code(err error) int16 {
	if err == nil {
		return 0
	}
	kind := kindOf(err)
	if kind == nil {
		r.server.opts.Logger.Error("a Kafka request failed", "request", r.handler.name, "error", err)
		return kerr.UnknownServerError.Code
	}
	return kind.Code
}

// coordinatorCode is code for a request to the coordinator of a group or transaction,
// where clients retry other errors than they do at a partition.
func (r *request) coordinatorCode(err error) int16 {
	switch code := r.code(err); code {
	case kerr.NotEnoughReplicas.Code, kerr.NotLeaderForPartition.Code, kerr.KafkaStorageError.Code, kerr.RequestTimedOut.Code:
		return kerr.CoordinatorNotAvailable.Code
	default:
		return code
	}
}

// outcome returns the code and the message for a reply that has both.
func (r *request) outcome(err error) (code int16, message *string) {
	switch {
	case err == nil:
		return 0, nil
	case kindOf(err) == nil:
		return r.code(err), new("Weir failed; its log says why")
	}
	return r.code(err), new(fmt.Sprintf("%.1000s", err))
}
