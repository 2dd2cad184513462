package api

import (
	"encoding/base64"
	"encoding/binary"
	"math"

	"github.com/eventweir/weir/broker"
)

// cursor is a place in every partition of a topic. The zero cursor comes before
// the topic exists.
//
// Clients keep its text across upgrades: in URL-safe base64, the topic's id,
// then the number of partitions and each one's next offset as varints.
type cursor struct {
	topic broker.TopicID
	next  []int64
}

func (c cursor) appendText(dst []byte) []byte {
	raw := append(make([]byte, 0, 128), c.topic[:]...)
	raw = binary.AppendUvarint(raw, uint64(len(c.next)))
	for _, offset := range c.next {
		raw = binary.AppendUvarint(raw, uint64(offset))
	}
	return base64.RawURLEncoding.AppendEncode(dst, raw)
}

func parseCursor(text string) (c cursor, err error) {
	malformed := invalidRequest("the last event id %.64q is not one that a stream sent; pass it unchanged, or leave it out to start afresh", text)
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) <= len(c.topic) {
		return cursor{}, malformed
	}
	var numbers []int64
	for raw = raw[copy(c.topic[:], raw):]; len(raw) > 0; {
		number, size := binary.Uvarint(raw)
		if size <= 0 || number > math.MaxInt64 {
			return cursor{}, malformed
		}
		numbers, raw = append(numbers, int64(number)), raw[size:]
	}
	if c.next = numbers[1:]; numbers[0] != int64(len(c.next)) {
		return cursor{}, malformed
	}
	return c, nil
}
