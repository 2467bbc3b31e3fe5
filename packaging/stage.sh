#!/usr/bin/env bash
# Builds gpuwrap against glibc 2.28 in a fresh WORK, and installs it as WORK/root/usr.
#
#   stage.sh VERSION amd64|arm64 WORK
#
# SYSROOT may name a glibc 2.28 tree. Otherwise micromamba fetches conda-forge's, and
# without that the system's glibc is used, which must then be old enough.
set -euo pipefail
work=$(realpath --canonicalize-missing "$3")
cd "$(dirname "$0")/.."
export VERSION=$1 GOARCH=$2 CGO_ENABLED=1
case $GOARCH in
amd64) machine=x86_64 platform=linux-64 ;;
arm64) machine=aarch64 platform=linux-aarch64 ;;
*) echo "package: $GOARCH is neither amd64 nor arm64" >&2 && exit 1 ;;
esac
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpuwrap-package
umask 022

compiler=gcc
[ "$(uname -m)" = "$machine" ] || compiler=$machine-linux-gnu-gcc
command -v "$compiler" >/dev/null || { echo "package: $compiler is not installed" >&2 && exit 1; }
if [ -z "${SYSROOT:-}" ] && command -v micromamba >/dev/null; then
	SYSROOT=$cache/$machine/$machine-conda-linux-gnu/sysroot
	[ -d "$SYSROOT" ] || micromamba create --yes --quiet --prefix "$cache/$machine" --override-channels --channel conda-forge "sysroot_$platform=2.28" >/dev/null
fi
rm -rf "$work"
mkdir -p "$work"
flags=
[ -z "${SYSROOT:-}" ] || flags="--sysroot=$SYSROOT -B$SYSROOT/usr/lib64 -L$SYSROOT/lib64 -L$SYSROOT/usr/lib64 -isystem $SYSROOT/usr/include"

make --no-print-directory install CC="$compiler $flags" BUILD="$work/build" VERSION="$VERSION" PREFIX=/usr DESTDIR="$work/root"

newest=$(readelf --version-info --wide "$work"/root/usr/bin/gpuwrap "$work"/root/usr/libexec/gpuwrap/{gpuwrap-gpu,*.so} | grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -n 1)
if [ "$(printf '%s\n' "$newest" GLIBC_2.28 | sort -V | tail -n 1)" != GLIBC_2.28 ]; then
	echo "package: this build needs $newest; install micromamba, or set SYSROOT to a glibc 2.28 tree" >&2
	exit 1
fi
