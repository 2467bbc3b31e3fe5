#!/usr/bin/env bash
# Installs what the tests need, and says what it could not. With --all, also what only the lengthy ones do.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=test/tools.sh
. ./tools.sh
mkdir -p "$GPUWRAP_TEST_TOOLS"

note() { echo "setup: $*" >&2; }

system_packages() {
	local package missing=() lengthy=()
	[ "${1:-}" != --all ] || lengthy=(debootstrap)
	for package in "${lengthy[@]}" slurmctld slurmd slurm-client libslurm-dev munge iproute2 util-linux procps openssh-client libdw1 libssh-4 python3 tini shellcheck chromium; do
		dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q ' installed' || missing+=("$package")
	done
	[ ${#missing[@]} -eq 0 ] && return
	if [ "$(id -u)" -ne 0 ]; then
		note "not root, so these are not installed: ${missing[*]}"
		return
	fi
	note "installing ${missing[*]}"
	apt-get update -qq || note "apt-get update failed; trying the lists that are there"
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Unpacks Debian's non-free nsys from the system's own mirror. That needs no
# root, and leaves the system's package sources as they are.
debian_nsys() (
	local dir=$GPUWRAP_TEST_TOOLS/nsys-2023.4 mirror work
	[ -e "$dir/.complete" ] && exit
	mirror=$(debian_mirror)
	[ -n "$mirror" ] || exit
	note "fetching nsys 2023.4"
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	chmod 755 "$work"
	cd "$work" || exit
	mkdir -p lists/partial cache
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie non-free" >sources.list
	local options=(-qq -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=-
		-o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
	apt-get "${options[@]}" update && apt-get "${options[@]}" download nsight-systems nsight-systems-target || exit
	for package in ./*.deb; do
		dpkg -x "$package" "$dir" || exit
	done
	# The importer's link to the system's libssh is relative, and so dangles here.
	ln -sf /usr/lib/x86_64-linux-gnu/libssh.so.4 "$dir/usr/lib/nsight-systems/host-linux-x64/"
	touch "$dir/.complete"
)

# debian_with_slurmdbd RELEASE SUITE makes a small Debian with Slurm, its database daemon and MariaDB.
# They stay out of the system itself, where their packages would start services.
debian_with_slurmdbd() {
	local dir=$GPUWRAP_TEST_TOOLS/slurmdbd-$1
	[ -e "$dir/.complete" ] && return
	[ "$(id -u)" -eq 0 ] && command -v debootstrap >/dev/null || return
	note "fetching Slurm $1 with slurmdbd and MariaDB"
	rm -rf "$dir"
	unshare --mount --pid --fork debootstrap --variant=minbase \
		--include=slurmctld,slurmd,slurmdbd,slurm-client,munge,mariadb-server-core,mariadb-client-core \
		"$2" "$dir" "$(debian_mirror)" >/dev/null && touch "$dir/.complete"
}

# Debian 12 has promtool only in Prometheus's own package, which would start a service.
debian_promtool() (
	local dir=$GPUWRAP_TEST_TOOLS/promtool work
	[ -x "$dir/promtool" ] && exit
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cd "$work" || exit
	local options=(-qq -o "APT::Sandbox::User=$(id -un)")
	apt-get "${options[@]}" download promtool 2>/dev/null || apt-get "${options[@]}" download prometheus || exit
	dpkg -x ./*.deb . && install -D usr/bin/promtool "$dir/promtool"
)

if command -v apt-get >/dev/null; then
	system_packages "$@"
	debian_nsys || note "nsys 2023.4 could not be fetched"
	debian_promtool || note "promtool could not be fetched"
else
	note "not a Debian system: install Slurm, munge, iproute2 and nsys yourself"
fi

# Nsight Compute bundles an nsys, under a version number of its own.
{
	conda_tool nsys-2024.4 --no-deps nsight-compute=2024.3.2 &&
		conda_tool nsys-2025.3 --no-deps nsight-compute=2025.3.1 &&
		conda_tool nsys-2025.6 --no-deps nsight-compute=2026.1.0 &&
		conda_tool cuda-12.9 --no-deps cuda-compat-impl=575 cuda-cupti-dev=12.9.79 cuda-cudart-dev_linux-64=12.9 cuda-crt-dev_linux-64=12.9 &&
		conda_tool apptainer apptainer &&
		conda_tool py-spy --no-deps py-spy &&
		conda_tool openmpi openmpi &&
		conda_tool mpich mpich &&
		conda_tool uv uv &&
		conda_tool python-3.9 python=3.9 &&
		conda_tool python-3.11 python=3.11 &&
		conda_tool python-3.14 python=3.14 &&
		conda_tool python-3.10 python=3.10 ray-core=2.52 &&
		conda_tool python-3.12 python=3.12 ray-core=2.54 joblib dask-core distributed numpy threadpoolctl 'pytorch=*=cpu_generic*' &&
		conda_tool python-3.13 python=3.13 ray-core=2.54
} || note "nsys 2024.4 and later, the CUDA driver library, Apptainer, MPI, Ray and PyTorch come through micromamba, and are left out"

if [ "${1:-}" = --all ]; then
	conda_tool recipes python=3.12 numpy 'pytorch=*=cpu_generic*' lightning accelerate submitit ||
		note "Lightning, Accelerate and submitit come through micromamba, and are left out"
	conda_tool reportseff reportseff || note "reportseff comes through micromamba, and is left out"
	# slurmdbd does not start with the client library of MariaDB 11.8.9, which allows a result no columns. So both use Debian 12's.
	{
		debian_with_slurmdbd 22.05 bookworm && debian_with_slurmdbd 24.11 trixie &&
			(cd "$GPUWRAP_TEST_TOOLS/slurmdbd-22.05" && cp --parents usr/lib/*/libmariadb.so.3 ../slurmdbd-24.11)
	} || note "slurmdbd and MariaDB need root and debootstrap, and are left out"
fi
