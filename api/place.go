package api

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/eventweir/weir/broker"
)

// place is what decides which gateway serves a request: a transaction or, if that
// is 0, a name. The zero value is any gateway that can commit.
type place struct {
	name string
	txn  broker.TxnID
}

func (p place) locate(ctx context.Context, engine broker.Locator) (broker.Gateway, error) {
	if p.txn == 0 {
		return engine.Locate(ctx, p.name)
	}
	gateway, err := engine.LocateTxn(ctx, p.txn)
	if broker.CodeOf(err) == broker.CodeTransactionNotFound { // which the handler says in its own words
		return broker.Gateway{}, nil
	}
	return gateway, err
}

// errMisplaced is the failure of a request that did nothing, and belongs at exchange.place.
var errMisplaced = broker.Errorf(broker.CodeNotOwner, "this request is for another gateway")

// belongsAt fails unless this gateway serves a place. A handler that returns the
// failure has its request taken there, and so must have changed nothing yet.
func (x *exchange) belongsAt(p place) error {
	if x.server.opts.Peers == nil {
		return nil
	}
	x.place = p
	gateway, err := p.locate(x.ctx, x.server.opts.Engine)
	if err == nil && gateway.IsSelf() {
		return nil
	} else if err != nil && broker.CodeOf(err) != broker.CodeUnavailable {
		return err
	}
	return errors.Join(errMisplaced, err)
}

// belongsWithGroup is belongsAt for a group that a body may name, or else for fallback.
func (x *exchange) belongsWithGroup(group string, fallback place) error {
	if group == "" {
		return x.belongsAt(fallback)
	}
	return x.belongsAt(place{name: broker.GroupName(group)})
}

// jobKinds are the parameters of a path that name a job.
var jobKinds = []string{"source", "enricher", "rule", "connector"}

// placeOf says where a request's URL puts it. Ok is false if any gateway will do.
func (x *exchange) placeOf(r *route) (_ place, ok bool, _ error) {
	if r.rule == public {
		return place{}, false, nil
	}
	if group, named := x.path.Get("group"); named {
		return place{name: broker.GroupName(group)}, true, nil
	}
	for _, kind := range jobKinds {
		if job, named := x.path.Get(kind); named {
			return place{name: broker.JobName(kind, job)}, true, nil
		}
	}
	if r.rule == ownCustomer {
		return x.placeOfCustomer()
	}
	if r.method == http.MethodGet || r.traits&placesItself != 0 {
		return place{}, false, nil
	}
	id := x.query.values.Get("transaction")
	if strings.HasPrefix(r.path, "/v1/transactions/") {
		id = x.path.ByName("id")
	}
	txn, _ := broker.ParseTxnID(id) // the handler refuses a malformed one
	return place{txn: txn}, true, nil
}

// placeOfCustomer sends thresholds to the rule's owner, which has them in memory.
// Alerts are read from their topic by any gateway, so a stream outlives a takeover.
func (x *exchange) placeOfCustomer() (_ place, ok bool, _ error) {
	rules := x.server.opts.Alerts
	if err := rules.Sync(x.ctx); err != nil {
		return place{}, false, err
	}
	rule, err := rules.Choose(x.query.values.Get("rule")) // the handler meets any error again
	_, aboutThreshold := x.path.Get("currency")
	return place{name: rules.OwnedAs(rule)}, err == nil && aboutThreshold, nil
}
