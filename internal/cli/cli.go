// Package cli holds the commands of weir that talk to a running server.
package cli
