package local

import "slices"

// Report is what Verify found, or what Repair found and dealt with.
type Report struct {
	// What was examined.
	Topics   int   `json:"topics"`
	Segments int   `json:"segments"`
	Bytes    int64 `json:"bytes"`

	Findings []Finding `json:"findings"`
	// SetAside is the directory in which Repair put the damaged bytes and this report.
	SetAside string `json:"set_aside,omitempty"`
	// EarlierRepairs lists such directories that are still there.
	EarlierRepairs []string `json:"earlier_repairs,omitempty"`
}

// Severity says what a Finding costs.
type Severity string

// The severities.
const (
	// Note is what a crash can leave on a sound disk, and a start deals with.
	Note Severity = "note"
	// Repairable is damage that Repair undoes without loss.
	Repairable Severity = "repairable"
	// Loss is damage that costs events or state, or may have.
	Loss Severity = "loss"
	// Fatal is damage that only a backup can undo.
	Fatal Severity = "fatal"
)

// Finding is one damaged place.
type Finding struct {
	Severity Severity `json:"severity"`
	// File is relative to the data directory.
	File     string `json:"file"`
	Position int64  `json:"position"`
	Problem  string `json:"problem"`
	// Lost offsets held events, or the markers that end transactions.
	Lost []OffsetRange `json:"lost,omitempty"`
	// Skipped offsets show no sign of having been used, but are never given out
	// in case a lost journal entry did use them.
	Skipped []OffsetRange `json:"skipped,omitempty"`
	// State describes what else is lost, or has to change.
	State []string `json:"state,omitempty"`
}

// OffsetRange is the offsets of a partition from First to Last, both included.
type OffsetRange struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	First     int64  `json:"first"`
	Last      int64  `json:"last"`
}

// Has reports whether there is a finding of any of the severities.
func (r *Report) Has(severities ...Severity) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return slices.Contains(severities, f.Severity) })
}
