package journal

import (
	"errors"
	"io/fs"
	"slices"
)

// Open checks the entries from a position on, and returns the journal ready to
// Replay them and to append after the last. It logs and drops a torn last entry,
// and reports damage that touches an entry as a *disk.DamageError. See Visitor
// for plausible.
func Open(opts Options, from Position, plausible func(payload []byte) bool) (*Journal, error) {
	s := scanner{opts: opts, Visitor: Visitor{Apply: func([]byte) error { return nil }, Plausible: plausible, Flaw: opts.tolerate}}
	if err := s.run(from); err != nil {
		return nil, err
	}
	for _, generation := range s.short() {
		if err := opts.lengthen(opts.path(generation)); err != nil {
			return nil, err
		}
	}
	// The sync also covers a new file's name that a killed process left unsynced.
	if err := errors.Join(opts.FS.Remove(opts.sealPath()), opts.FS.SyncDir(opts.Dir)); err != nil {
		return nil, err
	}
	generations, _, _, err := opts.list()
	if err != nil {
		return nil, err
	}
	file, err := opts.FS.OpenDirect(opts.path(s.end.Generation))
	if err != nil {
		return nil, err
	}
	current := slices.Index(generations, s.end.Generation)
	return &Journal{
		opts: opts, file: file, end: s.end,
		used:   slices.Clone(generations[:current+1]),
		spares: generations[current+1:],
	}, nil
}

// Replay passes the payload of each entry from a position on to apply, which
// must not keep it.
//
// What was replayed may so far be only in the page cache. The caller must make
// its effects durable, by a checkpoint at End, before it serves them or appends.
func (j *Journal) Replay(from Position, apply func(payload []byte) error) error {
	s := scanner{opts: j.opts, until: j.end.Sequence, Visitor: Visitor{
		Apply: apply, Plausible: func([]byte) bool { return false },
		Flaw: func(f Flaw) error { return &f.DamageError }, // Open has just read the same bytes
	}}
	if err := s.run(from); err != nil || s.end.Sequence == j.end.Sequence {
		return err
	}
	damage := s.damage(s.end, errors.New("the journal reads differently each time"))
	return &damage
}

func (o Options) tolerate(f Flaw) error {
	switch f.Kind {
	case Torn:
		o.Logger.Warn("dropped an incomplete last journal entry; a crash leaves one, before it is acknowledged as durable",
			"file", f.Path, "position", f.Position)
	case Harmless:
		o.Logger.Warn("mended a journal file; no entry was lost", "file", f.Path, "position", f.Position, "error", f.Err)
	case Flipped, Lost:
		return &f.DamageError
	}
	return nil
}

// lengthen durably gives a file its full size, without writing to it. It
// creates one that is missing.
func (o Options) lengthen(path string) error {
	f, err := o.FS.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = o.FS.Mkdir(o.Dir); err == nil {
			f, err = o.FS.Create(path)
		}
	}
	if err != nil {
		return err
	}
	if err = f.Truncate(o.FileBytes); err == nil {
		err = f.SyncData()
	}
	return errors.Join(err, f.Close())
}
