package journal

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/eventweir/weir/internal/disk"
)

// An entry starts on a block boundary and is padded to the next, so that a torn
// write cannot harm the entry before it.
const blockBytes = disk.BlockBytes

// MaxPadding is the spare capacity with which Append never copies an entry.
const MaxPadding = blockBytes

// Positions of the fields in an entry's header. Integers are big-endian.
const (
	atHeaderCRC  = 0
	atPayloadCRC = 4
	atGeneration = 8
	atSequence   = 16
	atLength     = 24

	// HeaderBytes is the room that Append needs in front of a payload.
	HeaderBytes = 32
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type header []byte

// crc is seeded with the journal's secret salt, so that an event which imitates
// an entry cannot pass for one when it resurfaces in a recycled file.
func (h header) crc(salt uint32) uint32 {
	return crc32.Update(salt, castagnoli, h[atPayloadCRC:HeaderBytes])
}

// belongsTo reports whether h is intact and was written to this generation of
// its file.
func (h header) belongsTo(generation uint64, salt uint32) bool {
	return be.Uint64(h[atGeneration:]) == generation && be.Uint32(h[atHeaderCRC:]) == h.crc(salt)
}

func (h header) isAt(at Position, salt uint32) bool {
	return h.belongsTo(at.Generation, salt) && h.sequence() == at.Sequence
}

// mend makes h the header expected at a position, if one flipped bit does that,
// and returns the bit's byte, or else -1. No crash and no event can come so close.
func (h header) mend(at Position, salt uint32) int64 {
	for bit := range int64(8 * HeaderBytes) {
		if h[bit/8] ^= 1 << (bit % 8); h.isAt(at, salt) {
			return bit / 8
		}
		h[bit/8] ^= 1 << (bit % 8)
	}
	return -1
}

// mendPayload is mend for a payload. A CRC is linear, so the difference between
// the two checksums is the CRC of the error alone, and that of a single bit
// depends only on its distance from the end. Other damage can hit on such a
// value by chance, which is why the result must also be plausible.
func (h header) mendPayload(payload []byte, plausible func([]byte) bool) int64 {
	difference := be.Uint32(h[atPayloadCRC:]) ^ crc32.Checksum(payload, castagnoli)
	crc := uint32(1)
	for bit := 8*int64(len(payload)) - 1; bit >= 0; bit-- {
		if crc = crc>>1 ^ crc32.Castagnoli*(crc&1); crc == difference {
			if payload[bit/8] ^= 1 << (bit % 8); plausible(payload) {
				return bit / 8
			}
			payload[bit/8] ^= 1 << (bit % 8)
			break
		}
	}
	return -1
}

func (h header) sequence() uint64 { return be.Uint64(h[atSequence:]) }

func (h header) payloadBytes() int64 { return int64(be.Uint64(h[atLength:])) }

func (h header) vouchesFor(payload []byte) bool {
	return be.Uint32(h[atPayloadCRC:]) == crc32.Checksum(payload, castagnoli)
}

// seal fills in the header at the front of entry, and pads it.
func seal(entry []byte, at Position, salt uint32) []byte {
	payload := entry[HeaderBytes:]
	be.PutUint32(entry[atPayloadCRC:], crc32.Checksum(payload, castagnoli))
	be.PutUint64(entry[atGeneration:], at.Generation)
	be.PutUint64(entry[atSequence:], at.Sequence)
	be.PutUint64(entry[atLength:], uint64(len(payload)))
	be.PutUint32(entry[atHeaderCRC:], header(entry).crc(salt))
	end := len(entry)
	entry = append(entry, make([]byte, padded(int64(end))-int64(end))...)
	copy(entry[end:], header(entry).stamp())
	return entry
}

// stamp is what an entry's padding begins with, as far as there is room. An
// entry's last sector may hold only a byte or two of it, and so differ by a
// single bit from what a torn write leaves there. The stamp tells the two apart.
func (h header) stamp() []byte { return h[atHeaderCRC:atPayloadCRC] }

func padded(n int64) int64 { return (n + blockBytes - 1) / blockBytes * blockBytes }
