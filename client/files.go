package client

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
