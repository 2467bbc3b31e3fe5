#!/usr/bin/env bash
# Builds the DEB and the RPM into dist/, against glibc 2.28 (see stage.sh).
#
#   build.sh VERSION [amd64|arm64]
set -euo pipefail
cd "$(dirname "$0")/.."
nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2
export VERSION=$1 GOARCH=${2:-$(go env GOHOSTARCH)}
work=$PWD/build/package-$GOARCH
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpuwrap-package
umask 022

packaging/stage.sh "$VERSION" "$GOARCH" "$work"
gzip -9n "$work"/root/usr/share/man/man?/*

[ -x "$cache/${nfpm##*@}/nfpm" ] || GOARCH='' GOBIN=$cache/${nfpm##*@} go install $nfpm
cp -r packaging/nfpm.yaml packaging/scripts "$work"
mkdir -p dist
for format in deb rpm; do
	env -C "$work" "$cache/${nfpm##*@}/nfpm" package --packager $format --target "$PWD/dist"
done
