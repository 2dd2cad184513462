package kafka

import (
	"bytes"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
)

// Kafka has one timestamp and expires records by it, so it holds the arrival.
// What else Weir knows of a record goes in headers before the event's own. A
// reader takes only the first of each name for Weir's, so an event that has a
// header of that name is always given one of Weir's too.
const (
	idHeader   = "ce_id"
	typeHeader = "ce_type"
	// timeHeader is the event's own time, where that is not its arrival.
	timeHeader = "ce_time"
	// noteHeader is "i" if the id is indexed, then the long transaction's id, if any.
	noteHeader = "__weir"

	timeLayout = "2006-01-02T15:04:05.000Z"
)

// Encoder turns events into records. The zero value is ready.
type Encoder struct {
	record batch.Record

	// Neighbours mostly share their time and their transaction.
	timeMs   int64
	timeText []byte
	txn      broker.TxnID
	note     []byte
}

// Encode returns an append's record, which is valid until the next call.
func (enc *Encoder) Encode(a *broker.Append, arrivalMs int64, txn broker.TxnID) *batch.Record {
	e, r := &a.Event, &enc.record
	r.TimeMs, r.ID, r.Type, r.Key, r.Value, r.Headers = arrivalMs, e.ID, e.Type, e.Key, e.Value, r.Headers[:0]
	if _, shadowed := e.Header(timeHeader); shadowed || e.Time.UnixMilli() != arrivalMs {
		r.Headers = append(r.Headers, batch.Header{Name: timeHeader, Value: enc.formatTime(e.Time)})
	}
	if _, shadowed := e.Header(noteHeader); shadowed || a.Dedup != broker.DedupOff || txn != 0 {
		r.Headers = append(r.Headers, batch.Header{Name: noteHeader, Value: enc.formatNote(a.Dedup != broker.DedupOff, txn)})
	}
	for _, h := range e.Headers {
		r.Headers = append(r.Headers, batch.Header(h))
	}
	return r
}

// EncodeForClient is Encode for franz-go's producer. The record shares memory only with the append.
func (enc *Encoder) EncodeForClient(a *broker.Append, timestamp time.Time, txn broker.TxnID) *kgo.Record {
	encoded := enc.Encode(a, timestamp.UnixMilli(), txn)
	r := &kgo.Record{Timestamp: timestamp, Key: encoded.Key, Value: encoded.Value, Headers: make([]kgo.RecordHeader, 0, 2+len(encoded.Headers))}
	if encoded.ID != "" {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: idHeader, Value: []byte(encoded.ID)})
	}
	if encoded.Type != "" {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: typeHeader, Value: []byte(encoded.Type)})
	}
	added := len(encoded.Headers) - len(a.Event.Headers)
	for i, h := range encoded.Headers {
		if i < added {
			h.Value = bytes.Clone(h.Value)
		}
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value})
	}
	return r
}

// formatTime writes a time that RFC 3339 cannot as "@" and Unix milliseconds.
func (enc *Encoder) formatTime(t time.Time) []byte {
	if enc.timeText == nil || t.UnixMilli() != enc.timeMs {
		enc.timeMs, t = t.UnixMilli(), t.UTC()
		if year := t.Year(); year >= 0 && year <= 9999 {
			enc.timeText = t.AppendFormat(enc.timeText[:0], timeLayout)
		} else {
			enc.timeText = strconv.AppendInt(append(enc.timeText[:0], '@'), enc.timeMs, 10)
		}
	}
	return enc.timeText
}

func (enc *Encoder) formatNote(indexed bool, txn broker.TxnID) []byte {
	if enc.note == nil || txn != enc.txn {
		if enc.txn, enc.note = txn, append(enc.note[:0], 'i'); txn != 0 {
			enc.note = append(enc.note, txn.String()...)
		}
	}
	if indexed {
		return enc.note
	}
	return enc.note[1:]
}

// Decode fills an empty record from Kafka's, whose memory it then shares. The
// id stays empty if there is none. Txn is set only by a long transaction of Weir's.
func Decode(into *broker.Record, r *kgo.Record) {
	into.Offset, into.Key, into.Value = r.Offset, r.Key, r.Value
	into.Received = r.Timestamp.UTC()
	into.Time = into.Received
	var timed, noted bool
	for _, h := range r.Headers {
		var taken bool
		switch {
		case h.Key == idHeader && into.ID == "":
			into.ID, taken = string(h.Value), len(h.Value) > 0
		case h.Key == typeHeader && into.Type == "":
			into.Type, taken = string(h.Value), len(h.Value) > 0
		case h.Key == timeHeader && !timed:
			timed, taken = true, parseTime(&into.Time, h.Value)
		case h.Key == noteHeader && !noted:
			noted, taken = true, true
			var txn []byte
			if txn, into.Indexed = bytes.CutPrefix(h.Value, []byte("i")); len(txn) > 0 {
				into.Txn, _ = broker.ParseTxnID(string(txn)) // what is no id is none
			}
		}
		if !taken {
			into.Headers = append(into.Headers, broker.Header{Name: h.Key, Value: h.Value})
		}
	}
}

func parseTime(into *time.Time, text []byte) bool {
	var ms int64
	var err error
	if number, ok := bytes.CutPrefix(text, []byte("@")); ok {
		ms, err = strconv.ParseInt(string(number), 10, 64)
	} else {
		var t time.Time
		err = t.UnmarshalText(text)
		ms = t.UnixMilli()
	}
	if err == nil {
		*into = time.UnixMilli(ms).UTC()
	}
	return err == nil
}
