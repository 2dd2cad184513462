// Package totals is what an enricher's window attaches to an event, and an alert rule reads.
package totals

import (
	"encoding/json"
	"time"
)

// Member is the member of an event's value that holds Totals by the windows' names.
const Member = "windows"

// Totals describe an event's window. If the event was not counted there is only
// the key, and Late or Duplicate.
type Totals struct {
	Key   json.RawMessage `json:"key"`
	Start time.Time       `json:"start,omitzero"`
	End   time.Time       `json:"end,omitzero"`
	// Since, with Key, names the tumbling window, the session, or the spell in
	// which a sliding window has not been empty.
	Since     time.Time `json:"since,omitzero"`
	Count     int64     `json:"count,omitempty"`
	Sum       string    `json:"sum,omitempty"`
	Late      bool      `json:"late,omitempty"`
	Duplicate bool      `json:"duplicate,omitempty"`
}
