#!/usr/bin/env bash
# Installs the RPM into a scratch root that has glibc 2.28 and nothing else, and runs it there.
set -euo pipefail
if [ -z "${IN_NAMESPACE:-}" ]; then
	IN_NAMESPACE=yes exec unshare --mount --net --pid --fork --kill-child "$0" "$@"
fi
sysroot=${SYSROOT:-${XDG_CACHE_HOME:-$HOME/.cache}/gpuwrap-package/x86_64/x86_64-conda-linux-gnu/sysroot}
root=$(mktemp -d)
trap 'umount -l "$root"/{proc,dev}; rm -rf "$root"' EXIT
check() {
	"${@:2}" >/dev/null || { echo "FAIL  $1" && exit 1; }
	echo "ok    $1"
}
inside() { env -i HOME=/home PATH=/usr/bin SLURM_JOB_ID=7 SLURM_JOB_UID=0 SLURM_JOB_GID=0 SLURM_JOB_GPUS=0 "$(command -v chroot)" "$root" "$@"; }

mkdir "$root"/{lib64,proc,dev,home,tmp}
cp -a "$sysroot"/lib64/{ld-*,libc[.-]*,libdl[.-]*,libpthread[.-]*,libresolv[.-]*} "$root/lib64"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
check "it requires only glibc and a shell" test "$(rpm -qpR "$1" | grep -v '^rpmlib\|^/bin/sh' | xargs)" = "glibc >= 2.28"
check "rpm installs it" rpm --root "$root" --install --nodeps --noscripts "$1"
check "rpm verifies it" rpm --root "$root" --verify --nodeps --nouser --nogroup gpuwrap
check "the root has glibc 2.28" grep -q 'version 2.28' <(inside /lib64/libc.so.6)
check "the helper starts without NVIDIA's libraries" grep -q 'NVML is not installed' <(inside /usr/libexec/gpuwrap/gpuwrap-gpu inventory)
check "the Prolog runs" inside /usr/libexec/gpuwrap/prolog
check "it has reserved the GPU" grep -q '^7 ' <(inside gpuwrap status)
check "the wrapper runs" inside gpuwrap --profile=off -- gpuwrap --version
check "the libraries load" grep -q '^ok *flush-library' <(inside gpuwrap doctor)
check "the plugin needs nothing newer" grep -q libdl <(inside /lib64/ld-linux-x86-64.so.2 --list /usr/libexec/gpuwrap/spank_gpuwrap.so)
check "the Epilog runs" inside /usr/libexec/gpuwrap/epilog
check "the job is reported" grep -q completed <(inside gpuwrap report 7)
echo 'quiet = true' >>"$root/etc/gpuwrap/gpuwrap.toml"
check "rpm installs it again" rpm --root "$root" --upgrade --force --nodeps --noscripts "$1"
check "the configuration is kept" grep -q '^quiet = true' "$root/etc/gpuwrap/gpuwrap.toml"
check "rpm removes it" rpm --root "$root" --erase --nodeps --noscripts gpuwrap
check "the program has gone, and the archive stays" test ! -e "$root/usr/libexec/gpuwrap" -a -d "$root/home/gpuwrap/cluster/7"
