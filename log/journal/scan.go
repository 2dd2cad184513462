package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/eventweir/weir/internal/disk"
)

// FlawKind says what a Flaw costs.
type FlawKind uint8

// The kinds of flaw.
const (
	// Torn is a last entry that is incomplete, as a crash leaves one.
	Torn FlawKind = iota
	// Harmless is a file that is short or missing where it held no entry.
	Harmless
	// Flipped is an entry with one wrong bit. It is put right, and then applied.
	Flipped
	// Lost is entries that cannot be read, and may have been acknowledged.
	Lost
)

// Flaw is a place where the journal is not as it was written.
type Flaw struct {
	disk.DamageError
	Kind FlawKind
	// Extents hold what is left of the entries concerned.
	Extents []disk.Extent
	// Remains is the unchecked payload of the first of them, if its header is intact.
	Remains []byte
	// LostBytes is how much of the journal the Lost entries can have filled.
	LostBytes int64
}

// Visitor is told of a journal's contents, in order. It must keep no payload.
type Visitor struct {
	Apply func(payload []byte) error
	// Plausible checks a payload by its own structure and checksums. It guards
	// against taking a torn entry for one with a flipped bit.
	Plausible func(payload []byte) bool
	Flaw      func(Flaw) error
	// Unreadable is for a disk that gives zeros for the blocks it cannot read,
	// and tells whether one was such. It may be nil.
	Unreadable func(path string, block int64) bool
}

// Scan reads the journal from a position on, past any damage, and changes nothing.
func Scan(opts Options, from Position, v Visitor) error {
	s := scanner{opts: opts, Visitor: v, thorough: true}
	return s.run(from)
}

type scanner struct {
	Visitor
	opts Options
	// thorough has every block of every spare searched for entries. Otherwise
	// it is every block of the first spare, and the first block of the others.
	thorough bool
	// until is the sequence number to stop at, or 0 if that is to be found out.
	until uint64

	generations []uint64
	sizes       map[uint64]int64
	sealed      bool

	end Position // after the last entry that was applied
	// Since that entry:
	broken  *Position // the first whose header is intact and whose payload is not
	remains []byte    // its payload
	cut     *Position // where a file ends that could have held more

	file       disk.File
	generation uint64 // of file
	payload    []byte
}

func (s *scanner) run(from Position) (err error) {
	if s.generations, s.sizes, s.sealed, err = s.opts.list(); err != nil {
		return err
	}
	defer s.closeFile()
	s.end = from
	for at := from; at.Sequence != s.until; {
		intact, err := s.read(at)
		if err != nil {
			return err
		}
		if intact {
			if err := s.Apply(s.payload); err != nil {
				return fmt.Errorf("replay %s at position %d: %w", s.opts.path(at.Generation), at.Byte, err)
			}
			at.Byte += padded(HeaderBytes + int64(len(s.payload)))
			at.Sequence++
			s.resume(at)
			continue
		}
		next, found, err := s.search(at)
		if err != nil {
			return err
		}
		if !found {
			return s.finish(from)
		}
		// A later entry was written only after the missing one had been synced.
		if next.Sequence > at.Sequence {
			if err := s.loseUpTo(next); err != nil {
				return err
			}
			s.resume(next)
		}
		at = next
	}
	return nil
}

func (s *scanner) resume(at Position) { s.end, s.broken, s.remains, s.cut = at, nil, nil, nil }

// readAt fills p, or as much of it as the file has. A missing file is empty.
func (s *scanner) readAt(p []byte, at Position) (n int, err error) {
	if s.file == nil || s.generation != at.Generation {
		s.closeFile()
		f, err := s.opts.FS.Open(s.opts.path(at.Generation))
		if errors.Is(err, fs.ErrNotExist) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		s.file, s.generation = f, at.Generation
	}
	if n, err = s.file.ReadAt(p, at.Byte); errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}

func (s *scanner) closeFile() {
	if s.file != nil {
		_ = s.file.Close() // nothing was written
		s.file = nil
	}
}

// read loads s.payload and reports whether the entry expected at a position is there.
func (s *scanner) read(at Position) (bool, error) {
	h := make(header, HeaderBytes)
	if n, err := s.readAt(h, at); n < len(h) || err != nil {
		s.noteEnd(at.Generation)
		return false, err
	}
	flippedAt := int64(-1)
	if !h.isAt(at, s.opts.Salt) {
		if flippedAt = h.mend(at, s.opts.Salt); flippedAt < 0 {
			return false, nil
		}
	}
	s.payload = slices.Grow(s.payload[:0], int(h.payloadBytes()))[:h.payloadBytes()]
	n, err := s.readAt(s.payload, Position{Generation: at.Generation, Byte: at.Byte + HeaderBytes})
	if err != nil {
		return false, err
	}
	intact := n == len(s.payload) && h.vouchesFor(s.payload)
	if n < len(s.payload) {
		s.noteEnd(at.Generation)
	} else if !intact {
		stamped, err := s.isStamped(h, at)
		if err != nil {
			return false, err
		}
		if stamped {
			if i := h.mendPayload(s.payload, s.Plausible); i >= 0 {
				intact, flippedAt = true, HeaderBytes+i
			}
		}
	}
	switch {
	case !intact && s.broken == nil:
		s.broken, s.remains = &at, slices.Clone(s.payload[:n])
	case intact && flippedAt >= 0:
		cause := fmt.Errorf("journal entry %d has a flipped bit, in the byte at %d", at.Sequence, at.Byte+flippedAt)
		extent := disk.Extent{Path: s.opts.path(at.Generation), From: at.Byte, To: at.Byte + HeaderBytes + int64(n)}
		return true, s.Flaw(Flaw{DamageError: s.damage(at, cause), Kind: Flipped, Extents: []disk.Extent{extent}})
	}
	return intact, nil
}

// isStamped reports whether the end of the entry at a position reached the disk.
func (s *scanner) isStamped(h header, at Position) (bool, error) {
	end := at.Byte + HeaderBytes + h.payloadBytes()
	found := make([]byte, min(int64(len(h.stamp())), padded(end)-end))
	_, err := s.readAt(found, Position{Generation: at.Generation, Byte: end})
	return bytes.HasPrefix(h.stamp(), found), err
}

// noteEnd follows a read that met the end of a file. No crash shortens one.
func (s *scanner) noteEnd(generation uint64) {
	if size := s.sizes[generation]; size < s.opts.FileBytes && s.cut == nil {
		s.cut = &Position{Generation: generation, Byte: size}
	}
}

// search finds the first header beyond a position that is not older than the entry expected there.
func (s *scanner) search(after Position) (_ Position, found bool, err error) {
	chunk := make([]byte, min(padded(s.opts.FileBytes), 64*blockBytes))
	first, _ := slices.BinarySearch(s.generations, after.Generation)
	for _, generation := range s.generations[first:] {
		at, limit := Position{Generation: generation, Sequence: after.Sequence}, s.sizes[generation]
		switch {
		case generation == after.Generation:
			at.Byte = after.Byte + blockBytes
		case generation == after.Generation+1 && limit < HeaderBytes:
			s.noteEnd(generation)
		case generation > after.Generation+1 && !s.thorough:
			chunk, limit = chunk[:blockBytes], min(limit, blockBytes)
		}
		for ; at.Byte < limit; at.Byte += int64(len(chunk)) {
			n, err := s.readAt(chunk, at)
			if err != nil {
				return at, false, err
			}
			for block := 0; block+HeaderBytes <= n; block += blockBytes {
				h, place := header(chunk[block:]), Position{Generation: generation, Byte: at.Byte + int64(block)}
				if place.Byte == 0 && !h.isAt(at, s.opts.Salt) {
					h.mend(at, s.opts.Salt) // the expected entry may open the next file
				}
				if h.belongsTo(generation, s.opts.Salt) && h.sequence() >= after.Sequence {
					place.Sequence = h.sequence()
					return place, true, nil
				}
			}
		}
	}
	return after, false, nil
}

// finish judges what lies after the last entry.
func (s *scanner) finish(from Position) error {
	var reported uint64
	switch bad, unreadable := s.unreadableEnd(); {
	case s.cut != nil && !s.sealed:
		reported = s.cut.Generation
		cause := fmt.Errorf("%s, and may have held journal entry %d and later ones", s.shortness(reported), s.end.Sequence)
		if err := s.lose(*s.cut, Position{Generation: reported + 1}, cause); err != nil {
			return err
		}
	case unreadable && !s.sealed:
		cause := fmt.Errorf("the device cannot read this block, which may have held journal entry %d", s.end.Sequence)
		if err := s.lose(bad, Position{Generation: bad.Generation + 1}, cause); err != nil {
			return err
		}
	case s.broken != nil:
		at := *s.broken
		flaw := Flaw{DamageError: s.damage(at, errors.New("the last journal entry is incomplete")), Kind: Torn, Remains: s.remains}
		flaw.Extents = []disk.Extent{{Path: flaw.Path, From: at.Byte, To: at.Byte + HeaderBytes + int64(len(s.remains))}}
		if err := s.Flaw(flaw); err != nil {
			return err
		}
	}
	for _, generation := range s.short() {
		if generation >= from.Generation && generation != reported {
			at := Position{Generation: generation, Byte: s.sizes[generation]}
			if err := s.Flaw(Flaw{DamageError: s.damage(at, errors.New(s.shortness(generation))), Kind: Harmless}); err != nil {
				return err
			}
		}
	}
	return nil
}

// unreadableEnd finds a block that the device cannot read, where the next entry would be.
func (s *scanner) unreadableEnd() (Position, bool) {
	places := []Position{{Generation: s.end.Generation + 1}, s.end}
	for n := int64(0); s.broken != nil && n < HeaderBytes+int64(len(s.remains)); n += blockBytes {
		places = append(places, Position{Generation: s.broken.Generation, Byte: s.broken.Byte + n})
	}
	for _, at := range places {
		if s.Unreadable != nil && s.Unreadable(s.opts.path(at.Generation), at.Byte) {
			return at, true
		}
	}
	return Position{}, false
}

// short lists the files that are too short, and the last entry's if it is missing.
func (s *scanner) short() []uint64 {
	all := append(slices.Clone(s.generations), s.end.Generation)
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(generation uint64) bool { return s.sizes[generation] >= s.opts.FileBytes })
}

func (s *scanner) shortness(generation uint64) string {
	if _, exists := s.sizes[generation]; !exists {
		return "the file is missing"
	}
	return "the file is cut short"
}

// loseUpTo reports a gap at the first place that is surely damaged.
func (s *scanner) loseUpTo(next Position) error {
	place, cause := s.end, fmt.Errorf("journal entry %d is unreadable, yet entry %d follows it", s.end.Sequence, next.Sequence)
	switch following := s.end.Generation + 1; {
	case s.cut != nil:
		place, cause = *s.cut, fmt.Errorf("%s: %w", s.shortness(s.cut.Generation), cause)
	case s.broken != nil:
		place = *s.broken
	case next.Generation > following || next.Generation == following && next.Byte > 0:
		place = Position{Generation: following}
	}
	return s.lose(place, next, cause)
}

// lose reports the entries between the last one applied and next.
func (s *scanner) lose(place, next Position, cause error) error {
	flaw := Flaw{DamageError: s.damage(place, cause), Kind: Lost, Remains: s.remains}
	for at := s.end; at.Generation <= next.Generation; at = (Position{Generation: at.Generation + 1}) {
		size := s.sizes[at.Generation]
		to := max(size, s.opts.FileBytes)
		if at.Generation == next.Generation {
			to = next.Byte
		}
		flaw.LostBytes += max(to-at.Byte, 0)
		if to = min(to, size); to > at.Byte {
			flaw.Extents = append(flaw.Extents, disk.Extent{Path: s.opts.path(at.Generation), From: at.Byte, To: to})
		}
	}
	return s.Flaw(flaw)
}

func (s *scanner) damage(at Position, cause error) disk.DamageError {
	return disk.DamageError{Path: s.opts.path(at.Generation), Position: at.Byte, Err: cause}
}
