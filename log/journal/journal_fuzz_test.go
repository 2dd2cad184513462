package journal

import (
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

func FuzzAnOverwrittenJournalLosesOnlyItsLastEntryInSilence(f *testing.F) {
	f.Add(uint16(HeaderBytes), []byte("x"))
	f.Add(uint16(2*blockBytes+atLength), []byte{0xff, 0xff})
	f.Fuzz(func(t *testing.T, at uint16, junk []byte) {
		ok := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		opts := Options{FS: simdisk.New(1), Dir: "/journal", Salt: 7, FileBytes: 8 * blockBytes, Logger: slog.New(slog.DiscardHandler)}
		written := []string{"first", "second", "third"}
		plausible := func(payload []byte) bool { return slices.Contains(written, string(payload)) }
		start, err := Create(opts)
		ok(err)
		j, err := Open(opts, start, plausible)
		ok(err)
		for _, payload := range written {
			ok(j.Append(append(make([]byte, HeaderBytes), payload...)))
			ok(j.Sync())
		}
		// Junk stays within a block: if it ran on to the end, it would look like a shorter journal.
		position := int64(at) % (4 * blockBytes)
		_, err = j.file.WriteAt(overwritten(t, opts, start, position, junk), position/blockBytes*blockBytes)
		ok(err)

		var replayed []string
		if j, err = Open(opts, start, plausible); err == nil {
			err = j.Replay(start, func(payload []byte) error { replayed = append(replayed, string(payload)); return nil })
		}
		if _, reported := errors.AsType[*disk.DamageError](err); reported {
			return
		}
		ok(err)
		if tornEnd := position/blockBytes == 2 && slices.Equal(replayed, written[:2]); !tornEnd && !slices.Equal(replayed, written) {
			t.Fatalf("after %q at %d, replayed %q", junk, position, replayed)
		}
	})
}

// overwritten returns the block that holds position, with junk written there.
func overwritten(t *testing.T, opts Options, start Position, position int64, junk []byte) []byte {
	data, err := disk.ReadFile(opts.FS, opts.path(start.Generation))
	if err != nil {
		t.Fatal(err)
	}
	block := data[position/blockBytes*blockBytes:][:blockBytes]
	copy(block[position%blockBytes:], junk)
	return block
}
