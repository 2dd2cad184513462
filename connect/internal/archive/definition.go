package archive

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/eventweir/weir/connect/internal/allowed"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/units"
)

const (
	defaultFileBytes, minFileBytes, maxFileBytes = 128 << 20, 64 << 10, 4 << 30
	defaultAge, minAge, maxAge                   = 5 * time.Minute, 50 * time.Millisecond, 24 * time.Hour

	formatParquet, formatNDJSON = "parquet", "ndjson"
)

// Definition is an archive's settings.
type Definition struct {
	sink.Input
	// An absolute path, which cannot change later.
	Directory string `json:"directory" example:"/srv/archive"`
	// The default is parquet.
	Format string `json:"format,omitempty" enums:"parquet,ndjson"`
	// What the innermost folders span, in UTC. The default is day.
	Folders string `json:"folders,omitempty" enums:"day,hour"`
	// Which of an event's times picks its folder. The default is received.
	DateBy string `json:"date_by,omitempty" enums:"received,time"`
	// A file closes once its events have this many bytes, before encoding. The default is 128 MiB.
	MaxBytes units.Bytes `json:"max_bytes,omitempty,omitzero" swaggertype:"integer"`
	// A file closes this long after its first event was taken. The default is 5m.
	MaxAge units.Duration `json:"max_age,omitempty,omitzero"`
}

func (d Definition) format() string        { return cmp.Or(d.Format, formatParquet) }
func (d Definition) maxBytes() int64       { return cmp.Or(int64(d.MaxBytes), defaultFileBytes) }
func (d Definition) maxAge() time.Duration { return cmp.Or(time.Duration(d.MaxAge), defaultAge) }

// shelf is a folder, in a form that is quick to work out for each event.
type shelf struct {
	topic string
	start time.Time
}

func (d Definition) shelfOf(e *groups.Event) shelf {
	at, span := e.Received, 24*time.Hour
	if d.DateBy == "time" {
		at = e.Time
	}
	if d.Folders == "hour" {
		span = time.Hour
	}
	return shelf{e.Topic, at.UTC().Truncate(span)}
}

func (d Definition) folderOf(s shelf) string {
	folder := filepath.Join("topic="+s.topic, "date="+s.start.Format(time.DateOnly))
	if d.Folders == "hour" {
		return filepath.Join(folder, "hour="+s.start.Format("15"))
	}
	return folder
}

// Redacted returns the definition, which has no secrets.
func (d Definition) Redacted() Definition { return d }

// Validate finds the mistakes that need no I/O.
func (d Definition) Validate() error {
	switch {
	case d.format() != formatParquet && d.format() != formatNDJSON:
		return supervise.Invalid("format", "it is %.40q; use parquet or ndjson", d.Format)
	case d.Folders != "" && d.Folders != "day" && d.Folders != "hour":
		return supervise.Invalid("folders", "it is %.40q; use day or hour", d.Folders)
	case d.DateBy != "" && d.DateBy != "received" && d.DateBy != "time":
		return supervise.Invalid("date_by", "it is %.40q; use received or time", d.DateBy)
	case d.maxBytes() < minFileBytes || d.maxBytes() > maxFileBytes:
		return supervise.Invalid("max_bytes", "it is %d; it must be from %d to %d", d.MaxBytes, minFileBytes, int64(maxFileBytes))
	case d.maxAge() < minAge || d.maxAge() > maxAge:
		return supervise.Invalid("max_age", "it must be from 50ms to 1d")
	}
	return cmp.Or(d.Input.Validate(), allowed.CheckPath("directory", d.Directory))
}

// Progress says how far an archive has come.
type Progress struct {
	sink.Counts
	// How many files it has closed, and the last, within its directory.
	Files    int64  `json:"files"`
	LastFile string `json:"last_file,omitempty"`
	// How many of its events are on disk, but in files that have yet to close.
	Staged int64 `json:"staged"`
}
