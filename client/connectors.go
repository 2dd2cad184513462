package client

import "time"

// Connector carries events between Weir and something outside it.
type Connector struct {
	Job
	// Kind is the name of the definition's section, such as "mirror".
	Kind     string              `json:"kind"`
	Lag      int64               `json:"lag"`
	Events   int64               `json:"events"`
	Mirror   *MirrorProgress     `json:"mirror,omitempty"`
	Postgres *PostgresProgress   `json:"postgres,omitempty"`
	Search   *SearchProgress     `json:"search,omitempty"`
	File     *FileSourceProgress `json:"file,omitempty"`
	Archive  *ArchiveProgress    `json:"archive,omitempty"`
}

// MirrorProgress says how far a mirror had come when it last compared its two ends.
type MirrorProgress struct {
	MeasuredAt time.Time `json:"measured_at,omitzero"`
	// Missed counts the offsets that the source lost before they were copied.
	Missed int64 `json:"missed"`
	// Held counts the partitions that wait for a problem to be put right.
	Held   int             `json:"held"`
	Topics []MirroredTopic `json:"topics"`
	// Groups and Lanes are those of the gateway that answered.
	Groups []MirroredGroup `json:"groups,omitempty"`
	Lanes  []int           `json:"lanes"`
}

// MirroredTopic is one topic of a mirror.
type MirroredTopic struct {
	Source string `json:"source"`
	Copy   string `json:"copy"`
	// State is "copying", "held", "waiting" or "deleted".
	State   string `json:"state"`
	Lag     int64  `json:"lag"`
	Events  int64  `json:"events"`
	Skipped int64  `json:"skipped,omitzero"`
	Missed  int64  `json:"missed,omitzero"`
	Problem string `json:"problem,omitempty"`
	Notice  string `json:"notice,omitempty"`
}

// MirroredGroup is a group whose offsets a mirror translates.
type MirroredGroup struct {
	Name string `json:"name"`
	// State is "following", "active", "held" or "failed".
	State   string `json:"state"`
	Problem string `json:"problem,omitempty"`
}

// SinkCounts is the progress that every sink reports.
type SinkCounts struct {
	DeadLetters int64 `json:"dead_letters"`
	// Missed counts the offsets that were removed from its topics before it read them.
	Missed int64 `json:"missed,omitzero"`
}

// PostgresProgress says what a Postgres sink could not store.
type PostgresProgress struct {
	SinkCounts
	// IgnoredFields are those met since it started for which the table has no column.
	IgnoredFields []string `json:"ignored_fields,omitempty"`
}

// SearchProgress says what a search sink did not store.
type SearchProgress struct {
	SinkCounts
	// Stale counts the writes since it started that found a later version in the index.
	Stale int64 `json:"stale"`
}

// FileSourceProgress says how far a file source has come.
type FileSourceProgress struct {
	// Following counts its files, and PendingBytes what it has yet to take from them.
	Following    int   `json:"following"`
	PendingBytes int64 `json:"pending_bytes"`
	DeadLetters  int64 `json:"dead_letters"`
	// Files lists at most 100: those with a problem, and then the latest to change.
	Files []FollowedFile `json:"files"`
}

// FollowedFile is one file of a source.
type FollowedFile struct {
	Path     string `json:"path"`
	Position int64  `json:"position"`
	Size     int64  `json:"size"`
	// Problem says why it is not being read.
	Problem string `json:"problem,omitempty"`
}

// ArchiveProgress says how far an archive has come.
type ArchiveProgress struct {
	SinkCounts
	// Files counts the files that it has closed. LastFile is within its directory.
	Files    int64  `json:"files"`
	LastFile string `json:"last_file,omitempty"`
	// Staged counts the events that are on disk, but in files that have yet to close.
	Staged int64 `json:"staged"`
}

// Connectors manages mirrors and the other connectors.
func (c *Client) Connectors() Jobs[Connector] { return Jobs[Connector]{c, "connectors"} }
