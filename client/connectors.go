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

// Connectors manages mirrors and the other connectors.
func (c *Client) Connectors() Jobs[Connector] { return Jobs[Connector]{c, "connectors"} }
