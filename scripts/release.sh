#!/usr/bin/env bash
# Usage: [VERSION=v1.2.3] release.sh [OS/ARCH...]
#
# Builds the commit that is checked out into dist/: an archive for each target
# (by default all) and SHA256SUMS. The same commit, version, Go and Git give the
# same bytes anywhere.
set -euo pipefail
cd "$(dirname "$0")/.."
GOFLAGS=$(<scripts/goflags)
export GOFLAGS

(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
changes=$(git status --porcelain)
if [[ $changes ]]; then
	printf 'A release is made from a commit. Commit or stash these first:\n%s\n' "$changes" >&2
	exit 1
fi
version=${VERSION:-$(git describe --tags --always)}
if [[ ! $version =~ ^[A-Za-z0-9._+-]+$ ]]; then
	echo "The version '$version' cannot be part of a file name; set VERSION to one like v1.2.3." >&2
	exit 1
fi

rm -rf dist
mkdir dist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Prints the licences and notices of the modules in a target's binary, which must travel with it.
notices() {
	local LC_ALL=C module dir file
	CGO_ENABLED=0 GOOS=${1%/*} GOARCH=${1#*/} \
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{else}}Go {{.Root}}{{end}}' ./cmd/weir |
		LC_ALL=C sort -u |
		while read -r module dir; do
			for file in "$dir"/{LICEN[CS]E,[Ll]icen[cs]e,COPYING,NOTICE}*; do
				if [[ -f $file && $file != *.go ]]; then
					printf '\n==== %s: %s ====\n\n' "$module" "${file##*/}"
					cat "$file"
				fi
			done
		done
}

for target; do
	name=weir-$version-${target/\//-}
	echo "Building dist/$name.tar.gz"
	CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} GOAMD64=v1 GOARM64=v8.0 \
		go build -ldflags "-s -w -X github.com/eventweir/weir/internal/version.stamped=$version" -o "$work/weir" ./cmd/weir
	notices "$target" >"$work/THIRD-PARTY-NOTICES"
	# Git gives every entry the commit's time and no owner, which tar does only with GNU's flags.
	git -c tar.umask=022 archive --prefix="$name/" --add-file="$work/weir" --add-file="$work/THIRD-PARTY-NOTICES" \
		--output="dist/$name.tar.gz" HEAD LICENSE README.md docs examples ':!*.go'
done

cd dist
if command -v sha256sum >/dev/null; then
	sha256sum -- *.tar.gz >SHA256SUMS
else
	shasum -a 256 -- *.tar.gz >SHA256SUMS
fi
cat SHA256SUMS
