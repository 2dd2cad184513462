package local

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch/batchtest"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

func FuzzOperationsAreFramedExactly(f *testing.F) {
	f.Add([]byte(ops{}.setState(broker.State{Key: "k", Value: []byte("v")}).setOffset(broker.GroupOffset{Group: "g"}).
		putTopic(broker.Topic{Name: "t"}).trim(broker.Partition{}, 3).deleteTopic(broker.TopicID{})))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var again ops
		err := ops(payload).each(func(kind opKind, body []byte) error {
			again = append(again.begin(kind, len(body)), body...)
			return nil
		})
		if !bytes.HasPrefix(payload, again) || (err == nil) != (len(again) == len(payload)) || err != nil && plausible(payload) {
			t.Fatalf("%x was read as %x: %v", payload, again, err)
		}
		if plausible(payload) && len(payload) > 0 && plausible(payload[:len(payload)-1]) {
			t.Fatalf("%x is plausible without its last byte", payload)
		}
	})
}

// fuzzedStore returns the checkpoint and a backup of a small engine.
func fuzzedStore(f *testing.F) (checkpoint, backup []byte) {
	f.Helper()
	e, err := open(on(simdisk.New(1)), smallTuning())
	must(f, err)
	config := broker.DefaultTopicConfig()
	config.Partitions = 1
	topic, err := e.CreateTopic(f.Context(), "t", config)
	must(f, err)
	_, err = e.Commit(f.Context(), numbered(broker.Partition{Topic: topic.ID}, 1))
	must(f, err)
	for sequence := range int32(2) {
		b := broker.Batch{Partition: broker.Partition{Topic: topic.ID}, Bytes: batchtest.From(1, 0, sequence, 0, "a")}
		must(f, e.Produce(f.Context(), broker.Produce{Batches: []broker.Batch{b}})()[0].Err)
	}
	var archive bytes.Buffer
	must(f, e.Backup(f.Context(), &archive))
	must(f, e.Close())
	_, checkpoint, err = e.readCheckpoint(checkpointName)
	must(f, err)
	return checkpoint, archive.Bytes()
}

func FuzzACheckpointThatIsAcceptedCanBeWrittenAgain(f *testing.F) {
	checkpoint, _ := fuzzedStore(f)
	_, body, _ := bytes.Cut(checkpoint, []byte("\n"))
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		saved, err := decodeCheckpoint("checkpoint", slices.Concat(checksumLine(body), []byte("\n"), body))
		if err != nil {
			return
		}
		first, err := saved.encode()
		if err == nil {
			saved, err = decodeCheckpoint("checkpoint", first)
		}
		if err != nil {
			t.Fatalf("%s: %v", body, err)
		}
		if second, _ := saved.encode(); !bytes.Equal(first, second) || describeArchive(label{}, saved).Bytes < 0 {
			t.Fatalf("%s became %s", first, second)
		}
	})
}

func FuzzAChangedBackupIsRefusedOrMeansTheSame(f *testing.F) {
	_, backup := fuzzedStore(f)
	want, err := CheckArchive(f.Context(), bytes.NewReader(backup))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(uint16(124), []byte("7777"), uint16(0))
	f.Add(uint16(0), []byte{0x1f, 0x8b}, uint16(2000))
	f.Fuzz(func(t *testing.T, at uint16, junk []byte, cut uint16) {
		changed := bytes.Clone(backup)
		copy(changed[int(at)%len(changed):], junk)
		got, err := CheckArchive(t.Context(), bytes.NewReader(changed[:len(changed)-int(cut)%len(changed)]))
		if _, refused := errors.AsType[*ArchiveError](err); !refused && (err != nil || got != want) {
			t.Fatalf("got %+v, %v; want %+v or a refusal", got, err, want)
		}
	})
}
