package change

import (
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/zeebo/xxh3"
)

// ids derives event ids: UUIDs of version 8, each a hash of a source and a position.
type ids struct {
	source [16]byte
	// text lets many ids share an allocation.
	text strings.Builder
}

func newIDs(seed string) ids { return ids{source: xxh3.HashString128(seed).Bytes()} }

func (g *ids) at(lsn pglogrepl.LSN, seq uint64, nth uint32) string {
	const idBytes, idsPerBlock = 36, 128
	var position [36]byte
	copy(position[:], g.source[:])
	binary.BigEndian.PutUint64(position[16:], uint64(lsn))
	binary.BigEndian.PutUint64(position[24:], seq)
	binary.BigEndian.PutUint32(position[32:], nth)
	u := xxh3.Hash128(position[:]).Bytes()
	u[6], u[8] = u[6]&0x0f|0x80, u[8]&0x3f|0x80

	id := make([]byte, 0, idBytes)
	id = append(hex.AppendEncode(id, u[:4]), '-')
	for i := 4; i < 10; i += 2 {
		id = append(hex.AppendEncode(id, u[i:i+2]), '-')
	}
	id = hex.AppendEncode(id, u[10:])

	if g.text.Cap()-g.text.Len() < idBytes {
		g.text.Reset()
		g.text.Grow(idBytes * idsPerBlock)
	}
	g.text.Write(id)
	return g.text.String()[g.text.Len()-idBytes:]
}
