package api

import (
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
)

func (x *exchange) owns(t broker.Transaction) bool {
	tokenID, _ := access.SplitProducer(t.Producer)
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
