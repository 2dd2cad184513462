package local

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

func stockArchive(t *testing.T) ([]byte, *contents) {
	directory, want := stockDirectory(t, rand.New(rand.NewPCG(1, 1)), "power cut")
	var archive bytes.Buffer
	must(t, BackupDirectory(t.Context(), on(directory.disk()), &archive))
	return archive.Bytes(), want
}

func restoreSmall(t *testing.T, d disk.FS, archive []byte) error {
	_, err := newEngine(on(d), smallTuning()).restore(t.Context(), bytes.NewReader(archive))
	return err
}

func TestRestoreReadsCompressedArchives(t *testing.T) {
	archive, want := stockArchive(t)
	var gzipped, zstded bytes.Buffer
	zstdWriter, err := zstd.NewWriter(&zstded)
	must(t, err)
	for _, w := range []io.WriteCloser{gzip.NewWriter(&gzipped), zstdWriter} {
		_, err := w.Write(archive)
		must(t, errors.Join(err, w.Close()))
	}
	for _, packed := range [][]byte{gzipped.Bytes(), zstded.Bytes()} {
		d := simdisk.New(1)
		if restoreSmall(t, d, packed[:len(packed)-1]) == nil {
			t.Error("restored an archive that lacks its last byte")
		}
		must(t, restoreSmall(t, d, packed))
		got, _, err := serve(d)
		must(t, errors.Join(err, got.compare(want, &Report{})))
	}
}

// member is a file of an archive.
type member struct {
	*tar.Header
	data []byte
}

func repack(t *testing.T, archive []byte, change func([]member) []member) []byte {
	var members []member
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		data, failure := io.ReadAll(r)
		must(t, errors.Join(err, failure))
		members = append(members, member{h, data})
	}
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, m := range change(members) {
		m.Size = int64(len(m.data))
		must(t, w.WriteHeader(m.Header))
		_, err := w.Write(m.data)
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

func TestRestoreRefusesWhatIsNotAWholeBackupAndLeavesNothing(t *testing.T) {
	archive, _ := stockArchive(t)
	edit := func(change func([]member)) []byte {
		return repack(t, archive, func(m []member) []member { change(m); return m })
	}
	for name, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"empty":             {nil, "not a Weir backup"},
		"text":              {[]byte(strings.Repeat("hello\n", 200)), "not a Weir backup"},
		"another tar":       {edit(func(m []member) { m[0].Name = "thesis.txt" }), "not a Weir backup"},
		"newer":             {edit(func(m []member) { m[0].data = []byte(`{"format":2}`) }), "has format 2"},
		"cut":               {archive[:len(archive)/2], "cut short"},
		"no manifest":       {repack(t, archive, func(m []member) []member { return m[:len(m)-1] }), "cut short, at manifest"},
		"missing segment":   {repack(t, archive, func(m []member) []member { return slices.Delete(m, 3, 4) }), "altered"},
		"two archives":      {slices.Concat(archive, archive), "follows its manifest"},
		"path outside":      {edit(func(m []member) { m[2].Name = "../../etc/weir" }), `holds "../../etc/weir"`},
		"link":              {edit(func(m []member) { m[2].Typeflag, m[2].Linkname, m[2].data = tar.TypeSymlink, "/etc", nil }), "altered"},
		"changed event":     {edit(func(m []member) { m[2].data[100]++ }), ".log is damaged at position 0"},
		"changed catalogue": {edit(func(m []member) { m[1].data[100]++ }), "checkpoint is damaged"},
		"changed date":      {edit(func(m []member) { m[0].data = []byte(`{"format":1}`) }), "SHA-256"},
	} {
		d := simdisk.New(1)
		err := restoreSmall(t, d, c.archive)
		if _, refused := errors.AsType[*ArchiveError](err); !refused || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		if left, err := d.List("/var/weir"); err == nil {
			t.Errorf("%s: left a directory with %v", name, left)
		}
	}
}

func TestRestoreIsWholeOrNotAtAllAfterAPowerCutAtEveryStep(t *testing.T) {
	archive, want := stockArchive(t)
	for step, finished := 0, false; !finished; step++ {
		d := simdisk.New(uint64(step))
		d.FailAt(step, simdisk.ErrOff)
		finished = restoreSmall(t, d, archive) == nil
		d = d.Reboot()
		if report, err := Verify(t.Context(), on(d)); err != nil && !finished {
			if left, _ := d.List("/var/weir"); len(left) > 0 {
				if _, _, err := serve(d); err == nil || !strings.Contains(err.Error(), "run `weir restore` again") {
					t.Fatalf("step %d: a start on %v gives %v", step, left, err)
				}
			}
			must(t, restoreSmall(t, d, archive))
		} else if err != nil || len(report.Findings) > 0 {
			t.Fatalf("step %d: %+v, %v", step, report, err)
		}
		got, _, err := serve(d)
		must(t, err)
		must(t, got.compare(want, &Report{}))
	}
}
