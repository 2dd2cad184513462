#!/usr/bin/env bash
# Usage: scripts/fuzz.sh TIME [PATTERN]
# Runs each fuzz target whose name matches PATTERN for TIME, on one core. A
# failing input is saved under its package's testdata, where `go test` replays it.
#
# `go test -fuzz` would also instrument, and so recompile, every dependency.
set -euo pipefail
cd "$(dirname "$0")/.."

time=$1 pattern=${2:-}
module=$(go list -m)
corpus=$(go env GOCACHE)/fuzz/$module
binary=$(mktemp)
trap 'rm -f "$binary"' EXIT

# Go sometimes reports the end of -fuzztime as a failure, with no input to blame.
ranOutOfTime() { [[ $1 == *$'s)\n    context deadline exceeded\nFAIL' ]]; }

failed=0
for dir in $(git grep -l --untracked "^func Fuzz.*$pattern" -- '*_test.go' | xargs -n 1 dirname | sort -u); do
	go test -c -vet=off -ldflags=-w -gcflags="$module/...=-d=libfuzzer" -o "$binary" "./$dir"
	for target in $(sed -n "s/^func \(Fuzz[^(]*\)(.*/\1/p" "$dir"/*_test.go | grep -e "$pattern"); do
		if output=$(cd "$dir" && "$binary" -test.run='^$' -test.fuzz="^$target\$" -test.fuzztime="$time" \
			-test.fuzzminimizetime=100x -test.parallel=1 -test.fuzzcachedir="$corpus/$dir" 2>&1) || ranOutOfTime "$output"; then
			echo "ok   $dir $target $(grep -o 'execs: [0-9]*' <<<"$output" | tail -n 1)"
		else
			printf 'FAIL %s %s\n%s\n' "$dir" "$target" "$output"
			failed=1
		fi
	done
done
exit $failed
