package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// The workload of every measure.
const (
	valueBytes = 255
	partitions = 8
	keys       = 1000
	topicName  = "bench"
	topicPath  = "/v1/topics/" + topicName
)

// shape is a kind of publishing load.
type shape struct {
	connections int
	events      int    // in a request
	keys        int    // to choose among; with 0, each event has a new one
	ids         bool   // whether the client gives each event an id
	stamped     bool   // whether each value says when it was due
	token       string // that each request carries
	topic       string // unless it is the workload's own
}

var (
	single = shape{connections: 64, events: 1, keys: keys}
	batch  = shape{connections: 16, events: 100, keys: keys}
)

func (s shape) String() string { return fmt.Sprintf("%d connections x %d", s.connections, s.events) }

func (s shape) withIDs() shape {
	s.ids = true
	return s
}

func (s shape) withKeys(n int) shape {
	s.keys = n
	return s
}

// rotation is how many different requests a connection prepares.
const rotation = 16

// event is what every peer is given to store.
type event struct {
	key       string
	partition int // for peers that do not derive one from the key
	value     []byte
}

func newEvents(s shape) []event {
	events := make([]event, s.events)
	for i := range events {
		events[i] = event{key: uniquePlaceholder, value: newValue()}
		if s.keys > 0 {
			customer := rand.IntN(s.keys)
			events[i].key, events[i].partition = fmt.Sprint("customer-", customer), customer%partitions
		}
		if s.stamped {
			copy(events[i].value[valueBytes-len(stampPlaceholder+`"}`):], stampPlaceholder)
		}
	}
	return events
}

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

const (
	uniquePlaceholder = "00000000-0000-4000-8000-000000000000"
	// A stamp is a duration in hexadecimal. Nothing else in a request or a poll's reply has its mark.
	stampMark        = "@"
	stampDigits      = 16
	stampPlaceholder = stampMark + "ffffffffffffffff"
)

// publication is a prebuilt publish request.
type publication struct {
	request []byte
	unique  [][]byte // the parts of request that must never repeat
	stamps  [][]byte
}

func newPublication(s shape) publication {
	id := ""
	if s.ids {
		id = `"id":"` + uniquePlaceholder + `",`
	}
	var events [][]byte
	for _, e := range newEvents(s) {
		events = append(events, fmt.Appendf(nil, `{%s"key":%q,"value":%s}`, id, e.key, e.value))
	}
	body := events[0]
	if len(events) > 1 {
		body = fmt.Appendf(nil, "[%s]", bytes.Join(events, []byte(",")))
	}
	request := authorized(newRequest(http.MethodPost, "/v1/topics/"+cmp.Or(s.topic, topicName)+"/events", body), s.token)
	return publication{request, occurrences(request, uniquePlaceholder), occurrences(request, stampPlaceholder)}
}

// occurrences returns the parts of b that hold text.
func occurrences(b []byte, text string) (parts [][]byte) {
	for {
		i := bytes.Index(b, []byte(text))
		if i < 0 {
			return parts
		}
		parts, b = append(parts, b[i:i+len(text)]), b[i+len(text):]
	}
}

func (p publication) stamp(due time.Duration) {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(due))
	for _, stamp := range p.stamps {
		hex.Encode(stamp[len(stampMark):], raw[:])
	}
}

// stampsIn appends the stamps of the events in a poll's reply.
func stampsIn(stamps []time.Duration, reply []byte) ([]time.Duration, error) {
	for {
		_, rest, found := bytes.Cut(reply, []byte(stampMark))
		if !found {
			return stamps, nil
		}
		var raw [8]byte
		if _, err := hex.Decode(raw[:], rest[:min(len(rest), stampDigits)]); err != nil {
			return nil, fmt.Errorf("read the stamp %.16q: %w", rest, err)
		}
		stamps, reply = append(stamps, time.Duration(binary.BigEndian.Uint64(raw[:]))), rest
	}
}

// renew overwrites each unique part, in place, with another that has 80 random bits.
func (p publication) renew() {
	var random [8]byte
	for _, id := range p.unique {
		binary.BigEndian.PutUint64(random[:], rand.Uint64())
		hex.Encode(id, random[:4])
		binary.BigEndian.PutUint64(random[:], rand.Uint64())
		hex.Encode(id[24:], random[:6])
	}
}

// countEvents counts the results of a publish or the events of a poll without
// parsing them. No value of the workload has a field named offset.
func countEvents(reply []byte) int { return bytes.Count(reply, []byte(`"offset":`)) }

func createTopic(addr string) error { return setPartitions(addr, partitions) }

func setPartitions(addr string, n int) error {
	_, err := call[struct{}](addr, http.MethodPut, topicPath, fmt.Sprintf(`{"partitions": %d}`, n))
	return err
}

// topicDescription is what Weir says of a topic.
type topicDescription struct {
	Bytes   int64
	Offsets []struct{ Partition, Start, End int64 }
}

func (t topicDescription) events() (n int64) {
	for _, p := range t.Offsets {
		n += p.End - p.Start
	}
	return n
}

// storedEvents asks Weir how many events the topic holds.
func storedEvents(addr string) (int64, error) { return eventsIn(addr, topicPath) }

func eventsIn(addr, path string) (int64, error) {
	topic, err := call[topicDescription](addr, http.MethodGet, path, "")
	return topic.events(), err
}
