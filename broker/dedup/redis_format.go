package dedup

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
)

// A topic has these keys in Redis:
//
//	weir:dedup:TOPIC:EPOCH     the head, a hash
//	weir:dedup:GENERATION:KEY  an entry; expires when it can hold its id no longer
//
// Entries are reached only through the generation that the head names, so they
// all lapse with it. The fields of the head are:
const (
	fieldToken      = "token"      // changes with every call; see exchange.lua
	fieldGeneration = "generation" // when the generation began, in Unix nanoseconds
	fieldWindow     = "window"     // in nanoseconds
	fieldMark       = "mark:"      // and a partition: its mark
	fieldTop        = "top:"       // and a partition: its item with the highest offset
)

// An entry is followed by its transaction, if it has one.
const entryBytes, txnBytes = 28, 8

const keyPrefix = "weir:dedup:"

func headKey(topic broker.TopicID, epoch string) string {
	return keyPrefix + topic.String() + ":" + epoch
}

// entryKeyPrefix leaves out the topic, which is hashed into each key. With a generation
// of ten letters an entry's key has 44 bytes, the most that Redis parses with one allocation.
func entryKeyPrefix(generation int64) string {
	return keyPrefix + strconv.FormatInt(generation/int64(time.Microsecond), 36) + ":"
}

func appendEntryKey(dst []byte, prefix string, k key) []byte {
	return base64.RawURLEncoding.AppendEncode(append(dst, prefix...), k[:])
}

// appendEntry puts the arrival first, where later.lua expects it.
func appendEntry(dst []byte, e entry) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.arrivalMillis))
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.offset))
	dst = binary.BigEndian.AppendUint64(dst, e.fingerprint)
	dst = binary.BigEndian.AppendUint32(dst, uint32(e.partition))
	if e.txn != 0 {
		dst = binary.BigEndian.AppendUint64(dst, uint64(e.txn))
	}
	return dst
}

func parseEntry(b []byte) (entry, bool) {
	var txn broker.TxnID
	if len(b) == entryBytes+txnBytes {
		txn = broker.TxnID(binary.BigEndian.Uint64(b[entryBytes:]))
	} else if len(b) != entryBytes {
		return entry{}, false
	}
	return entry{
		arrivalMillis: int64(binary.BigEndian.Uint64(b)),
		offset:        int64(binary.BigEndian.Uint64(b[8:])),
		fingerprint:   binary.BigEndian.Uint64(b[16:]),
		txn:           txn,
		partition:     int32(binary.BigEndian.Uint32(b[24:])),
	}, true
}

// parseEntries adds to entries what Redis has answered for keys: a string or nil for each.
func parseEntries(entries map[key]entry, prefix string, keys []key, values []any) error {
	for i, value := range values {
		value, ok := value.(string)
		if !ok {
			continue
		}
		if entries[keys[i]], ok = parseEntry([]byte(value)); !ok {
			return errForeignValue(string(appendEntryKey(nil, prefix, keys[i])))
		}
	}
	return nil
}

func errForeignValue(key string) error {
	return fmt.Errorf("the Redis key %q holds something other than Weir wrote; stop Weir, and delete the keys named weir:dedup:*", key)
}

// field is one field of a head.
type field struct{ name, value string }

func intField(name string, n int64) field { return field{name, strconv.FormatInt(n, 10)} }

func markName(partition int32) string { return fieldMark + strconv.Itoa(int(partition)) }

func topField(top item) field {
	return field{fieldTop + strconv.Itoa(int(top.partition)), string(appendEntry(top.key[:], top.entry))}
}

// head is what Redis knows of a topic's cache.
type head struct {
	token      string
	generation int64
	window     time.Duration
	marks      marks
	tops       map[int32]item
}

func emptyHead(generation int64) head {
	return head{generation: generation, marks: make(marks), tops: make(map[int32]item)}
}

// parseHead reports false if the head is missing or not one of ours.
func parseHead(fields map[string]string) (head, bool) {
	generation, err := strconv.ParseInt(fields[fieldGeneration], 10, 64)
	if err != nil {
		return head{}, false
	}
	window, err := strconv.ParseInt(fields[fieldWindow], 10, 64)
	if err != nil {
		return head{}, false
	}
	h := emptyHead(generation)
	h.token, h.window = fields[fieldToken], time.Duration(window)
	for name, value := range fields {
		if !strings.HasPrefix(name, fieldTop) {
			continue
		}
		var top item
		var ok bool
		n := copy(top.key[:], value)
		if top.entry, ok = parseEntry([]byte(value[n:])); !ok {
			return head{}, false
		}
		h.tops[top.partition] = top
		if mark, err := strconv.ParseInt(fields[markName(top.partition)], 10, 64); err == nil {
			h.marks[top.partition] = mark
		}
	}
	return h, true
}
