package cdc

import "github.com/eventweir/weir/internal/units"

// Progress says how far a source has come.
type Progress struct {
	Slot        string `json:"slot,omitempty"`
	Publication string `json:"publication,omitempty"`
	// LSN is the position in the WAL up to which every change is stored.
	LSN string `json:"lsn,omitempty"`
	// LagBytes is the WAL that Postgres has written beyond LSN.
	LagBytes int64 `json:"lag_bytes"`
	// Lag is the age of the last stored transaction while there is more to read.
	Lag units.Duration `json:"lag"`
	// RetainedWALBytes is the WAL that the slot keeps Postgres from removing.
	RetainedWALBytes int64 `json:"retained_wal_bytes"`
	// Events counts those stored since the source was created.
	Events int64 `json:"events"`
	// Snapshot describes the snapshot under way.
	Snapshot *SnapshotProgress `json:"snapshot,omitempty"`
	// Missed is the last interval whose changes were lost with a slot.
	Missed *Interval `json:"missed,omitempty"`
}

// SnapshotProgress says how far a snapshot has come.
type SnapshotProgress struct {
	// Table is being read, after TablesDone others.
	Table      string `json:"table"`
	TablesDone int    `json:"tables_done"`
	Tables     int    `json:"tables"`
	// Rows counts those read from Table, of about EstimatedRows.
	Rows          int64 `json:"rows"`
	EstimatedRows int64 `json:"estimated_rows"`
}

// Interval is a stretch of the WAL.
type Interval struct {
	FromLSN string `json:"from_lsn"`
	ToLSN   string `json:"to_lsn"`
}
