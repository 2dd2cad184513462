package thresholds

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/eventweir/weir/alerts/internal/decimal"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
)

const fetchRecords, fetchBytes = 4096, 1 << 20

// staleAfter is how long a copy may lie unused, as while another gateway owns the
// rule, before it is read afresh: compaction may have taken a tombstone meanwhile.
const staleAfter = 5 * time.Minute

// MaxCurrencies bounds what one customer can make a Topic hold in memory.
const MaxCurrencies = 256

// Topic keeps thresholds in a compacted topic, and a copy of them in memory. A
// record's key is ["customer","currency"] and its value {"amount":"500.00"}.
// The topic has one partition, so the latest record for a key is beyond doubt.
type Topic struct {
	engine broker.Engine
	name   string
	config broker.TopicConfig

	mu      sync.Mutex
	id      broker.TopicID
	next    int64
	usedAt  time.Time
	amounts map[string][]inCurrency // by customer
}

type inCurrency struct{ currency, amount string }

type storedThreshold struct {
	Amount json.Number `json:"amount"`
}

// NewTopic returns a store whose topic is created by the first Put.
func NewTopic(engine broker.Engine, name string, defaults broker.TopicConfig) *Topic {
	defaults.Partitions, defaults.Compact = 1, true
	defaults.Retention, defaults.RetentionBytes = broker.Forever, 0
	return &Topic{engine: engine, name: name, config: defaults}
}

// Put implements Store.
func (t *Topic) Put(ctx context.Context, key Key, amount decimal.Decimal) (string, error) {
	old, err := t.Get(ctx, key)
	if err != nil {
		return "", err
	}
	if old == "" && t.currencies(key.Customer) >= MaxCurrencies {
		return "", broker.Errorf(broker.CodeLimitReached, "customer %q has thresholds in %d currencies, the limit; delete one", key.Customer, MaxCurrencies)
	}
	return amount.String(), t.append(ctx, key, []byte(`{"amount":"`+amount.String()+`"}`))
}

func (t *Topic) currencies(customer string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.amounts[customer])
}

// Delete implements Store.
func (t *Topic) Delete(ctx context.Context, key Key) error {
	if amount, err := t.Get(ctx, key); err != nil || amount == "" {
		return err
	}
	return t.append(ctx, key, nil)
}

func (t *Topic) append(ctx context.Context, key Key, value []byte) error {
	topic, err := broker.EnsureTopic(ctx, t.engine, t.name, t.config)
	if err != nil {
		return err
	}
	if err := checkPartitions(topic); err != nil {
		return err
	}
	encodedKey, err := json.Marshal([2]string{key.Customer, key.Currency})
	if err != nil {
		return err
	}
	_, err = t.engine.Commit(ctx, broker.Commit{Appends: []broker.Append{{
		Partition: broker.Partition{Topic: topic.ID},
		Event:     broker.Event{ID: uuid.NewString(), Time: time.Now(), Key: encodedKey, Value: value, JSON: value != nil},
	}}})
	if err == nil {
		_ = t.CatchUp(ctx) // before compaction can take a tombstone; the next read reports any failure
	}
	return err
}

// Get implements Store.
func (t *Topic) Get(ctx context.Context, key Key) (string, error) {
	err := t.CatchUp(ctx)
	return t.Lookup(key), err
}

// Lookup is Get as of the last CatchUp.
func (t *Topic) Lookup(key Key) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, own := range t.amounts[key.Customer] {
		if own.currency == key.Currency {
			return own.amount
		}
	}
	return ""
}

// CatchUp reads every change that was committed before the call. It holds the lock
// while it fetches, since a Lookup in a half-read copy would miss thresholds.
func (t *Topic) CatchUp(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	topic, err := t.engine.Topic(ctx, t.name)
	if broker.CodeOf(err) == broker.CodeTopicNotFound {
		t.id, t.amounts = broker.TopicID{}, nil
		return nil
	} else if err != nil {
		return err
	}
	if err := checkPartitions(topic); err != nil {
		return err
	}
	if topic.ID != t.id || time.Since(t.usedAt) > staleAfter {
		t.id, t.next, t.amounts = topic.ID, 0, map[string][]inCurrency{}
	}
	defer func() { t.usedAt = time.Now() }()
	for {
		fetched, err := t.engine.Fetch(ctx, broker.Fetch{
			Partition: broker.Partition{Topic: t.id}, Offset: t.next, MaxRecords: fetchRecords, MaxBytes: fetchBytes,
		})
		if err != nil {
			return err
		}
		for i := range fetched.Records {
			t.apply(&fetched.Records[i].Event)
		}
		if t.next = max(t.next, fetched.Next); t.next >= fetched.Bounds.Stable {
			return nil
		}
	}
}

// apply keeps a value that it cannot read as it is, so that the customer's
// transactions are dead-lettered and not judged by a threshold they replaced.
func (t *Topic) apply(e *broker.Event) {
	var parts [2]string
	if json.Unmarshal(e.Key, &parts) != nil {
		return
	}
	customer, currency := parts[0], parts[1]
	own := slices.DeleteFunc(t.amounts[customer], func(old inCurrency) bool { return old.currency == currency })
	if e.Value != nil {
		var stored storedThreshold
		if json.Unmarshal(e.Value, &stored) != nil || stored.Amount == "" {
			stored.Amount = "unreadable"
		}
		own = append(own, inCurrency{currency, stored.Amount.String()})
	}
	if t.amounts[customer] = own; len(own) == 0 {
		delete(t.amounts, customer)
	}
}

func checkPartitions(topic broker.Topic) error {
	if topic.Config.Partitions != 1 {
		return broker.Errorf(supervise.CodeUnusable,
			"topic %q has %d partitions, and thresholds need exactly one; delete it and set them again", topic.Name, topic.Config.Partitions)
	}
	return nil
}
