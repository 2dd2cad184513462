#!/usr/bin/env bash
# Usage: install-test-tools.sh [redis] [postgres] [curl] [cc] [jq] [node] [python3] [git] [chromium] [promtool] [kcat] [duckdb] [kafkajs]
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

# Installing Debian's prometheus would start a server, so promtool is only unpacked
# from it, to where the tests look. Newer releases have a package for it alone.
promtool=${XDG_CACHE_HOME:-$HOME/.cache}/weir/bin/promtool
unpack_promtool() (
	has apt-get && work=$(mktemp -d) || exit
	trap 'rm -rf "$work"' EXIT
	cd "$work" &&
		{ apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } &&
		dpkg-deb --extract ./*.deb . &&
		install -D usr/bin/promtool "$promtool"
)

# Debian has no DuckDB. conda-forge's has the Parquet and JSON readers built in.
duckdb=${XDG_CACHE_HOME:-$HOME/.cache}/weir/duckdb
install_duckdb() { has micromamba && micromamba create -q -y -p "$duckdb" -c conda-forge duckdb-cli; }

# The Node clients that internal/interop drives, as its lock file pins them.
kafkajs=${XDG_CACHE_HOME:-$HOME/.cache}/weir/kafkajs
kafkajs_pins=$(dirname "$0")/../internal/interop/testdata
has_kafkajs() { cmp -s "$kafkajs_pins/package-lock.json" "$kafkajs/installed.json"; }
install_kafkajs() {
	mkdir -p "$kafkajs" && cp "$kafkajs_pins"/package{,-lock}.json "$kafkajs" &&
		(cd "$kafkajs" && npm ci --silent --ignore-scripts --no-audit --no-fund && cp package-lock.json installed.json)
}

(($#)) || set -- redis postgres curl cc jq node python3 git chromium promtool kcat duckdb kafkajs
missing=() packages=()
for tool; do
	case $tool in
	redis) has redis-server && continue; packages+=(redis-server) ;;
	postgres) has_postgres && continue; packages+=(postgresql) ;;
	curl | jq | python3 | git | kcat) has "$tool" && continue; packages+=("$tool") ;;
	node) has node && continue; packages+=(nodejs) ;;
	chromium) has "${WEIR_TEST_CHROMIUM:-chromium}" && continue; packages+=(chromium) ;;
	promtool) has promtool || [[ -x $promtool ]] || unpack_promtool 2>/dev/null && continue ;;
	kafkajs)
		has_kafkajs && continue
		if has npm; then
			install_kafkajs || { echo "npm could not install kafkajs in $kafkajs" >&2; exit 1; }
			continue
		fi
		packages+=(npm)
		;;
	duckdb)
		has duckdb || [[ -x $duckdb/bin/duckdb ]] || install_duckdb && continue
		echo "Missing: duckdb. Put DuckDB's command-line program on the PATH, or micromamba, which then installs it." >&2
		exit 1
		;;
	cc) has_cc && continue; packages+=(gcc libc6-dev) ;;
	*) echo "$0: unknown tool $tool" >&2; exit 2 ;;
	esac
	missing+=("$tool")
done
((${#missing[@]})) || exit 0

if ! has apt-get; then
	echo "Missing: ${missing[*]}. Install them and put them on the PATH (on macOS: brew install redis postgresql jq node python prometheus kcat; set WEIR_TEST_CHROMIUM to Chrome)." >&2
	exit 1
fi

if (($(id -u) == 0)); then
	as_root=(env)
elif has sudo && sudo -n true 2>/dev/null; then
	as_root=(sudo -n env)
else
	echo "Missing: ${missing[*]}. Run this, then try again:" >&2
	echo "  sudo apt-get update${packages[*]:+ && sudo apt-get install -y --no-install-recommends ${packages[*]}}" >&2
	exit 1
fi

echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
if ((${#packages[@]})); then
	"${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
if [[ " ${missing[*]} " == *" promtool "* ]]; then
	unpack_promtool # now that there are package lists
fi
if [[ " ${missing[*]} " == *" kafkajs "* ]]; then
	install_kafkajs
fi
