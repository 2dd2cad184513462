package dedup

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"unsafe"
)

const (
	// slotsPerFilterWord lets about 1 in 200 absent keys through a full filter.
	slotsPerFilterWord = 4
	// slotBytes is an item, its two links and its share of the filter.
	slotBytes = int64(unsafe.Sizeof(item{})) + 4 + 4 + 8/slotsPerFilterWord
	minSlots  = 16
	maxSlots  = 1 << 24
)

// table is a chained hash table of fixed size, in arrays without pointers. It is
// never rehashed and nothing is deleted from it: it is dropped whole.
//
// Nearly every lookup is for a new id and goes to every table of the topic, so
// a Bloom filter answers it with one load and a branch that is easy to predict.
type table struct {
	filter []uint64
	items  []item
	// A link is 1 + an index into items, or 0 at the end of a chain.
	heads, next []uint32
	// scatter is random and odd, so that ids cannot be chosen to share a chain.
	scatter uint64
	// latestMillis is the latest arrival of any item.
	latestMillis int64
}

func newTable(slots int) *table {
	return &table{
		filter:  make([]uint64, slots/slotsPerFilterWord),
		items:   make([]item, 0, slots),
		heads:   make([]uint32, slots),
		next:    make([]uint32, slots),
		scatter: rand.Uint64() | 1,
	}
}

func (t *table) bytes() int64 { return int64(cap(t.items)) * slotBytes }

func (t *table) full() bool { return len(t.items) == cap(t.items) }

// place maps a key to one of n places.
func (t *table) place(k *key, n int) uint64 {
	place, _ := bits.Mul64(binary.LittleEndian.Uint64(k[:8])*t.scatter, uint64(n))
	return place
}

func filterBits(k *key) uint64 {
	return 1<<(k[8]%64) | 1<<(k[9]%64) | 1<<(k[10]%64) | 1<<(k[11]%64) | 1<<(k[12]%64)
}

// put adds an item to a table that is not full, beside any that has its key.
func (t *table) put(it *item) {
	t.filter[t.place(&it.key, len(t.filter))] |= filterBits(&it.key)
	head := &t.heads[t.place(&it.key, len(t.heads))]
	t.next[len(t.items)] = *head
	t.items = append(t.items, *it)
	*head = uint32(len(t.items))
	t.latestMillis = max(t.latestMillis, it.arrivalMillis)
}

// find calls visit for every item that has one of the keys, the last put first.
func (t *table) find(keys []key, visit func(*item)) {
	for i := range keys {
		k := &keys[i]
		if want := filterBits(k); t.filter[t.place(k, len(t.filter))]&want != want {
			continue
		}
		for link := t.heads[t.place(k, len(t.heads))]; link != 0; link = t.next[link-1] {
			if it := &t.items[link-1]; it.key == *k {
				visit(it)
			}
		}
	}
}
