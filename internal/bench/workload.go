package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/http"
)

// The workload of every measure.
const (
	valueBytes = 255
	partitions = 8
	keys       = 1000
	topicPath  = "/v1/topics/bench"
)

// shape is a kind of publishing load.
type shape struct {
	connections int
	events      int  // in a request
	ids         bool // whether the client gives each event an id
}

var (
	single = shape{connections: 64, events: 1}
	batch  = shape{connections: 16, events: 100}
)

func (s shape) String() string { return fmt.Sprintf("%d connections x %d", s.connections, s.events) }

// newValue returns a JSON object with the mix of fields that an order has.
func newValue() []byte {
	value := fmt.Appendf(nil, `{"order":%d,"customer":"c-%06d","total":%d.%02d,"currency":"EUR","paid":true,`+
		`"items":[{"sku":"A-%05d","quantity":2},{"sku":"B-%05d","quantity":1}],"note":"`,
		rand.Int32(), rand.IntN(1e6), rand.IntN(1000), rand.IntN(100), rand.IntN(1e5), rand.IntN(1e5))
	for len(value) < valueBytes-len(`"}`) {
		value = append(value, byte('a'+rand.IntN(26)))
	}
	return append(value, `"}`...)
}

const idPlaceholder = "00000000-0000-4000-8000-000000000000"

// publication is a prebuilt publish request.
type publication struct {
	request []byte
	ids     [][]byte // the parts of request that are event ids
}

func newPublication(s shape) publication {
	id := ""
	if s.ids {
		id = `"id":"` + idPlaceholder + `",`
	}
	events := make([][]byte, s.events)
	for i := range events {
		events[i] = fmt.Appendf(nil, `{%s"key":"customer-%d","value":%s}`, id, rand.IntN(keys), newValue())
	}
	body := events[0]
	if len(events) > 1 {
		body = fmt.Appendf(nil, "[%s]", bytes.Join(events, []byte(",")))
	}
	p := publication{request: newRequest(http.MethodPost, topicPath+"/events", body)}
	for rest := p.request; ; {
		i := bytes.Index(rest, []byte(idPlaceholder))
		if i < 0 {
			return p
		}
		p.ids, rest = append(p.ids, rest[i:i+len(idPlaceholder)]), rest[i+len(idPlaceholder):]
	}
}

// renewIDs overwrites each id, in place, with another that has 80 random bits.
func (p publication) renewIDs() {
	var random [8]byte
	for _, id := range p.ids {
		binary.BigEndian.PutUint64(random[:], rand.Uint64())
		hex.Encode(id, random[:4])
		binary.BigEndian.PutUint64(random[:], rand.Uint64())
		hex.Encode(id[24:], random[:6])
	}
}

// countEvents counts the results of a publish or the events of a poll without
// parsing them. No value of the workload has a field named offset.
func countEvents(reply []byte) int { return bytes.Count(reply, []byte(`"offset":`)) }

func createTopic(addr string) error {
	_, err := call[struct{}](addr, http.MethodPut, topicPath, fmt.Sprintf(`{"partitions": %d}`, partitions))
	return err
}

// storedEvents asks Weir how many events the topic holds.
func storedEvents(addr string) (int64, error) { return eventsIn(addr, topicPath) }

func eventsIn(addr, path string) (n int64, _ error) {
	topic, err := call[struct{ Offsets []struct{ Start, End int64 } }](addr, http.MethodGet, path, "")
	for _, p := range topic.Offsets {
		n += p.End - p.Start
	}
	return n, err
}
