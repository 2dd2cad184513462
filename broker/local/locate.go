package local

import (
	"context"

	"github.com/eventweir/weir/broker"
)

// Locate implements broker.Locator. A data directory has one gateway.
func (*Engine) Locate(context.Context, string) (broker.Gateway, error) { return broker.Gateway{}, nil }

// LocateTxn implements broker.Locator.
func (*Engine) LocateTxn(context.Context, broker.TxnID) (broker.Gateway, error) {
	return broker.Gateway{}, nil
}

// WatchLocations implements broker.Locator. They never change.
func (*Engine) WatchLocations(chan<- struct{}) (stop func()) { return func() {} }

// TopicDefaults implements broker.Engine.
func (*Engine) TopicDefaults() broker.TopicConfig { return broker.DefaultTopicConfig() }

// Replicas implements broker.Engine. There are none.
func (*Engine) Replicas(context.Context, broker.TopicID) ([]broker.Replicas, error) { return nil, nil }
