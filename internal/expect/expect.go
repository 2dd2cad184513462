// Package expect ends a test whose operation had the wrong outcome.
package expect

import (
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

// NoError ends the test unless err is nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Code ends the test unless err has the code.
func Code(t testing.TB, err error, code broker.Code) {
	t.Helper()
	if broker.CodeOf(err) != code {
		t.Fatalf("got %v (code %q), want code %q", err, broker.CodeOf(err), code)
	}
}

// Patience bounds a wait for what must happen, generously enough for a busy machine.
const Patience = 90 * time.Second

// Eventually waits until a condition holds, and ends the test if that takes too long.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	const longestPause = 20 * time.Millisecond
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %s", what)
		}
		time.Sleep(pause)
	}
}

// Value returns the result of a call that cannot fail in a test that works. It
// panics otherwise, and so can be used on any goroutine.
func Value[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
