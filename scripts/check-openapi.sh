#!/usr/bin/env bash
# Fails if openapi/ differs from what the handlers generate, and leaves it regenerated.
set -euo pipefail
cd "$(dirname "$0")/.."

before=$(mktemp -d)
trap 'rm -rf "$before"' EXIT
cp -R openapi "$before"

go generate ./openapi
if ! diff -ru "$before/openapi" openapi; then
	echo "openapi/ was stale and has been regenerated; commit it." >&2
	exit 1
fi
