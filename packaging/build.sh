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
plugin=$work/root/usr/libexec/gpuwrap/spank_gpuwrap.so
[ -e "$plugin" ] || { echo "package: the plugin needs Slurm's headers; install them, or set SLURM_INCLUDE" >&2 && exit 1; }
# The plugin also accepts the release of its headers, which it lists last. That must not be a further one.
read -ra releases < <(grep -ao 'gpuwrap-plugin-for: .*' "$plugin")
headers=$(printf '%d.%02d' $((releases[-1] >> 16)) $((releases[-1] >> 8 & 255)))
if [[ " ${releases[*]} " != *" $headers "* ]]; then
	echo "package: Slurm's headers are those of $headers; name those of ${releases[1]} to ${releases[-2]} with SLURM_INCLUDE" >&2
	exit 1
fi
gzip -9n "$work"/root/usr/share/man/man?/*

[ -x "$cache/${nfpm##*@}/nfpm" ] || GOARCH='' GOBIN=$cache/${nfpm##*@} go install $nfpm
cp -r packaging/nfpm.yaml packaging/scripts "$work"
mkdir -p dist
for format in deb rpm; do
	env -C "$work" "$cache/${nfpm##*@}/nfpm" package --packager $format --target "$PWD/dist"
done
