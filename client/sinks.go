package client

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
