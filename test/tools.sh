# shellcheck shell=bash
# Sourced by the test scripts: where the tools that no system package supplies are kept.
export GPUWRAP_TEST_TOOLS=${GPUWRAP_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/gpuwrap-test}

# conda_tool NAME SPEC [FLAG...] installs a conda-forge package once. It fails without micromamba.
conda_tool() {
	local dir=$GPUWRAP_TEST_TOOLS/$1
	shift
	[ -e "$dir/.complete" ] && return
	command -v micromamba >/dev/null || return
	rm -rf "$dir"
	micromamba create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@" >/dev/null &&
		touch "$dir/.complete"
}

# debian_mirror prints the address from which this system gets Debian's packages.
debian_mirror() {
	apt-get update --print-uris | sed -n "s|^'\([^']*debian[^']*\)/dists/[a-z]*/InRelease'.*|\1|p" | head -n 1
}
