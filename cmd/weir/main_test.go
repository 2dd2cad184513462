package main

import (
	"os"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

func TestMain(m *testing.M) { os.Exit(testweir.Main(m)) }

// patience bounds a wait for something that should happen at once.
const patience = 30 * time.Second

func waitFor(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
