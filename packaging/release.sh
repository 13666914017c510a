#!/usr/bin/env bash
# Builds the release archives and Debian packages. Needs Go, git, GNU tar and shasum, and fetches nfpm.
# Usage: packaging/release.sh VERSION [OUTPUT_DIRECTORY]
set -euo pipefail
export VERSION=${1:?usage: packaging/release.sh VERSION [OUTPUT_DIRECTORY]}
mkdir -p "${2:-dist}"
out=$(cd "${2:-dist}" && pwd)
cd "$(dirname "$0")/.."
top=$PWD
MAINTAINER=$(git log -1 --format='%an <%ae>')
export MAINTAINER CGO_ENABLED=0
umask 022
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

mkdir -p "$stage"/common/{man,completions,licenses}
go build -tags manual -o "$stage/generator" ./cmd/cordon
"$stage/generator" manual "$stage/common/man"
for shell in bash zsh fish; do "$stage/generator" completion $shell >"$stage/common/completions/cordon.$shell"; done
cp -R README.md CHANGELOG.md SECURITY.md LICENSE docs packaging/apparmor "$stage/common/"
for system in linux darwin; do
  GOOS=$system go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/cordon
done | sort -u | while read -r module dir; do
  find "$dir" -maxdepth 1 -type f \( -iname 'licen[sc]e*' -o -iname 'notice*' -o -iname 'copying*' \) -exec cat {} + \
    >"$stage/common/licenses/${module//\//_}"
done
cp "$(go env GOROOT)/LICENSE" "$stage/common/licenses/go"
GOBIN=$stage go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

for target in linux/amd64 linux/arm64 darwin/arm64; do
  name=cordon_${VERSION}_${target/\//_}
  cp -R "$stage/common" "$stage/$name"
  GOOS=${target%/*} GOARCH=${target#*/} go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o "$stage/$name/cordon" ./cmd/cordon
  tar --owner=0 --group=0 -C "$stage" -czf "$out/$name.tar.gz" "$name"
  if [[ $target == linux/* ]]; then
    (cd "$stage/$name" && ARCH=${target#*/} "$stage/nfpm" package --config "$top/packaging/nfpm.yaml" --packager deb --target "$out/$name.deb")
  fi
done
cd "$out"
shasum -a 256 cordon_"$VERSION"_* >SHA256SUMS
