#!/usr/bin/env bash
# Packs the GPU suite for a host that has PyTorch and nsys, but no Go and no network.
#
#   gpu-bundle.sh VERSION ARCHIVE.tar.gz
#
# It is built for this machine's architecture, and needs micromamba.
set -euo pipefail
version=$1
archive=$(realpath --canonicalize-missing "$2")
cd "$(dirname "$0")/.."
# shellcheck source=test/tools.sh
. test/tools.sh
most_bytes=60000000
name=gpuwrap-gpu-suite
umask 022

fail() {
	echo "gpu-bundle: $*" >&2
	exit 1
}

add_gpuwrap() {
	packaging/stage.sh "$version" "$(go env GOHOSTARCH)" "$work/stage" >/dev/null
	cp -a "$work"/stage/root/usr/{bin,libexec} "$bundle"
}

add_suite() {
	install -D -m 644 -t "$bundle/suite" test/gpu/*.py
	install -m 755 packaging/gpu-bundle-run.sh "$bundle/run"
	install -m 644 docs/gpu-suite.md "$bundle/README.md"
	install -m 644 LICENSE "$bundle"
}

# nsys's importer needs elfutils, which lean images lack. conda-forge's build suits any glibc from 2.17 on.
add_importer_libraries() {
	local tool=elfutils-0.194 library
	conda_tool $tool --no-deps elfutils=0.194 bzip2 libzlib liblzma zstd || fail "elfutils could not be fetched with micromamba"
	for library in libdw.so.1 libelf.so.1 libbz2.so.1.0 libz.so.1 liblzma.so.5 libzstd.so.1; do
		install -D -m 644 "$GPUWRAP_TEST_TOOLS/$tool/lib/$library" "$bundle/importer-libraries/$library"
	done
}

# Ray's core and what it imports, without its libraries for training and serving.
# The layout stays conda's, to which the search paths in its binaries refer.
add_ray() {
	local tool=python-3.12 lib=$bundle/ray-python3.12/lib packages=python3.12/site-packages
	# The tests' own Python has this Ray already, and saves a download.
	if [ ! -e "$GPUWRAP_TEST_TOOLS/$tool/.complete" ]; then
		tool=ray-2.54
		conda_tool $tool python=3.12 ray-core=2.54 || fail "Ray could not be fetched with micromamba"
	fi
	mkdir -p "$lib/$packages"
	# It needs a newer C++ library than most hosts have.
	install -m 755 "$GPUWRAP_TEST_TOOLS/$tool"/lib/{libstdc++.so.6,libgcc_s.so.1} "$lib"
	tar --create --directory "$GPUWRAP_TEST_TOOLS/$tool/lib/$packages" \
		--exclude=__pycache__ --exclude=ray/{air,data,llm,rllib,serve,train,tune} \
		ray click colorama filelock google msgpack packaging psutil typing_extensions.py yaml \
		aiohttp aiohappyeyeballs aiosignal attr attrs frozenlist multidict propcache yarl \
		jsonschema jsonschema_specifications referencing rpds \
		requests certifi charset_normalizer idna urllib3 |
		tar --extract --directory "$lib/$packages"
	find "$lib" -type f -size +1M -perm -u+x -exec strip {} +
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bundle=$work/$name
mkdir -p "$bundle" "$(dirname "$archive")"
rm -f "$archive"
add_gpuwrap
add_suite
add_importer_libraries
add_ray

tar --create --gzip --owner=0 --group=0 --file "$work/archive" --directory "$work" $name
bytes=$(stat --format=%s "$work/archive")
[ "$bytes" -lt $most_bytes ] || fail "the archive would take $bytes bytes, and must stay under $most_bytes"
mv "$work/archive" "$archive"
echo "$archive: $((bytes / 1000000)) MB"
