package expect

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

// WithTimeout runs a scenario in which a timeout on the real clock must pass, though not
// during its other steps. A machine that stalls for that long spoils it, so a failure is
// excused if a stall can explain it: the timeout had had time to pass, the scenario does
// pass under it another time, and it passes at once under a timeout of many seconds.
func WithTimeout(t *testing.T, short time.Duration, scenario func(t testing.TB, timeout time.Duration)) {
	t.Helper()
	const long = 5 * time.Second
	spoiled := false
	Eventually(t, "a pass under a timeout of "+short.String(), func() bool {
		trial := &trial{TB: t, began: time.Now()}
		trial.run(func() { scenario(trial, short) })
		for _, cleanup := range slices.Backward(trial.cleanups) {
			trial.run(cleanup)
		}
		switch {
		case len(trial.failures) == 0:
			return true
		case trial.failedAfter < short:
			t.Fatalf("before the timeout could pass: %s", trial.failures)
		}
		t.Logf("trying again, since under a timeout of %s: %s", short, trial.failures)
		spoiled = true
		return false
	})
	if spoiled {
		scenario(t, long)
	}
}

// trial is a test that keeps its failures and cleanups to itself.
type trial struct {
	testing.TB
	began       time.Time
	mu          sync.Mutex
	failures    []string
	failedAfter time.Duration // the time to the first failure
	cleanups    []func()
}

// run gives f a goroutine that Fatal may end.
func (t *trial) run(f func()) {
	var done sync.WaitGroup
	done.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				t.Error("panic: ", cause)
			}
		}()
		f()
	})
	done.Wait()
}

func (t *trial) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

func (t *trial) Error(args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.failures) == 0 {
		t.failedAfter = time.Since(t.began)
	}
	t.failures = append(t.failures, fmt.Sprint(args...))
}

func (t *trial) Errorf(format string, args ...any) { t.Error(fmt.Sprintf(format, args...)) }

func (t *trial) Fatal(args ...any) {
	t.Error(args...)
	runtime.Goexit()
}

func (t *trial) Fatalf(format string, args ...any) { t.Fatal(fmt.Sprintf(format, args...)) }
