package local

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/log/journal"
)

func TestTornEntryThatLacksOnlyOneBitDoesNotStopAStart(t *testing.T) {
	d := simdisk.New(1)
	const key, opHeaderBytes, keyLengthBytes = "k", 5, 4
	// All of the entry is in the first block, but for a last byte of 1.
	value := append(bytes.Repeat([]byte{'v'}, 4096-journal.HeaderBytes-opHeaderBytes-keyLengthBytes-len(key)), 1)
	_, err := openSmall(t, on(d)).Commit(t.Context(), broker.Commit{State: []broker.State{{Key: key, Value: value}}})
	must(t, err)
	torn := readFiles(t, d.Restart(), "/var/weir")
	if around := torn[firstJournal][4095:4097]; string(around) != "v\x01" {
		t.Fatalf("the entry does not end where this test needs: %q", around)
	}
	clear(torn[firstJournal][4096:8192])
	if got, warnings, err := serve(torn.disk()); err != nil || len(got.state) > 0 || !strings.Contains(warnings, "incomplete last journal entry") {
		t.Fatalf("got %+v, %v\n%s", got, err, warnings)
	}
}

func TestLastEntryThatVanishesWithItsHeaderIsReported(t *testing.T) {
	d := simdisk.New(1)
	e := openSmall(t, on(d))
	p := createTopic(t, e, func(c *broker.TopicConfig) { c.SegmentBytes = 1 << 10 })
	publishNumbered(t, e, p, 0, 1)
	must(t, e.checkpoint())
	publishNumbered(t, e, p, 1, 4)
	crashed := readFiles(t, d.Restart(), "/var/weir")
	for _, destroyed := range []bool{false, true} {
		if destroyed {
			clear(crashed[firstJournal][4*4096:])
		}
		report, err := Verify(t.Context(), on(crashed.disk()))
		must(t, err)
		_, warnings, err := serve(crashed.disk())
		must(t, err)
		noted := report.Has(Note) && strings.Contains(report.Findings[0].Problem, "from offset 3 on")
		logged := strings.Contains(warnings, "topic=t partition=0 offset=3")
		if noted != destroyed || logged != destroyed || !destroyed && (report.Has(Note) || strings.Contains(warnings, "WARN")) {
			t.Fatalf("destroyed: %v; verify found %+v, and a start logged %s", destroyed, report.Findings, warnings)
		}
	}

	d = crashed.disk()
	report, err := Repair(t.Context(), on(d))
	must(t, err)
	kept := bytes.Join(slices.Collect(maps.Values(readFiles(t, d, report.SetAside))), nil)
	if !bytes.Contains(kept, numbered(p, 3).Appends[0].Event.Value) {
		t.Fatal("a repair did not keep the last copy of the event")
	}
}
