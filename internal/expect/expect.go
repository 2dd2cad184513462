// Package expect ends a test whose operation had the wrong outcome.
package expect

import (
	"testing"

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
