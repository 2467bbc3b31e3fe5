#!/usr/bin/env bash
# Wraps a small program and reports on it, then reports on a bundled GPU capture.
set -euo pipefail
gpuwrap=$(realpath "${1:-build}/bin/gpuwrap")
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_STATE_HOME=$scratch

show() {
	local word line=gpuwrap
	for word in "${@//$scratch\//}"; do
		[[ $word == *' '* ]] && line+=" '$word'" || line+=" $word"
	done
	printf '\n$ %s\n' "$line"
	"$gpuwrap" "$@"
}

echo "1. A real run on this machine: sorting three million numbers."
show --quiet --output "$scratch/job" -- sh -c 'seq 3000000 | sort -rn | cksum'
show report "$scratch/job"

printf '\n%s\n' "2. Not run here: a bundled capture of a PyTorch training loop, taken on a real GPU."
gzip -dc test/traces/train/starved.sqlite.gz >"$scratch/train.sqlite"
show report "$scratch/train.sqlite"
