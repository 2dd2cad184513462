package groups

import (
	"bytes"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/disk"
)

// lose damages the batches of partition 0 that hold some ids, and repairs the directory.
func (f *fixture) lose(ids ...string) {
	f.Helper()
	path := "data/topics/" + f.topicID("t").String() + "/0-00000000000000000000-0.log"
	synctest.Wait()
	f.close()
	data, err := disk.ReadFile(f.disk, path)
	f.must(err)
	for _, id := range ids {
		data = bytes.ReplaceAll(data, []byte(id), bytes.ToUpper([]byte(id)))
	}
	f.must(disk.WriteSynced(f.disk, path, data))
	_, err = local.Repair(f.Context(), local.Options{Dir: "data", FS: f.disk})
	f.must(err)
	f.open(1)
}

func TestWhatARepairGaveUpIsAGapUnlessTheGroupHadFinishedIt(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		for _, ids := range []string{"finished", "a", "unread x", "b", "c", "final"} {
			f.publish(0, ids)
		}
		f.ack(f.poll(Poll{Max: 1}, "finished"), Ack{})
		f.lose("finished", "unread", "final")
		poll := func(p Poll, events string, gaps ...Gap) Delivery {
			f.Helper()
			d := f.poll(p, events)
			if !reflect.DeepEqual(d.Gaps, gaps) {
				f.Fatalf("with %q came the gaps %+v, want %+v", events, d.Gaps, gaps)
			}
			return d
		}
		d := poll(Poll{Max: 1}, "a")
		poll(Poll{Max: 1, Ack: d.Receipt}, "b", Gap{Topic: "t", From: 2, To: 4})
		f.powerCut()
		d = poll(Poll{Max: 1}, "b", Gap{Topic: "t", From: 2, To: 4})
		f.ack(d, Ack{})
		f.ack(poll(Poll{Max: 1}, "c"), Ack{})
		poll(Poll{}, string(ReasonCaughtUp), Gap{Topic: "t", From: 6, To: 7})
	})
}
