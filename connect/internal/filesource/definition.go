package filesource

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/allowed"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/filter"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/units"
)

const (
	maxPaths         = 64
	defaultPoll      = 250 * time.Millisecond
	minPoll, maxPoll = 10 * time.Millisecond, time.Hour

	formatText, formatNDJSON = "text", "ndjson"
)

// Definition is a file source's settings.
type Definition struct {
	// Absolute paths, in which *, ? and [a-z] match within one name.
	Paths []string `json:"paths" example:"/var/log/shop/*.log"`
	Topic string   `json:"topic" example:"shop.log"`
	// What a line holds. The default is text.
	Format string `json:"format,omitempty" enums:"text,ndjson"`
	// A CEL expression that gives each event's key. By default there is none.
	Key string `json:"key,omitempty" example:"value.customer"`
	// The type of each event.
	Type string `json:"type,omitempty"`
	// The topic for bad lines. The default is connector.{name}.dead.
	DeadLetter string `json:"dead_letter,omitempty"`
	// How long a file must be unchanged for a last line with no line break to be taken. By default it waits.
	LastLineAfter units.Duration `json:"last_line_after,omitempty,omitzero"`
	// How often the files are looked at. The default is 250ms.
	Poll units.Duration `json:"poll,omitempty,omitzero"`
}

func (d Definition) poll() time.Duration { return cmp.Or(time.Duration(d.Poll), defaultPoll) }

func (d Definition) covers(path string) bool {
	return slices.ContainsFunc(d.Paths, func(glob string) bool { return matches(filepath.Clean(glob), path) })
}

func (d Definition) deadLetter(name string) string {
	return cmp.Or(d.DeadLetter, broker.DeadLetterTopic(connector.Group(name)))
}

func (d Definition) compileKey() (key *filter.Value, err error) {
	if d.Key != "" {
		if key, err = filter.CompileValue(d.Key); err != nil {
			return nil, supervise.Invalid("key", "%v", err)
		}
	}
	return key, nil
}

// Redacted returns the definition, which has no secrets.
func (d Definition) Redacted() Definition { return d }

// Validate finds the mistakes that need no I/O.
func (d Definition) Validate() error {
	switch {
	case len(d.Paths) == 0:
		return supervise.Invalid("paths", `name the files to follow, as in ["/var/log/shop/*.log"]`)
	case len(d.Paths) > maxPaths:
		return supervise.Invalid("paths", `it has %d entries; the limit is %d, and a pattern such as "*.log" covers many files`, len(d.Paths), maxPaths)
	case d.Format != "" && d.Format != formatText && d.Format != formatNDJSON:
		return supervise.Invalid("format", "it is %.40q; use text or ndjson", d.Format)
	case d.poll() < minPoll || d.poll() > maxPoll:
		return supervise.Invalid("poll", "it must be from 10ms to 1h")
	case len(d.Type) > broker.MaxIDBytes:
		return supervise.Invalid("type", "it is %d bytes long; the limit is %d", len(d.Type), broker.MaxIDBytes)
	}
	if err := broker.CheckName("topic", d.Topic); err != nil {
		return supervise.Invalid("topic", "%v", err)
	}
	if err := broker.CheckName("topic", d.deadLetter("x")); err != nil {
		return supervise.Invalid("dead_letter", "%v", err)
	} else if d.DeadLetter == d.Topic {
		return supervise.Invalid("dead_letter", "it is the topic for good lines; name another")
	}
	for i, path := range d.Paths {
		if err := checkPattern(pathField(i), path); err != nil {
			return err
		}
	}
	_, err := d.compileKey()
	return err
}

func pathField(i int) string { return fmt.Sprintf("paths[%d]", i) }

func checkPattern(field, path string) error {
	if strings.Contains(path, "**") {
		return supervise.Invalid(field, `"**" is not supported; give a pattern for each depth, as in "/logs/*.log" and "/logs/*/*.log"`)
	}
	for name := range strings.SplitSeq(path, "/") {
		if _, err := filepath.Match(name, ""); err != nil {
			return supervise.Invalid(field, `%.200q is not a pattern; close each "[", or put a backslash before it`, path)
		}
	}
	return allowed.CheckPath(field, path)
}

// Progress says how far a file source has come.
type Progress struct {
	// How many files it follows, and how many of their bytes it has yet to take.
	Following    int   `json:"following"`
	PendingBytes int64 `json:"pending_bytes"`
	DeadLetters  int64 `json:"dead_letters"`
	// At most 100: those with a problem, and then the latest to change.
	Files []FileProgress `json:"files"`
}

// FileProgress is one file of a source.
type FileProgress struct {
	Path     string `json:"path"`
	Position int64  `json:"position"`
	Size     int64  `json:"size"`
	// Why it is not being read.
	Problem string `json:"problem,omitempty"`
}
