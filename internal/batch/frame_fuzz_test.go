package batch

import (
	"bytes"
	"testing"
)

func FuzzOnlyUnchangedFramesAreIntact(f *testing.F) {
	f.Add(uint16(atLength), []byte{0xff}, uint8(None))
	f.Add(uint16(HeaderBytes), []byte{1}, uint8(Zstd))
	f.Fuzz(func(t *testing.T, at uint16, junk []byte, codec uint8) {
		original := build(Kind{Codec: Codec(codec) % (Zstd + 1)}, sample())
		changed := bytes.Clone(original)
		copy(changed[int(at)%len(changed):], junk)
		if AreIntact(changed) != bytes.Equal(changed, original) {
			t.Fatalf("%x was changed to %x", original, changed)
		}
	})
}
