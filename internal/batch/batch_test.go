package batch

import (
	"bytes"
	"hash/crc32"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func sample() []Record {
	return []Record{
		{Offset: 40, TimeMs: 1000, ID: "a", Type: "paid", Key: []byte("k"), Value: bytes.Repeat([]byte("v"), 900)},
		{Offset: 41, TimeMs: -5, Key: []byte{}, Value: nil},
		{Offset: 45, TimeMs: 1 << 45, Type: "sent", Value: []byte{}, Headers: []Header{{"h", nil}, {"h", []byte{0xff}}}},
	}
}

func build(kind Kind, records []Record) Frame {
	var b Builder
	for i := range records {
		b.Add(kind, &records[i])
	}
	f := Frame(b.Flush())
	f.Place(records[0].Offset, 777)
	return f
}

func read(f Frame, from int64) (records []Record, err error) {
	if err := f.CheckHeader(); err != nil {
		return nil, err
	}
	err = f.Records(from, func(r *Record) bool { records = append(records, *r); return true })
	return records, err
}

func TestRecordsComeBackAsWrittenInEveryCodec(t *testing.T) {
	for codec := None; codec <= Zstd; codec++ {
		kind := Kind{Codec: codec, Indexed: true, JSON: true, Txn: 9}
		f := build(kind, sample())
		if f.Kind() != kind || f.ArrivalMs() != 777 || f.NextOffset() != 46 || f.Size() != len(f) {
			t.Errorf("codec %d: header has %+v, arrival %d, next %d", codec, f.Kind(), f.ArrivalMs(), f.NextOffset())
		}
		for skip, from := range []int64{0, 41, 42} {
			if got, err := read(f, from); err != nil || !reflect.DeepEqual(got, sample()[skip:]) {
				t.Errorf("codec %d from %d: read %+v, %v", codec, from, got, err)
			}
		}
	}
}

func TestAKafkaClientReadsTheStoredBytes(t *testing.T) {
	stored := build(Kind{}, sample()).KafkaBatch()
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(stored); err != nil {
		t.Fatal(err)
	}
	if uint32(batch.CRC) != crc32.Checksum(stored[21:], crc32.MakeTable(crc32.Castagnoli)) {
		t.Error("the checksum is not CRC-32C from the attributes on")
	}
	if batch.FirstOffset != 40 || batch.LastOffsetDelta != 5 || batch.NumRecords != 3 || batch.Magic != 2 ||
		batch.MaxTimestamp != 1<<45 || batch.ProducerID != -1 || int(batch.Length) != len(stored)-12 {
		t.Errorf("header: %+v", batch)
	}
	var first kmsg.Record
	if err := first.ReadFrom(batch.Records); err != nil {
		t.Fatal(err)
	}
	headers := []kmsg.Header{{Key: "ce_id", Value: []byte("a")}, {Key: "ce_type", Value: []byte("paid")}}
	if string(first.Key) != "k" || len(first.Value) != 900 || !reflect.DeepEqual(first.Headers, headers) {
		t.Errorf("first record: %+v", first)
	}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	f := build(Kind{}, sample())
	for bit := range len(f) * 8 {
		f[bit/8] ^= 1 << (bit % 8)
		if _, err := read(f, 0); err == nil {
			t.Fatalf("bit %d of byte %d went unnoticed", bit%8, bit/8)
		}
		f[bit/8] ^= 1 << (bit % 8)
	}
}

func TestFramesSplitOnKindAndSize(t *testing.T) {
	var b Builder
	for i := range int64(6) {
		b.Add(Kind{Indexed: i == 0}, &Record{Offset: i, Value: make([]byte, targetBytes/2)})
	}
	var counts []int
	for f := range Frames(b.Flush()) {
		counts = append(counts, f.Count())
	}
	if !reflect.DeepEqual(counts, []int{1, 2, 2, 1}) {
		t.Fatalf("frames hold %v records", counts)
	}
}

func TestMarkersSayHowATransactionEnded(t *testing.T) {
	for _, commit := range []bool{false, true} {
		f := Marker(7, commit, 1)
		f.Place(3, 1)
		if got, err := f.Commits(); err != nil || got != commit || !f.IsMarker() || f.Kind().Txn != 7 {
			t.Errorf("marker(commit=%v) reads as %v, %v, %+v", commit, got, err, f.Kind())
		}
	}
}

// A batch can carry a valid checksum over a malformed body.
func FuzzMalformedRecordsAreAnError(f *testing.F) {
	f.Add([]byte(build(Kind{}, sample())[HeaderBytes:]), uint8(3))
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		b := Builder{buf: append(make([]byte, HeaderBytes), body...), count: int(count) + 1}
		frame := Frame(b.Flush())
		frame.Place(0, 0)
		if records, err := read(frame, -1<<63); err == nil && len(records) != int(count)+1 {
			t.Fatalf("read %d of %d records without an error", len(records), int(count)+1)
		}
	})
}
