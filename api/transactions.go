package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
)

type beginRequest struct {
	// A name that has one open transaction at a time: this one fences the last.
	Producer string `json:"producer,omitempty" example:"ledger-1"`
	// The group whose receipt the commit will acknowledge, if any.
	Group string `json:"group,omitempty" example:"billing"`
	// When the transaction aborts by itself, up to 15m.
	Timeout *duration `json:"timeout,omitempty" swaggertype:"string" example:"60s"`
} // @name BeginRequest

type endRequest struct {
	Ack *commitAck `json:"ack,omitempty"`
} // @name TransactionCommitRequest

type transaction struct {
	ID       string `json:"id" example:"4f1c2b7e9a03d568"`
	Producer string `json:"producer,omitempty"`
	Group    string `json:"group,omitempty"`
	// The token that began it. Only that one, or an administrator's, can use it.
	TokenID string  `json:"token_id,omitempty"`
	State   string  `json:"state" enums:"open,committed,aborted,fenced,timed_out,interrupted"`
	Began   instant `json:"began" swaggertype:"string" format:"date-time"`
	Expires instant `json:"expires" swaggertype:"string" format:"date-time"`
} // @name Transaction

func describeTransaction(t broker.Transaction) transaction {
	tokenID, producer := access.SplitProducer(t.Producer)
	return transaction{
		ID: t.ID.String(), Producer: producer, TokenID: tokenID, Group: t.Group, State: string(t.State),
		Began: instant(t.Began), Expires: instant(t.Deadline),
	}
}

type transactionList struct {
	Transactions []transaction `json:"transactions"`
	// The "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
} // @name TransactionList

// @Summary Begin a transaction
// @Description Publish to it with ?transaction=ID. It aborts and fences the producer's earlier one.
// @ID beginTransaction
// @Tags transactions
// @Param request body beginRequest false "Who begins it, and for how long"
// @Success 201 {object} transaction
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/transactions [post]
func (s *Server) beginTransaction(x *exchange) error {
	request, err := decodeBody[beginRequest](x)
	if err != nil {
		return err
	}
	if request.Timeout != nil && *request.Timeout == 0 {
		return invalidRequest(`field "timeout" is zero; give a longer one, or leave it out for the default`)
	}
	spec := broker.TxnSpec{Group: request.Group}
	if spec.Producer, err = x.caller.OwnedProducer(request.Producer); err != nil {
		return err
	}
	if err := x.belongsWithGroup(spec.Group, place{}); err != nil {
		return err
	}
	if spec.Group != "" {
		if err := x.mayUseGroup(spec.Group); err != nil {
			return err
		}
	}
	assign(&spec.Timeout, (*time.Duration)(request.Timeout))
	t, err := s.opts.Engine.Begin(x.ctx, spec)
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusCreated, typeJSON, describeTransaction(t))
}

// @Summary List the open transactions, oldest first
// @ID listTransactions
// @Tags transactions
// @Param after query string false "The previous page's next"
// @Param max query int false "Transactions on a page" default(1000) minimum(1) maximum(10000)
// @Success 200 {object} transactionList
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/transactions [get]
func (s *Server) listTransactions(x *exchange) error {
	open, err := s.opts.Engine.Transactions(x.ctx)
	if err != nil {
		return err
	}
	open = slices.DeleteFunc(open, func(t broker.Transaction) bool { return !x.owns(t) })
	byAge := func(t broker.Transaction) string { return fmt.Sprintf("%012x%s", t.Began.UnixMilli(), t.ID) }
	slices.SortFunc(open, func(a, b broker.Transaction) int { return strings.Compare(byAge(a), byAge(b)) })
	open, next, err := page(&x.query, open, byAge)
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, transactionList{Transactions: convert(open, describeTransaction), Next: next})
}

// @Summary Describe a transaction that is open or has ended recently
// @ID getTransaction
// @Tags transactions
// @Param id path string true "The transaction's id"
// @Success 200 {object} transaction
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/transactions/{id} [get]
func (s *Server) getTransaction(x *exchange) error {
	t, err := s.transaction(x)
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, describeTransaction(t))
}

// @Summary Commit a transaction, and acknowledge a batch with it
// @Description Repeating it is harmless. After 409 lease_lost or already_committed the transaction is still open: abort it.
// @ID commitTransaction
// @Tags transactions
// @Param id path string true "The transaction's id"
// @Param request body endRequest false "A receipt of the transaction's group"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/transactions/{id}/commit [post]
func (s *Server) commitTransaction(x *exchange) error {
	request, err := decodeBody[endRequest](x)
	if err != nil {
		return err
	}
	id, _ := broker.ParseTxnID(x.path.ByName("id")) // a malformed one is refused below
	commit, err := s.committer(x, request.Ack, place{txn: id})
	if err != nil {
		return err
	}
	t, err := s.transaction(x)
	if err != nil {
		return err
	}
	if ack := request.Ack; ack != nil && ack.Group != t.Group {
		return invalidRequest(`transaction %s can acknowledge only the group that it named when it began; begin one with {"group": %q}`, t.ID, ack.Group)
	}
	return x.sendNoContent(s.endTransaction(x.ctx, t.ID, commit))
}

// endTransaction commits a transaction. If that fails and the transaction has
// ended, how it ended is the answer: a repeat may trip first on its receipt,
// which the earlier try used or a restart voided.
func (s *Server) endTransaction(ctx context.Context, id broker.TxnID, commit commitFunc) error {
	_, err := commit(ctx, broker.Commit{Txn: id, End: true})
	if err == nil || broker.CodeOf(err) == broker.CodeOutcomeUnknown {
		return err
	}
	switch t, lookupErr := s.opts.Engine.Transaction(ctx, id); {
	case lookupErr != nil:
		return lookupErr
	case t.State == broker.TxnOpen:
		return err
	case t.State == broker.TxnCommitted:
		return nil
	default:
		return t.Err()
	}
}

// @Summary Abort a transaction
// @Description Repeating it is harmless.
// @ID abortTransaction
// @Tags transactions
// @Param id path string true "The transaction's id"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/transactions/{id}/abort [post]
func (s *Server) abortTransaction(x *exchange) error {
	if _, err := decodeBody[struct{}](x); err != nil {
		return err
	}
	t, err := s.transaction(x)
	if err != nil {
		return err
	}
	return x.sendNoContent(s.opts.Engine.Abort(x.ctx, t.ID))
}

// transaction finds the transaction that the path names.
func (s *Server) transaction(x *exchange) (broker.Transaction, error) {
	id, err := broker.ParseTxnID(x.path.ByName("id"))
	if err != nil {
		return broker.Transaction{}, err
	}
	return x.ownTransaction(id)
}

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
