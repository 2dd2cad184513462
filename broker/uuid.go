package broker

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"time"
)

// assignIDs gives a UUIDv7 to each of the n appends that have no id. The ids
// share one allocation, and come from the runtime's ChaCha8 generator, which
// unlike a UUID library's needs no lock.
func assignIDs(appends []Append, n int, now time.Time) {
	const idBytes = 36
	text := make([]byte, 0, n*idBytes)
	for range n {
		var u [16]byte
		binary.BigEndian.PutUint64(u[:8], uint64(now.UnixMilli())<<16|0x7000|rand.Uint64N(1<<12))
		binary.BigEndian.PutUint64(u[8:], 1<<63|rand.Uint64N(1<<62))
		text = append(hex.AppendEncode(text, u[:4]), '-')
		text = append(hex.AppendEncode(text, u[4:6]), '-')
		text = append(hex.AppendEncode(text, u[6:8]), '-')
		text = append(hex.AppendEncode(text, u[8:10]), '-')
		text = hex.AppendEncode(text, u[10:])
	}
	ids := string(text)
	for i := range appends {
		if e := &appends[i].Event; e.ID == "" {
			e.ID, ids = ids[:idBytes], ids[idBytes:]
		}
	}
}
