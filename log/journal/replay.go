package journal

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/eventweir/weir/internal/disk"
)

// Open passes the payload of each entry from a position on to apply, which must
// not keep it, and returns the journal ready to append after the last. It logs
// and drops a torn last entry, and reports other damage as a *disk.DamageError.
//
// What was replayed may so far be only in the page cache. The caller must make
// its effects durable, by a checkpoint at End, before it serves them or appends.
func Open(opts Options, from Position, apply func(payload []byte) error) (*Journal, error) {
	// A process that was killed may have left a new file's name unsynced.
	if err := opts.FS.SyncDir(opts.Dir); err != nil {
		return nil, err
	}
	generations, err := opts.generations()
	if err != nil {
		return nil, err
	}
	current, found := slices.BinarySearch(generations, from.Generation)
	if !found {
		return nil, &disk.DamageError{Path: opts.path(from.Generation), Position: from.Byte, Err: errors.New("the file is missing")}
	}

	r := replay{opts: opts, end: from, apply: apply}
	for i := current; i < len(generations) && i <= current+1; i++ {
		if err := r.file(generations[i]); err != nil {
			return nil, err
		}
		if r.end.Generation == generations[i] {
			current = i
		}
	}
	if r.torn != nil {
		opts.Logger.Warn("dropped a journal entry that a crash left incomplete; it was never acknowledged as durable",
			"file", opts.path(r.torn.Generation), "position", r.torn.Byte)
	}

	file, err := opts.FS.OpenDirect(opts.path(r.end.Generation))
	if err != nil {
		return nil, err
	}
	return &Journal{
		opts: opts, file: file, end: r.end,
		used:   slices.Clone(generations[:current+1]),
		spares: generations[current+1:],
	}, nil
}

type replay struct {
	opts    Options
	apply   func([]byte) error
	end     Position
	torn    *Position // an entry after end whose header is intact and whose payload is not
	payload []byte
}

// file applies the entries of one file that continue from r.end, and then makes
// sure that the rest of it holds none that would have come later.
func (r *replay) file(generation uint64) error {
	f, err := r.opts.FS.Open(r.opts.path(generation))
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // nothing was written

	at := Position{Generation: generation, Sequence: r.end.Sequence}
	if generation == r.end.Generation {
		at = r.end
	}
	for {
		intact, err := r.read(f, at)
		if err != nil {
			return err
		}
		if !intact {
			return r.checkRest(f, at)
		}
		if err := r.apply(r.payload); err != nil {
			return fmt.Errorf("replay %s at position %d: %w", r.opts.path(generation), at.Byte, err)
		}
		at.Byte += padded(HeaderBytes + int64(len(r.payload)))
		at.Sequence++
		r.end, r.torn = at, nil
	}
}

// read loads r.payload and reports whether the entry expected at a position is there.
func (r *replay) read(f disk.File, at Position) (bool, error) {
	h := make(header, HeaderBytes)
	if _, err := f.ReadAt(h, at.Byte); err != nil {
		return false, unlessEOF(err)
	}
	if !h.belongsTo(at.Generation, r.opts.Salt) || h.sequence() != at.Sequence {
		return false, nil
	}
	r.torn = &at
	r.payload = slices.Grow(r.payload[:0], int(h.payloadBytes()))[:h.payloadBytes()]
	if _, err := f.ReadAt(r.payload, at.Byte+HeaderBytes); err != nil {
		return false, unlessEOF(err)
	}
	return h.vouchesFor(r.payload), nil
}

// checkRest looks at every block from a position on. A later entry was written
// only after the missing one had been synced, and perhaps acknowledged.
func (r *replay) checkRest(f disk.File, at Position) error {
	chunk := make([]byte, min(padded(r.opts.FileBytes), 64*blockBytes))
	for ; ; at.Byte += int64(len(chunk)) {
		n, err := f.ReadAt(chunk, at.Byte)
		for block := 0; block+HeaderBytes <= n; block += blockBytes {
			h := header(chunk[block:])
			if h.belongsTo(at.Generation, r.opts.Salt) && h.sequence() > at.Sequence {
				return r.damage(h.sequence())
			}
		}
		if err != nil {
			return unlessEOF(err)
		}
	}
}

func (r *replay) damage(later uint64) error {
	at := r.end
	if r.torn != nil {
		at = *r.torn
	}
	return &disk.DamageError{
		Path:     r.opts.path(at.Generation),
		Position: at.Byte,
		Err:      fmt.Errorf("journal entry %d is unreadable, yet entry %d follows it", r.end.Sequence, later),
	}
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
