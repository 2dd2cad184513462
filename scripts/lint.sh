#!/usr/bin/env bash
# Usage: lint.sh MODULE_DIR...
#
# Checks the formatting, build, vet, golangci-lint and go.mod of each module.
set -euo pipefail
cd "$(dirname "$0")/.."

version=2.12.2
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/weir/golangci-lint-$version
linter=$prefix/bin/golangci-lint

# conda-forge's build arrives in seconds; building from source takes minutes.
install_linter() {
	echo "Installing golangci-lint $version in $prefix"
	rm -rf "$prefix"
	if command -v micromamba >/dev/null &&
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "golangci-lint=$version"; then
		return
	fi
	GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
}

unformatted=$(gofmt -l .)
if [[ $unformatted ]]; then
	printf 'Run gofmt -w on:\n%s\n' "$unformatted" >&2
	exit 1
fi

[[ -x $linter ]] || install_linter
for module; do
	(
		echo "Checking module $module"
		cd "$module"
		go build -o /dev/null ./...
		go vet ./...
		# staticcheck analyses every dependency, which for the benchmark's peers and the browser's driver takes minutes.
		# The linter holds far more memory than the compiler, whose settings come from the Makefile.
		GOGC=400 GOMEMLIMIT=4GiB "$linter" run --disable="$([[ $module == . ]] || echo staticcheck)" ./...
		go mod tidy -diff || { echo "Run: go -C $module mod tidy" >&2; exit 1; }
	)
done
