#!/usr/bin/env bash
# Usage: install-test-tools.sh [redis] [postgres] [curl] [cc] [jq] [node] [python3]
#
# Installs those of the named tools (by default all) that are missing. Where it
# may not, it fails with the command to run. Tests and the demo start private
# servers from these binaries and never use a running service.
set -euo pipefail

has() { command -v "$1" >/dev/null; }

# Packages keep Postgres's server programs off the PATH; internal/pgserver looks in the same places.
has_postgres() {
	local dir
	for dir in "${WEIR_PG_BIN:-/nonexistent}" /usr/lib/postgresql/*/bin /usr/pgsql-*/bin {/opt/homebrew,/usr/local}/opt/postgresql@*/bin; do
		[[ -x $dir/initdb ]] && return
	done
	has initdb
}

# The race detector needs cgo, and so a compiler and the C library's headers.
has_cc() { echo '#include <stdlib.h>' | ${CC:-cc} -E - >/dev/null 2>&1; }

(($#)) || set -- redis postgres curl cc jq node python3
missing=() packages=()
for tool; do
	case $tool in
	redis) has redis-server && continue; packages+=(redis-server) ;;
	postgres) has_postgres && continue; packages+=(postgresql) ;;
	curl | jq | python3) has "$tool" && continue; packages+=("$tool") ;;
	node) has node && continue; packages+=(nodejs) ;;
	cc) has_cc && continue; packages+=(gcc libc6-dev) ;;
	*) echo "$0: unknown tool $tool" >&2; exit 2 ;;
	esac
	missing+=("$tool")
done
((${#missing[@]})) || exit 0

if ! has apt-get; then
	echo "Missing: ${missing[*]}. Install them and put them on the PATH (on macOS: brew install redis postgresql jq node python)." >&2
	exit 1
fi

if (($(id -u) == 0)); then
	as_root=(env)
elif has sudo && sudo -n true 2>/dev/null; then
	as_root=(sudo -n env)
else
	echo "Missing: ${missing[*]}. Run this, then try again:" >&2
	echo "  sudo apt-get update && sudo apt-get install -y --no-install-recommends ${packages[*]}" >&2
	exit 1
fi

echo "Installing ${packages[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
