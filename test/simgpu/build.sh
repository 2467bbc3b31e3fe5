#!/usr/bin/env bash
# Builds the simulated GPU from what test/setup.sh has installed, and prints its directory:
#
#   DIR/2025.3/nsys, DIR/2025.6/nsys   real nsys, with the simulated CUPTI
#   DIR/lib                            the real CUDA driver library, for LD_LIBRARY_PATH
#   DIR/python                         simgpu.py, for PYTHONPATH
#
# It fails if a part is not installed.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=test/tools.sh
. ../tools.sh

versions=(2025.3 2025.6)
cuda=$GPUWRAP_TEST_TOOLS/cuda-12.9
for part in cuda-12.9 "${versions[@]/#/nsys-}"; do
	if [ ! -e "$GPUWRAP_TEST_TOOLS/$part/.complete" ]; then
		echo "the simulated GPU needs $part, which test/setup.sh installs" >&2
		exit 1
	fi
done

# Named after its sources, so that checkouts which differ do not share one.
dir=$GPUWRAP_TEST_TOOLS/simgpu-$(cat build.sh cupti.c simgpu.h simgpu.py | cksum | cut -d' ' -f1)
if [ ! -d "$dir" ]; then
	work=$(mktemp -d "$dir.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	umask 022
	chmod 755 "$work"
	cc -O2 -Wall -Wextra -Werror -shared -fPIC -Wl,-soname,libcupti.so.12 \
		-isystem "$(echo "$cuda"/targets/*/include)" -o "$work/libcupti.so" cupti.c -ldl
	for version in "${versions[@]}"; do
		mkdir "$work/$version"
		# nsys loads CUPTI from beside its own files, and would see through symbolic links.
		cp -al "$GPUWRAP_TEST_TOOLS/nsys-$version"/nsight-compute*/host "$work/$version"
		target=$(cd "$work/$version" && echo host/target-linux-*)
		ln -f "$work/libcupti.so" "$work/$version/$target/libcupti.so.12.9"
		ln -s "$target/nsys" "$work/$version/nsys"
	done
	ln -s ../cuda-12.9/cuda-compat "$work/lib"
	install -D -m 644 simgpu.py "$work/python/simgpu.py"
	# Another build may have finished first.
	mv -T "$work" "$dir" 2>/dev/null || [ -d "$dir" ]
fi
echo "$dir"
