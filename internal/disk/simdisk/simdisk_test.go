package simdisk

import (
	"bytes"
	"errors"
	"io/fs"
	"testing"

	"github.com/eventweir/weir/internal/disk"
)

func TestPowerCutKeepsSyncedDataAndReordersTheRest(t *testing.T) {
	outcomes := map[string]bool{}
	for seed := range uint64(200) {
		d := New(seed)
		if err := disk.ReplaceFile(d, "f", bytes.Repeat([]byte("o"), 3*sectorBytes)); err != nil {
			t.Fatal(err)
		}
		f, err := d.Open("f")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := f.WriteAt(bytes.Repeat([]byte("n"), 2*sectorBytes), sectorBytes); err != nil {
			t.Fatal(err)
		}
		data, err := disk.ReadFile(d.Restart().Reboot(), "f")
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		outcomes[string([]byte{data[0], data[sectorBytes], data[2*sectorBytes]})] = true
	}
	if len(outcomes) != 4 || !outcomes["ooo"] || !outcomes["ono"] || !outcomes["oon"] || !outcomes["onn"] {
		t.Fatalf("outcomes %v, want the first sector old and the others in every combination", outcomes)
	}
}

func TestAFileIsLostWithItsUnsyncedName(t *testing.T) {
	lost := 0
	for seed := range uint64(50) {
		d := New(seed)
		if err := disk.WriteSynced(d, "f", []byte("x")); err != nil {
			t.Fatal(err)
		}
		if _, err := d.Reboot().Open("f"); errors.Is(err, fs.ErrNotExist) {
			lost++
		}
	}
	if lost == 0 || lost == 50 {
		t.Fatalf("lost %d of 50 files, want some", lost)
	}
}

func TestASyncAfterAFailedOneSavesNothing(t *testing.T) {
	d := New(1)
	if err := disk.ReplaceFile(d, "f", []byte("old")); err != nil {
		t.Fatal(err)
	}
	f, err := d.Open("f")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := f.WriteAt([]byte("new"), 0); err != nil {
		t.Fatal(err)
	}
	d.FailAt(0, errors.New("I/O error"))
	if first, second := f.SyncData(), f.SyncData(); first == nil || second != nil {
		t.Fatalf("syncs gave %v and %v, want a failure and then success", first, second)
	}
	if data, err := disk.ReadFile(d.Reboot(), "f"); err != nil || string(data) != "old" {
		t.Fatalf("recovered %q, %v", data, err)
	}
}
