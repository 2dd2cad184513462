package local

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"
	"time"

	"github.com/eventweir/weir/log"
)

// A backup is a tar archive of a label, a checkpoint, the segments that the
// checkpoint names, in its order, and a manifest. See docs/disk-format.md.
const (
	labelName    = "weir-backup"
	manifestName = "manifest"
)

// label says what an archive is.
type label struct {
	Format int       `json:"format"`
	Taken  time.Time `json:"taken"`
}

// manifest vouches for all that comes before it.
type manifest struct {
	// SHA256 is of the contents of the other files, in order.
	SHA256 string `json:"sha256"`
}

// Archive describes a backup.
type Archive struct {
	// Taken is the moment whose state it holds.
	Taken      time.Time
	Topics     int
	Partitions int
	// Bytes is the size of its segments.
	Bytes int64
}

func describeArchive(l label, saved *checkpointFile) Archive {
	a := Archive{Taken: l.Taken, Topics: len(saved.Topics)}
	for _, t := range saved.Topics {
		a.Partitions += len(t.Logs)
	}
	for _, segment := range saved.segments() {
		a.Bytes += segment.Bytes
	}
	return a
}

// writeArchive writes a backup of a checkpoint whose segments are held.
func writeArchive(out io.Writer, taken time.Time, saved *checkpointFile, hold *log.Hold) error {
	w := archiveWriter{tar: tar.NewWriter(out), sum: sha256.New(), taken: taken}
	labelJSON, _ := json.Marshal(label{Format: format, Taken: taken}) // plain fields cannot fail
	checkpoint, err := saved.encode()
	if err == nil {
		err = w.add(labelName, labelJSON)
	}
	if err == nil {
		err = w.add(checkpointName, checkpoint)
	}
	if err != nil {
		return err
	}
	i := 0
	for name, segment := range saved.segments() {
		contents, err := w.begin(name, segment.Bytes)
		if err == nil {
			err = hold.Copy(i, contents)
		}
		if err != nil {
			return err
		}
		i++
	}
	manifestJSON, _ := json.Marshal(manifest{SHA256: hex.EncodeToString(w.sum.Sum(nil))})
	if err := w.add(manifestName, manifestJSON); err != nil {
		return err
	}
	return w.tar.Close()
}

type archiveWriter struct {
	tar   *tar.Writer
	sum   hash.Hash
	taken time.Time
}

func (w *archiveWriter) begin(name string, size int64) (io.Writer, error) {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o600, ModTime: w.taken.Truncate(time.Second)}
	return io.MultiWriter(w.tar, w.sum), w.tar.WriteHeader(header)
}

func (w *archiveWriter) add(name string, data []byte) error {
	contents, err := w.begin(name, int64(len(data)))
	if err == nil {
		_, err = contents.Write(data)
	}
	return err
}
