package rowcache

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"
	bolt "go.etcd.io/bbolt"
)

// chain is a bucket that can prove what it holds and what it does not, which
// bbolt, with no checksums on its pages, cannot.
//
// A value is a row and then a checksum of its key, the row and the key that
// follows. So a key is absent only if the entry before it vouches for the entry
// after it. The first entry, head, is no row and precedes every key.
type chain struct{ bucket *bolt.Bucket }

const head, checksumBytes = "\x00", 8

var errBroken = errors.New("a row failed its checksum")

// link is a verified entry, in bbolt's memory. Next is nil in the last.
type link struct{ key, row, next []byte }

func (l link) checksum() uint64 {
	return xxh3.HashSeed(l.row, xxh3.HashSeed(l.next, xxh3.Hash(l.key)))
}

func verify(key, value, next []byte) (link, error) {
	end := len(value) - checksumBytes
	if end < 0 {
		return link{}, errBroken
	}
	l := link{key: key, row: value[:end], next: next}
	if l.checksum() != binary.LittleEndian.Uint64(value[end:]) {
		return link{}, errBroken
	}
	return l, nil
}

func openChain(tx *bolt.Tx, table string, empty bool) (c chain, err error) {
	name := []byte(table)
	c.bucket = tx.Bucket(name)
	switch {
	case !empty && c.bucket == nil:
		return c, errors.New("a table is missing")
	case !empty:
		return c, nil
	case c.bucket != nil:
		if err := tx.DeleteBucket(name); err != nil {
			return c, err
		}
	}
	if c.bucket, err = tx.CreateBucket(name); err != nil {
		return c, err
	}
	return c, c.store(link{key: []byte(head)})
}

func (c chain) store(l link) error {
	value := append(make([]byte, 0, len(l.row)+checksumBytes), l.row...)
	return c.bucket.Put(l.key, binary.LittleEndian.AppendUint64(value, l.checksum()))
}

// find returns the entry with a key, or else the one whose span holds the key.
func (c chain) find(key []byte) (link, error) {
	cursor := c.bucket.Cursor()
	found, value := cursor.Seek(key)
	if bytes.Equal(found, key) {
		next, _ := cursor.Next()
		return verify(found, value, next)
	}
	return before(cursor, key, found)
}

// before steps back from found, where seeking a key has left the cursor.
func before(cursor *bolt.Cursor, key, found []byte) (link, error) {
	step := cursor.Prev
	if found == nil {
		step = cursor.Last
	}
	previous, value := step()
	if bytes.Compare(previous, key) >= 0 || found != nil && bytes.Compare(found, key) < 0 {
		return link{}, errBroken
	}
	return verify(previous, value, found)
}

func (c chain) get(key []byte) ([]byte, error) {
	l, err := c.find(key)
	if err != nil || !bytes.Equal(l.key, key) {
		return nil, err
	}
	return l.row, nil
}

// apply deletes last and from the end, because a cursor cannot step back over a
// page that its own transaction has emptied.
func (c chain) apply(rows map[string][]byte) error {
	var doomed [][]byte
	for _, text := range slices.Sorted(maps.Keys(rows)) {
		key, row := []byte(text), rows[text]
		l, err := c.find(key)
		if err != nil {
			return err
		}
		switch exists := bytes.Equal(l.key, key); {
		case row == nil && exists:
			doomed = append(doomed, key)
		case row != nil && exists:
			err = c.store(link{key, row, l.next})
		case row != nil:
			err = errors.Join(c.store(link{l.key, l.row, key}), c.store(link{key, row, l.next}))
		}
		if err != nil {
			return err
		}
	}
	for _, key := range slices.Backward(doomed) {
		if err := c.remove(key); err != nil {
			return err
		}
	}
	return nil
}

func (c chain) remove(key []byte) error {
	l, err := c.find(key)
	if err != nil {
		return err
	}
	cursor := c.bucket.Cursor()
	found, _ := cursor.Seek(key)
	previous, err := before(cursor, key, found)
	if err != nil {
		return err
	}
	return errors.Join(c.store(link{previous.key, previous.row, l.next}), c.bucket.Delete(key))
}

func (c chain) count() (n int64, err error) {
	cursor := c.bucket.Cursor()
	key, value := cursor.First()
	if string(key) != head {
		return 0, errBroken
	}
	for ; ; n++ {
		next, nextValue := cursor.Next()
		if _, err := verify(key, value, next); err != nil || next == nil {
			return n, err
		}
		key, value = next, nextValue
	}
}
