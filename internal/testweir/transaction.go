package testweir

import "net/http"

// TopicEvent is an event that names its topic, as in a commit.
type TopicEvent struct {
	Topic string `json:"topic"`
	Event
}

// Ack is the acknowledgement that a commit carries.
type Ack struct {
	Group   string `json:"group"`
	Receipt string `json:"receipt"`
}

// Commit publishes and acknowledges in one step.
func (s *Server) Commit(events []TopicEvent, ack Ack) error {
	return s.Call(http.MethodPost, "/v1/commit", struct {
		Events []TopicEvent `json:"events"`
		Ack    Ack          `json:"ack"`
	}{events, ack}, nil)
}

// TransactionSpec asks for a transaction.
type TransactionSpec struct {
	Producer string `json:"producer,omitempty"`
	Group    string `json:"group,omitempty"`
	Timeout  string `json:"timeout,omitempty"`
}

// Transaction is a transaction that has begun.
type Transaction struct {
	ID string `json:"id"`

	server *Server
}

// Begin opens a transaction.
func (s *Server) Begin(spec TransactionSpec) (Transaction, error) {
	txn := Transaction{server: s}
	err := s.Call(http.MethodPost, "/v1/transactions", spec, &txn)
	return txn, err
}

// Publish adds events to the transaction.
func (x Transaction) Publish(topic string, events ...Event) error {
	return x.server.Call(http.MethodPost, "/v1/topics/"+topic+"/events?transaction="+x.ID, events, nil)
}

// Commit ends the transaction and acknowledges in the same step.
func (x Transaction) Commit(ack Ack) error {
	return x.server.Call(http.MethodPost, "/v1/transactions/"+x.ID+"/commit", struct {
		Ack Ack `json:"ack"`
	}{ack}, nil)
}
