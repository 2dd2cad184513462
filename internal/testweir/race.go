//go:build race

package testweir

const raceEnabled = true
