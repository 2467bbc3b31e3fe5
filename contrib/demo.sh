#!/usr/bin/env bash
# Wraps a small program and reports on it. Where test/setup.sh has run, it then traces a
# training loop on the simulated GPU. Last, it reports on a bundled GPU capture.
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

printf '\n%s\n' "2. A SIMULATED GPU: the real CUDA driver library and nsys, with made-up kernels. The program ends by SIGKILL."
if simulation=$(test/simgpu/build.sh 2>/dev/null); then
	one_cpu=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
	(
		taskset --cpu-list --pid "$one_cpu" "$BASHPID" >/dev/null
		export LD_LIBRARY_PATH=$simulation/lib PYTHONPATH=$simulation/python PYTHONDONTWRITEBYTECODE=1 GPUWRAP_NSYS=$simulation/2025.6/nsys
		show --quiet --profile=trace --output "$scratch/simulated" -- python3 test/simgpu/train.py SIGKILL || [ $? = 137 ]
	) 2>&1 | grep -v Killed
	show report "$scratch/simulated"
else
	echo 'Left out: "make test" installs its parts.'
fi

printf '\n%s\n' "3. Not run here: a bundled capture of a PyTorch training loop, taken on a real GPU."
gzip -dc test/traces/train/starved.sqlite.gz >"$scratch/train.sqlite"
show report "$scratch/train.sqlite"
