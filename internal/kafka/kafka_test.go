package kafka

import (
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
)

func FuzzRecordsComeBackAsEncoded(f *testing.F) {
	f.Add(int64(5), "ce_time", []byte("2026-03-01T09:30:00Z"), true, int64(0))
	f.Add(int64(1<<50), "__weir", []byte("i00000000000000ff"), false, int64(7))
	f.Add(int64(-1), "h", []byte(nil), false, int64(0))
	f.Fuzz(func(t *testing.T, timeMs int64, name string, value []byte, indexed bool, txn int64) {
		const arrivalMs = 5
		want := broker.Record{Received: time.UnixMilli(arrivalMs).UTC(), Indexed: indexed, Txn: broker.TxnID(max(txn, 0)), Event: broker.Event{
			ID: "1", Type: "t", Time: time.UnixMilli(timeMs).UTC(), Headers: []broker.Header{{Name: name, Value: value}},
		}}
		a := broker.Append{Event: want.Event}
		if indexed {
			a.Dedup = broker.DedupStrict
		}
		r := new(Encoder).EncodeForClient(&a, want.Received, want.Txn)
		var got broker.Record
		if Decode(&got, r); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		Decode(&broker.Record{}, &kgo.Record{Headers: []kgo.RecordHeader{{Key: name, Value: value}}}) // as another client might write it
	})
}

func FuzzAnyKafkaTopicHasValidSettings(f *testing.F) {
	f.Add("compact", "604800000", "1048588", "2147483647", "5", "uncompressed")
	f.Add("delete", "0", "0", "14", "0", "zstd")
	f.Add("compact, delete", "9223372036854775807", "2147483647", "", "-1", "")
	f.Fuzz(func(t *testing.T, policy, retention, message, segment, inSync, codec string) {
		config := Configs{
			CleanupPolicy: policy, RetentionMs: retention, RetentionBytes: retention, MaxMessageBytes: message,
			SegmentBytes: segment, MinInsyncReplicas: inSync, CompressionType: codec,
		}.TopicConfig(2, 3)
		if err := config.Validate(); err != nil {
			t.Fatal(err)
		}
		if again := ConfigsOf(config).TopicConfig(2, 3); again != config {
			t.Fatalf("%+v came back as %+v", config, again)
		}
	})
}
