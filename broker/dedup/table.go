package dedup

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"unsafe"
)

const (
	slotBytes = 1 + int64(unsafe.Sizeof(item{}))
	minSlots  = 16
)

// table is a hash table of fixed size, with linear probing and no deletion: it
// is never rehashed, and is dropped whole.
//
// Most lookups miss, and a miss reads only tags, a byte a slot, which stay in
// the processor's caches long after the items have outgrown them.
type table struct {
	tags  []byte // 0 in an empty slot
	items []item
	count int
	// scatter is random and odd, so that ids cannot be chosen to crowd together.
	scatter uint64
	// firstMillis is the arrival of the first item put, and latestMillis the latest.
	firstMillis, latestMillis int64
}

func newTable(slots int) *table {
	return &table{tags: make([]byte, slots), items: make([]item, slots), scatter: rand.Uint64() | 1}
}

func (t *table) bytes() int64 { return int64(len(t.tags)) * slotBytes }

// full leaves a quarter of the slots empty, which keeps probes short and finite.
func (t *table) full() bool { return t.count >= len(t.tags)/4*3 }

func tagOf(k *key) byte { return max(k[8], 1) }

// find returns the slot that holds k, or else the empty one where it belongs.
func (t *table) find(k *key) (slot int, ok bool) {
	tags, tag := t.tags, tagOf(k)
	home, _ := bits.Mul64(binary.LittleEndian.Uint64(k[:])*t.scatter, uint64(len(tags)))
	for slot = int(home); tags[slot] != 0; {
		if tags[slot] == tag && t.items[slot].key == *k {
			return slot, true
		}
		if slot++; slot == len(tags) {
			slot = 0
		}
	}
	return slot, false
}

// put adds an item to a table that is not full.
func (t *table) put(it *item) {
	if t.count == 0 {
		t.firstMillis = it.arrivalMillis
	}
	t.latestMillis = max(t.latestMillis, it.arrivalMillis)
	slot, ok := t.find(&it.key)
	if !ok {
		t.tags[slot] = tagOf(&it.key)
		t.count++
	} else if t.items[slot].arrivalMillis > it.arrivalMillis {
		return
	}
	t.items[slot] = *it
}
