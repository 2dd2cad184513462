//go:build !linux

package cli

import "os"

// awaitReader cannot tell here how much of a pipe is unread.
func awaitReader(*os.File) error { return nil }
