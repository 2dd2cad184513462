package kafkawire

import "github.com/eventweir/weir/broker"

// Raw is the local engine's interface for record batches as Kafka clients send and read them.
type Raw interface {
	broker.Engine
}

// dataPath is what the Server keeps for producers, fetches and transactions.
type dataPath struct{}

// dataHandlers serve records and transactions.
func dataHandlers() []*handler { return nil }

// pendingOffsets returns the partitions in which an open transaction holds offsets of a group.
func (s *Server) pendingOffsets(string) []broker.Partition { return nil }

// truncate durably moves a partition's start up to an offset, and returns the start.
func (r *request) truncate(broker.Partition, int64) (int64, error) {
	return 0, broker.Errorf(broker.CodeInvalidRequest, "records cannot be deleted by offset")
}
