package dedup

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
)

// flight is one commit's hold on its ids, in Redis.
type flight struct {
	// name is GATEWAY.NUMBER@TERM, where GATEWAY is new with each start of a process.
	name string
	term broker.Term
	era  *era
	plan *plan
	legs []leg // one for each part of the plan
}

// leg is one topic's share of a flight.
type leg struct {
	topic      broker.Topic
	generation *generation
	floors     *floors
	keys       []key
	entries    map[key]entry // what Redis had for keys
	items      []item        // what it is to store
}

func parseFlightName(name string) (gateway string, term broker.Term) {
	gateway, _, _ = strings.Cut(name, ".")
	_, text, _ := strings.Cut(name, "@")
	return gateway, broker.Term(text)
}

// manifest is what another gateway needs to settle a flight. It is encoded as the
// number of keys in 4 bytes and the keys, which shared.lua reads, and then the origins.
type manifest struct {
	keys    []key
	origins []origin
}

// origin says that whatever a flight stores in a partition lies at or after an offset.
type origin struct {
	partition broker.Partition
	offset    int64
}

const originBytes = len(broker.TopicID{}) + 4 + 8

func (f *flight) manifest() manifest {
	m := manifest{keys: f.plan.keys()}
	for i, part := range f.plan.parts {
		partitions := make([]int32, len(part.appends))
		for n, a := range part.appends {
			partitions[n] = f.plan.appends[a].Partition.Index
		}
		slices.Sort(partitions)
		for _, index := range slices.Compact(partitions) {
			m.origins = append(m.origins, origin{broker.Partition{Topic: part.topic, Index: index}, f.legs[i].floors.of(index)})
		}
	}
	return m
}

func appendManifest(dst []byte, m manifest) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(m.keys)))
	for i := range m.keys {
		dst = append(dst, m.keys[i][:]...)
	}
	for _, o := range m.origins {
		dst = append(dst, o.partition.Topic[:]...)
		dst = binary.BigEndian.AppendUint32(dst, uint32(o.partition.Index))
		dst = binary.BigEndian.AppendUint64(dst, uint64(o.offset))
	}
	return dst
}

func parseManifest(b []byte) (m manifest, ok bool) {
	if len(b) < 4 {
		return m, false
	}
	keyBytes, b := int64(binary.BigEndian.Uint32(b))*int64(len(key{})), b[4:]
	if keyBytes > int64(len(b)) || len(b[keyBytes:])%originBytes != 0 {
		return m, false
	}
	for k := range slices.Chunk(b[:keyBytes], len(key{})) {
		m.keys = append(m.keys, key(k))
	}
	for o := range slices.Chunk(b[keyBytes:], originBytes) {
		p := broker.Partition{Topic: broker.TopicID(o), Index: int32(binary.BigEndian.Uint32(o[16:]))}
		m.origins = append(m.origins, origin{p, int64(binary.BigEndian.Uint64(o[20:]))})
	}
	return m, true
}
