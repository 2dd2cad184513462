package simdisk

import (
	"maps"
	"math/rand/v2"
	"slices"
)

const sectorBytes = 512

// node is a file or, if entries is not nil, a directory. It holds what a
// reader sees now beside what is sure to outlast a power cut.
type node struct {
	data        []byte
	durableData []byte
	dirty       map[int]bool // sectors changed since the last sync

	entries        map[string]*node
	durableEntries map[string]*node
	links          []link // changes since the last sync
}

// link is an atomic change to a directory: it removes a name, adds one, or both.
type link struct {
	unlink string
	name   string
	node   *node
}

func newDir() *node {
	return &node{entries: map[string]*node{}, durableEntries: map[string]*node{}}
}

func (l link) apply(entries map[string]*node) {
	delete(entries, l.unlink)
	if l.node != nil {
		entries[l.name] = l.node
	}
}

func (n *node) link(l link) {
	l.apply(n.entries)
	n.links = append(n.links, l)
}

func (n *node) syncDir() {
	n.durableEntries, n.links = maps.Clone(n.entries), nil
}

func (n *node) write(p []byte, position int) {
	n.data = resize(n.data, max(len(n.data), position+len(p)))
	copy(n.data[position:], p)
	n.soil(position, position+len(p))
}

func (n *node) truncate(size int) {
	n.soil(min(size, len(n.data)), max(size, len(n.data)))
	n.data = resize(n.data, size)
}

func (n *node) soil(from, to int) {
	if n.dirty == nil {
		n.dirty = map[int]bool{}
	}
	for sector := from / sectorBytes; sector*sectorBytes < to; sector++ {
		n.dirty[sector] = true
	}
}

func (n *node) sync() {
	n.durableData = resize(n.durableData, len(n.data))
	for sector := range n.dirty {
		n.copySector(n.durableData, sector)
	}
	n.dirty = nil
}

func (n *node) copySector(dst []byte, sector int) {
	if from := sector * sectorBytes; from < len(dst) && from < len(n.data) {
		copy(dst[from:], n.data[from:min(from+sectorBytes, len(n.data))])
	}
}

// afterPowerCut returns a tree that a machine could find when it boots.
func (n *node) afterPowerCut(random *rand.Rand) *node {
	// Each node loses nothing, everything, or something between, so that all
	// three are common however much was unsynced.
	odds := []float64{0, 0.5, 0.9, 1}[random.IntN(4)]
	kept := func() bool { return random.Float64() < odds }

	if n.entries == nil {
		data := slices.Clone(n.durableData)
		if kept() {
			data = resize(data, len(n.data))
		}
		for _, sector := range slices.Sorted(maps.Keys(n.dirty)) {
			if kept() {
				n.copySector(data, sector)
			}
		}
		return &node{data: data, durableData: slices.Clone(data)}
	}

	entries := maps.Clone(n.durableEntries)
	for _, l := range n.links {
		if kept() {
			l.apply(entries)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entries[name] = entries[name].afterPowerCut(random)
	}
	return &node{entries: entries, durableEntries: maps.Clone(entries)}
}

func resize(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}
