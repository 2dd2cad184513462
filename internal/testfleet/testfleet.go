// Package testfleet lets several gateways in one test share one engine, with
// ownership that moves exactly when the test says.
package testfleet

import (
	"context"
	"sync"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// Fleet gives every name and every transaction to one gateway at a time.
type Fleet struct {
	engine broker.Engine
	moved  watch.Set

	mu     sync.Mutex
	leader string // "" while names are changing hands
	owners []broker.Owner
}

// New shares an engine, which the caller closes. Nobody owns anything until MoveTo.
func New(engine broker.Engine) *Fleet { return &Fleet{engine: engine} }

// MoveTo fences every owner, and gives all names to the gateway at url, or to none for "".
func (f *Fleet) MoveTo(url string) {
	f.mu.Lock()
	for _, owner := range f.owners {
		owner.Release()
	}
	f.leader, f.owners = url, nil
	f.mu.Unlock()
	f.moved.Wake("")
}

// Gateway returns the engine as the gateway at url sees it.
func (f *Fleet) Gateway(url string) broker.Engine { return view{f.engine, f, url} }

type view struct {
	broker.Engine
	fleet *Fleet
	url   string
}

var errNotOwner = broker.Errorf(broker.CodeNotOwner, "another gateway owns it")

func (v view) Locate(context.Context, string) (broker.Gateway, error) {
	v.fleet.mu.Lock()
	defer v.fleet.mu.Unlock()
	switch v.fleet.leader {
	case "":
		return broker.Gateway{}, broker.Errorf(broker.CodeUnavailable, "it is changing hands")
	case v.url:
		return broker.Gateway{}, nil
	}
	return broker.Gateway{URL: v.fleet.leader}, nil
}

func (v view) LocateTxn(ctx context.Context, _ broker.TxnID) (broker.Gateway, error) {
	return v.Locate(ctx, "")
}

func (v view) WatchLocations(wake chan<- struct{}) (stop func()) { return v.fleet.moved.Add("", wake) }

func (v view) Own(ctx context.Context, name string) (broker.Owner, error) {
	v.fleet.mu.Lock()
	defer v.fleet.mu.Unlock()
	if v.fleet.leader != v.url {
		return nil, errNotOwner
	}
	owner, err := v.Engine.Own(ctx, name)
	if err == nil {
		v.fleet.owners = append(v.fleet.owners, owner)
	}
	return owner, err
}

func (v view) Close() error { return nil }
