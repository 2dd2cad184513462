package alerts

import (
	"cmp"
	"sync"

	"github.com/eventweir/weir/alerts/internal/thresholds"
	"github.com/eventweir/weir/broker"
)

// stores holds each rule's store of thresholds, from its first use. They outlive
// the rule's runs, since customers set thresholds while it is paused too.
type stores struct {
	engine   broker.Engine
	defaults broker.TopicConfig
	closing  sync.WaitGroup

	mu     sync.Mutex
	topics map[string]*thresholds.Topic
	tables map[string]openTable // nil once closed
}

type openTable struct {
	*thresholds.Table
	setting Table
}

func newStores(engine broker.Engine, defaults broker.TopicConfig) *stores {
	return &stores{engine: engine, defaults: defaults, topics: map[string]*thresholds.Topic{}, tables: map[string]openTable{}}
}

func (s *stores) topic(rule string) *thresholds.Topic {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics[rule] == nil {
		s.topics[rule] = thresholds.NewTopic(s.engine, thresholdsTopic(rule), s.defaults)
	}
	return s.topics[rule]
}

func (s *stores) table(rule string, setting Table) (*thresholds.Table, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables == nil {
		return nil, broker.Errorf(broker.CodeUnavailable, "Weir is shutting down; retry once it is back")
	}
	if open, ok := s.tables[rule]; ok && open.setting == setting {
		return open.Table, nil
	}
	s.closeTable(rule)
	table, err := thresholds.OpenTable(setting.location())
	if err == nil {
		s.tables[rule] = openTable{table, setting}
	}
	return table, err
}

// closeTable does not wait for the calls under way, since mu is held.
func (s *stores) closeTable(rule string) {
	if open, ok := s.tables[rule]; ok {
		delete(s.tables, rule)
		s.closing.Go(open.Close)
	}
}

func (s *stores) forget(rule string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.topics, rule)
	s.closeTable(rule)
}

func (s *stores) close() {
	defer s.closing.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for rule := range s.tables {
		s.closeTable(rule)
	}
	s.tables = nil
}

func (t Table) location() thresholds.Location {
	return thresholds.Location{
		DSN: t.Postgres, Table: t.Table,
		Customer: cmp.Or(t.CustomerColumn, "customer_id"), Currency: cmp.Or(t.CurrencyColumn, "currency"), Amount: cmp.Or(t.AmountColumn, "amount"),
	}
}
