// Package stress holds the tests that put the real binary under strain: the
// soak, which looks for leaks, and the overload. `make test` runs each briefly,
// and `make soak` and `make overload` in full. They read /proc, so they need Linux.
package stress
