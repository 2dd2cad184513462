package api

import (
	"crypto/rand"
	"strings"

	"github.com/eventweir/weir/broker"
)

// A transaction belongs to the token that began it. The engine learns of that
// through the producer's name, "token:ID/NAME", which also keeps one token from
// fencing another's producer. A transaction with no producer gets "token:ID#RANDOM".
const (
	ownedMark = "token:"
	// maxOwnedProducerBytes leaves room in a label for the mark and an id.
	maxOwnedProducerBytes = 200
)

// ownedProducer returns the name under which the engine knows a caller's producer.
func (x *exchange) ownedProducer(name string) (string, error) {
	switch {
	case x.caller.ID == "":
		return name, nil
	case name == "":
		return ownedMark + x.caller.ID + "#" + rand.Text(), nil
	case len(name) > maxOwnedProducerBytes:
		return "", broker.Errorf(broker.CodeInvalidName, "the producer's name is %d bytes long; the limit is %d", len(name), maxOwnedProducerBytes)
	}
	return ownedMark + x.caller.ID + "/" + name, broker.CheckLabel("producer", name)
}

// splitProducer reverses ownedProducer.
func splitProducer(stored string) (tokenID, name string) {
	rest, owned := strings.CutPrefix(stored, ownedMark)
	end := strings.IndexAny(rest, "/#")
	switch {
	case !owned || end < 0:
		return "", stored
	case rest[end] == '#':
		return rest[:end], ""
	}
	return rest[:end], rest[end+1:]
}

func (x *exchange) owns(t broker.Transaction) bool {
	tokenID, _ := splitProducer(t.Producer)
	return x.caller.Admin || tokenID != "" && tokenID == x.caller.ID
}

// ownTransaction answers for another token's transaction as for one that does not exist.
func (x *exchange) ownTransaction(id broker.TxnID) (broker.Transaction, error) {
	t, err := x.server.opts.Engine.Transaction(x.ctx, id)
	if !x.caller.Admin && (broker.CodeOf(err) == broker.CodeTransactionNotFound || err == nil && !x.owns(t)) {
		return broker.Transaction{}, broker.Errorf(broker.CodeTransactionNotFound, "this token has no transaction %s that is open or has ended recently", id)
	}
	return t, err
}
