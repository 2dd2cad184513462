package restproxy

import (
	"cmp"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/schemas"
)

// production gathers the records of one commit.
type production struct {
	proxy
	confluent.Producer
	// topic has no id if it is yet to be created.
	topic    broker.Topic
	messages []broker.Message
	began    time.Time
}

// begin reserves memory for the copies that decoding makes of a text.
func (p proxy) begin(c confluent.Producer, text []byte) (*production, error) {
	topic, err := p.topic(c)
	if broker.CodeOf(err) == broker.CodeTopicNotFound { // the router creates it, or says why not
		topic, err = broker.Topic{Name: c.Param("topic"), Config: p.Router.Defaults()}, nil
	}
	return &production{proxy: p, Producer: c, topic: topic, began: time.Now()}, cmp.Or(err, c.Reserve(int64(len(text))))
}

func (p *production) tooMany() error {
	return broker.Errorf(broker.CodeTooLarge, "the body has more than %d records; split it into several requests", p.MaxRecords())
}

// add serializes a record. Its partition may be nil.
func (p *production) add(e broker.Event, partition *int32, keys, values serializer, k, v jsontext.Value) (err error) {
	m := broker.Message{Topic: p.topic.Name, Partition: broker.AnyPartition, Event: e}
	if partition != nil {
		if err := checkPartition(p.topic, *partition); err != nil {
			return p.inRecord(err)
		}
		m.Partition = *partition
	}
	if m.Event.Key, err = p.serialize(keys, key, k); err != nil {
		return err
	}
	if m.Event.Value, err = p.serialize(values, value, v); err != nil {
		return err
	}
	if time.Since(p.began) > schemas.MaxEncodingTime {
		return schemas.ErrTooSlow
	}
	p.messages = append(p.messages, m)
	return nil
}

// inRecord has a failure name the record that is being added.
func (p *production) inRecord(err error) error {
	if e, ok := errors.AsType[*confluent.Error](confluent.Translate(err, errorCodes)); ok {
		return confluent.Errorf(e.Code, "record %d: %s", len(p.messages), e.Message)
	}
	return err
}
