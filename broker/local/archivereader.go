package local

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
)

const (
	maxNoteBytes       = 4 << 10 // of a label or a manifest
	maxCheckpointBytes = 4 << 30
	// maxTrailerBytes allows for the zeros with which tar and tapes fill a last block.
	maxTrailerBytes = 1 << 20
)

// CheckArchive reads a backup to its end, with every check that Restore makes.
func CheckArchive(ctx context.Context, archive io.Reader) (Archive, error) {
	r, err := openArchive(ctx, archive)
	if err != nil {
		return Archive{}, err
	}
	defer r.close()
	if err := r.readSegments(func(_ string, fill func(io.Writer) error) error { return fill(io.Discard) }); err != nil {
		return Archive{}, err
	}
	return describeArchive(r.label, r.saved), nil
}

// ArchiveError reports an archive that is not a whole backup.
type ArchiveError struct{ Err error }

func (e *ArchiveError) Error() string { return e.Err.Error() }

func (e *ArchiveError) Unwrap() error { return e.Err }

func refusef(format string, args ...any) error { return &ArchiveError{fmt.Errorf(format, args...)} }

// archiveReader takes no path from an archive. The checkpoint's ids and numbers
// decide which file must come next, and any other is refused.
type archiveReader struct {
	label label
	saved *checkpointFile

	source *source
	plain  io.Reader // source, decompressed
	close  func()
	tar    *tar.Reader
	sum    hash.Hash
	name   string // of the file being read
}

// source tells a failure to read from a flaw in what was read.
type source struct {
	ctx context.Context
	in  io.Reader
	err error
}

func (s *source) Read(p []byte) (n int, err error) {
	if err = s.ctx.Err(); err == nil {
		n, err = s.in.Read(p)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}

// openArchive reads as far as the checkpoint.
func openArchive(ctx context.Context, in io.Reader) (*archiveReader, error) {
	r := &archiveReader{source: &source{ctx: ctx, in: in}, close: func() {}, sum: sha256.New(), name: labelName}
	if err := r.readHead(); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *archiveReader) readHead() error {
	if err := r.decompress(); err != nil {
		return r.explain(err)
	}
	r.tar = tar.NewReader(r.plain)
	data, err := r.readFile(labelName, maxNoteBytes)
	switch {
	case r.source.err != nil:
		return r.source.err
	case err != nil || json.Unmarshal(data, &r.label) != nil:
		return refusef("this is not a Weir backup, which is a tar archive that begins with the file %q", labelName)
	case r.label.Format != format:
		return refusef("the backup has format %d, but this Weir knows only %d; restore it with the version that made it", r.label.Format, format)
	}
	if data, err = r.readFile(checkpointName, maxCheckpointBytes); err != nil {
		return err
	}
	if r.saved, err = decodeCheckpoint(checkpointName, data); err != nil {
		return r.explain(err)
	}
	return nil
}

func (r *archiveReader) decompress() (err error) {
	in := bufio.NewReaderSize(r.source, 64<<10)
	r.plain = in
	switch magic, _ := in.Peek(4); { // what is shorter is no backup
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		r.plain, err = gzip.NewReader(in)
	case string(magic) == "\x28\xb5\x2f\xfd", len(magic) == 4 && string(magic[1:]) == "\x2a\x4d\x18": // pzstd begins with a skippable frame
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1)); err == nil {
			r.plain, r.close = decoder, decoder.Close
		}
	}
	return err
}

// Read reads the current file.
func (r *archiveReader) Read(p []byte) (int, error) {
	n, err := r.tar.Read(p)
	r.sum.Write(p[:n])
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.explain(err)
	}
	return n, err
}

func (r *archiveReader) explain(err error) error {
	switch {
	case r.source.err != nil:
		return fmt.Errorf("the archive broke off at %s: %w", r.name, r.source.err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return refusef("the archive is cut short, at %s", r.name)
	}
	if _, located := errors.AsType[*disk.DamageError](err); located {
		return refusef("in the archive, %w", err)
	}
	return refusef("the archive is damaged at %s: %w", r.name, err)
}

func (r *archiveReader) next(name string, minBytes, maxBytes int64) error {
	r.name = name
	switch h, err := r.tar.Next(); {
	case err != nil:
		return r.explain(err)
	case h.Name != name || h.Typeflag != tar.TypeReg:
		return refusef("the archive has been altered: it holds %.200q where the file %q belongs", h.Name, name)
	case h.Size < minBytes || h.Size > maxBytes:
		return refusef("the archive has been altered: %s cannot have %d bytes", name, h.Size)
	}
	return nil
}

func (r *archiveReader) readFile(name string, maxBytes int64) ([]byte, error) {
	if err := r.next(name, 0, maxBytes); err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// readSegments passes each segment to store, and then checks the archive's end.
func (r *archiveReader) readSegments(store func(name string, fill func(io.Writer) error) error) error {
	for name, segment := range r.saved.segments() {
		if err := r.next(name, segment.Bytes, segment.Bytes); err != nil {
			return err
		}
		err := store(name, func(w io.Writer) error { return log.CopySegment(w, r, name, segment) })
		if _, damaged := errors.AsType[*disk.DamageError](err); damaged {
			return r.explain(err)
		} else if err != nil {
			return err
		}
	}
	want := manifest{SHA256: hex.EncodeToString(r.sum.Sum(nil))}
	data, err := r.readFile(manifestName, maxNoteBytes)
	if err != nil {
		return err
	}
	if found := (manifest{}); json.Unmarshal(data, &found) != nil || found != want {
		return refusef("the archive has been altered: its contents do not have the SHA-256 that its manifest gives")
	}
	// Reading on to the end also has a compressed archive's own checksum checked.
	trailer, err := io.ReadAll(io.LimitReader(r.plain, maxTrailerBytes))
	if err != nil {
		return r.explain(err)
	}
	if len(bytes.Trim(trailer, "\x00")) > 0 {
		return refusef("the archive has been altered: something follows its manifest")
	}
	return nil
}
