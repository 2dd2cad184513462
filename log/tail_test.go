package log

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/eventweir/weir/internal/disk/simdisk"
)

func TestAFileReadsTheSameWhateverWaitsInItsTail(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := &file{cache: newFileCache(simdisk.New(seed), 1), path: "topic/segment"}
		var published []byte
		waited := 0
		for step := range 200 {
			data := bytes.Repeat([]byte{byte(step)}, 1+random.IntN(1500))
			if err := f.append(data, int64(len(published)), random.IntN(8) > 0); err != nil {
				t.Fatal(err)
			}
			if f.tail.held.Load() {
				waited++
				if first, last := f.tail.position-1, f.tail.position+int64(len(f.tail.bytes))-1; first/blockBytes != last/blockBytes {
					t.Fatalf("seed %d: the file ends at %d and its tail at %d, in another block", seed, first, last)
				}
			}
			if random.IntN(10) == 0 {
				if err := f.sync(); err != nil || f.tail.bytes != nil {
					t.Fatalf("seed %d: a sync left %d bytes in memory: %v", seed, len(f.tail.bytes), err)
				}
			}
			if step == 0 || random.IntN(4) > 0 { // or else it is discarded
				published = append(published, data...)
			}

			from := max(0, len(published)-1-random.IntN(2*blockBytes))
			got := make([]byte, 1+random.IntN(len(published)-from))
			if err := f.read(got, int64(from), false); err != nil || !bytes.Equal(got, published[from:from+len(got)]) {
				t.Fatalf("seed %d, step %d: wrong bytes from position %d: %v", seed, step, from, err)
			}
		}
		if waited == 0 {
			t.Fatalf("seed %d: no append waited", seed)
		}
	}
}
