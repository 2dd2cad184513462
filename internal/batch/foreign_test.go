package batch

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/internal/batch/batchtest"
)

var strictRules = Rules{MaxBytes: 100, MaxIDBytes: 8, NeedsKey: true}

func admit(b Foreign, rules Rules, txn int64) (Frame, error) {
	if err := b.CheckHeader(); err != nil {
		return nil, err
	}
	checked, err := b.CheckRecords(rules)
	if err != nil {
		return nil, err
	}
	var builder Builder
	builder.AddForeign(b, checked, txn)
	f := Frame(builder.Flush())
	f.Place(10, 1)
	return f, nil
}

func changed(change func(*kmsg.RecordBatch)) []byte {
	b := batchtest.Of("a", "b")
	change(b)
	return batchtest.Encode(b)
}

func packed(codec Codec, pack func([]byte) []byte) []byte {
	return changed(func(b *kmsg.RecordBatch) { b.Attributes, b.Records = int16(codec), pack(b.Records) })
}

func alone(r kmsg.Record) []byte { return batchtest.Encode(batchtest.OfRecords(r)) }

func withHeaders(headers ...kmsg.Header) []byte {
	return alone(kmsg.Record{Key: []byte("k"), Headers: headers})
}

func javaSnappy(data []byte) []byte { return xerial.Encode(nil, data) }

func soundBatches() [][]byte {
	return [][]byte{
		packed(None, None.compress), packed(Gzip, Gzip.compress), packed(LZ4, LZ4.compress), packed(Zstd, Zstd.compress),
		packed(Snappy, Snappy.compress), packed(Snappy, javaSnappy),
	}
}

func TestAClientsRecordsAreStoredUntouched(t *testing.T) {
	for i, b := range soundBatches() {
		f, err := admit(b, strictRules, 0)
		if err != nil {
			t.Fatalf("batch %d: %v", i, err)
		}
		records, err := read(f, 0)
		if err != nil || len(records) != 2 || records[1].Offset != 11 || string(records[1].Value) != "b" {
			t.Errorf("batch %d reads as %+v, %v", i, records, err)
		}
		if kind := f.Kind(); !bytes.Equal(f[atMagic:], Foreign(b).at(atMagic)) || kind.Indexed || kind.JSON || kind.Txn != 0 {
			t.Errorf("batch %d was stored as %+v, %x", i, kind, f)
		}
	}
}

func TestAClientChoosesNeitherItsTransactionNorItsLatestTime(t *testing.T) {
	b := batchtest.OfRecords(kmsg.Record{TimestampDelta64: 500}, kmsg.Record{OffsetDelta: 1})
	b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence, b.MaxTimestamp = batchtest.Transactional, 7, 3, 0, -1
	f, err := admit(batchtest.Encode(b), Rules{}, 99)
	if err != nil || !AreIntact(f) || f.Kind().Txn != 99 || f.MaxTimeMs() != 501 {
		t.Fatalf("stored %x, %v", f, err)
	}
}

func TestABatchThatAReaderCouldTripOnIsRefused(t *testing.T) {
	sound := batchtest.Encode(batchtest.Of("a"))
	flipped := slices.Clone(sound)
	flipped[len(flipped)-1] ^= 1
	twice := func(c Codec) func([]byte) []byte {
		return func(data []byte) []byte { return slices.Concat(c.compress(data[:5]), c.compress(data[5:])) }
	}
	for _, c := range []struct {
		want  string
		batch []byte
	}{
		{"corrupt: it ends after 0", nil},
		{"corrupt: it lacks its last 1", sound[:len(sound)-1]},
		{"corrupt: it fails its checksum", flipped},
		{"send one batch", slices.Concat(sound, sound)},
		{"format 1", changed(func(b *kmsg.RecordBatch) { b.Magic = 1 })},
		{"control", changed(func(b *kmsg.RecordBatch) { b.Attributes = attributeControl })},
		{"attributes 0x8", changed(func(b *kmsg.RecordBatch) { b.Attributes = 1 << 3 })},
		{"attributes 0x5", changed(func(b *kmsg.RecordBatch) { b.Attributes = 5 })},
		{"counts 0", batchtest.Encode(batchtest.Of())},
		{"counts 2", changed(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 1000 })},
		{"record 2: its fields", changed(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 1<<30, 1<<30-1 })},
		{"follow the last", changed(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 1, 0 })},
		{"producer id -1", changed(func(b *kmsg.RecordBatch) { b.Attributes = batchtest.Transactional })},
		{"sequence -1", batchtest.From(1, 0, -1, 0, "a")},
		{"record 0: its fields", changed(func(b *kmsg.RecordBatch) { b.Records[0] += 2 })},
		{"record 0: its fields", changed(func(b *kmsg.RecordBatch) { // a length in six bytes
			b.Records = slices.Concat([]byte{b.Records[0] | 0x80, 0x80, 0x80, 0x80, 0x80, 0}, b.Records[1:])
		})},
		{"offset delta is 1", alone(kmsg.Record{OffsetDelta: 1})},
		{"Kafka defines none", alone(kmsg.Record{Attributes: 1})},
		{"invalid timestamp", alone(kmsg.Record{TimestampDelta64: -3})},
		{"invalid timestamp", alone(kmsg.Record{TimestampDelta64: maxTimeMs})},
		{"too large: it is 101 bytes", alone(kmsg.Record{Key: []byte("k"), Value: make([]byte, 100)})},
		{"no key", alone(kmsg.Record{})},
		{"1001 headers", withHeaders(make([]kmsg.Header, 1001)...)},
		{"9 bytes long", withHeaders(kmsg.Header{Key: "ce_id", Value: make([]byte, 9)})},
		{"not UTF-8", withHeaders(kmsg.Header{Key: "\xff"})},
		{"cannot be decompressed", packed(Zstd, None.compress)},
		{"more follows", packed(Gzip, twice(Gzip))},
		{"independent blocks", packed(LZ4, None.compress)},
		{"unexpected EOF", packed(Snappy, func(data []byte) []byte { return append(javaSnappy(data), 0) })},
		{"cannot be decompressed", packed(Snappy, func([]byte) []byte { return s2.Encode(nil, bytes.Repeat([]byte("ab"), 5000)) })},
	} {
		if _, err := admit(c.batch, strictRules, 0); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v; want %q", err, c.want)
		}
	}
}

func TestAnEventOfExactlyTheLimitPassesAsItDoesOverHTTP(t *testing.T) {
	f, err := admit(withHeaders(
		kmsg.Header{Key: "ce_id", Value: []byte("12345678")}, kmsg.Header{Key: "ce_type", Value: []byte("t")},
		kmsg.Header{Key: "h", Value: make([]byte, 89)}), strictRules, 0)
	if err != nil {
		t.Fatal(err)
	}
	if records, err := read(f, 0); err != nil || records[0].Size() != strictRules.MaxBytes || records[0].ID != "12345678" {
		t.Fatalf("read %+v, %v", records, err)
	}
}

func TestDecompressionIsBounded(t *testing.T) {
	t.Parallel()
	bomb := make([]byte, MaxExpandedBytes+1)
	for codec, pack := range map[Codec][]func([]byte) []byte{
		Gzip: {Gzip.compress}, LZ4: {LZ4.compress}, Zstd: {Zstd.compress}, Snappy: {Snappy.compress, javaSnappy},
	} {
		for _, pack := range pack {
			if _, err := admit(packed(codec, func([]byte) []byte { return pack(bomb) }), strictRules, 0); !errors.Is(err, ErrTooLarge) {
				t.Errorf("codec %d: %v", codec, err)
			}
		}
	}
}

// The checksum is made to fit, or the fuzzer would never get past it.
func FuzzWhatIsAdmittedReadsBackWhole(f *testing.F) {
	for _, b := range append(soundBatches(), withHeaders(kmsg.Header{Key: "ce_id", Value: []byte("1")})) {
		f.Add(b)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var b kmsg.RecordBatch
		if _, _ = admit(data, strictRules, 1); b.ReadFrom(data) != nil {
			return
		}
		frame, err := admit(batchtest.Encode(&b), strictRules, 1)
		if err != nil {
			return
		}
		records, err := read(frame, 0)
		if err != nil || !AreIntact(frame) || frame.IsMarker() || frame.NextOffset() != 10+int64(len(records)) {
			t.Fatalf("read %d records of %x, %v", len(records), frame, err)
		}
		for i, r := range records {
			if r.Offset != 10+int64(i) || r.Key == nil || r.Size() > strictRules.MaxBytes || r.TimeMs > frame.MaxTimeMs() {
				t.Fatalf("record %d is %+v", i, r)
			}
		}
	})
}

func TestARecordDoesNotKeepALargeBatchInMemory(t *testing.T) {
	f, err := admit(batchtest.Encode(batchtest.Of("a", strings.Repeat("b", 1<<20))), Rules{MaxBytes: 2 << 20}, 0)
	if err != nil {
		t.Fatal(err)
	}
	var first []byte
	err = f.Records(0, func(r *Record) bool { first = r.Value; return false })
	if clear(f); err != nil || string(first) != "a" {
		t.Fatalf("with the batch wiped, its first value is %q, %v", first, err)
	}
}
