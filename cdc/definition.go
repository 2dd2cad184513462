package cdc

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/eventweir/weir/internal/pgclient"
)

// Definition says what a source captures and where it goes.
type Definition struct {
	// Postgres is a connection string, as a URL or as keywords.
	Postgres string `json:"postgres"`
	// Tables are put in a publication that Weir keeps. Give these or Publication.
	Tables []string `json:"tables,omitempty"`
	// Publication names one that exists. Weir never changes it.
	Publication string `json:"publication,omitempty"`
	// Snapshot is true (the default), false, or a list of the tables whose existing rows are read.
	Snapshot Snapshot `json:"snapshot,omitzero" validate:"optional" swaggertype:"boolean"`
	// Slot defaults to "weir_" and the source's name.
	Slot string `json:"slot,omitempty"`
	// Topic, if set, takes the events of every table, in commit order.
	Topic string `json:"topic,omitempty"`
	// Columns holds settings by table.
	Columns map[string]Columns `json:"columns,omitempty"`
	Paused  bool               `json:"paused,omitempty"`
}

// Columns says how the columns of one table are treated.
type Columns struct {
	// Key replaces the primary key as the key of the table's events.
	Key []string `json:"key,omitempty"`
	// Exclude lists columns that are left out.
	Exclude []string `json:"exclude,omitempty"`
	// Mask lists columns whose values, unless null, become "***".
	Mask []string `json:"mask,omitempty"`
}

// Snapshot selects the tables whose existing rows are read. In JSON it is true,
// false or a list of tables. The zero value selects them all.
type Snapshot struct {
	Off bool
	// Tables, if not empty, are the only ones.
	Tables []string
}

// MarshalJSON implements json.Marshaler.
func (s Snapshot) MarshalJSON() ([]byte, error) {
	if s.Off || len(s.Tables) == 0 {
		return json.Marshal(!s.Off)
	}
	return json.Marshal(s.Tables)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Snapshot) UnmarshalJSON(data []byte) error {
	switch *s = (Snapshot{}); string(bytes.TrimSpace(data)) {
	case "true", "null":
	case "false":
		s.Off = true
	default:
		if json.Unmarshal(data, &s.Tables) != nil {
			return errors.New("snapshot must be true, false or a list of tables")
		}
		s.Off = len(s.Tables) == 0
	}
	return nil
}

// IsPaused implements supervise.Definition.
func (d Definition) IsPaused() bool { return d.Paused }

// Redacted returns the definition without its secrets.
func (d Definition) Redacted() Definition {
	d.Postgres = pgclient.Redact(d.Postgres)
	return d
}
