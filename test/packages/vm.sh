#!/usr/bin/env bash
# Boots Debian 13 with systemd, cgroup v2 and Slurm 24.11 under QEMU, and has guest.sh
# install, upgrade and remove the DEB there. It needs root, debootstrap and qemu-system-x86.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=test/tools.sh
. test/tools.sh
base=$GPUWRAP_TEST_TOOLS/trixie
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ ! -e "$base/.complete" ]; then
	rm -rf "$base"
	unshare --mount --pid --fork debootstrap --variant=minbase \
		--include=linux-image-cloud-amd64,systemd-sysv,dbus,udev,iproute2,procps,python3-minimal,libdw1t64,slurmd,slurmctld,slurm-client,munge \
		trixie "$base" "$(debian_mirror)" >"$work/log" 2>&1 || { tail "$work/log" && exit 1; }
	touch "$base/.complete"
fi
cp -a "$base" "$work/root"
mkdir -p "$work/root/test"
for version in 0.0.1 0.0.2; do
	packaging/build.sh $version amd64 >/dev/null
	mv "dist/gpuwrap_$version-1_amd64.deb" "$work/root/test"
	rm "dist/gpuwrap-$version-1.x86_64.rpm"
done
cp test/packages/guest*.sh "$work/root/test"
cc -O2 -D_GNU_SOURCE -shared -fPIC -isystem "$(go list -f '{{.Dir}}' github.com/NVIDIA/go-nvml/pkg/nvml)" -o "$work/root/test/libnvidia-ml.so.1" test/stubs/nvml.c
cp test/stubs/dcgmi.sh "$work/root/usr/bin/dcgmi"
mkdir -p "$work/root/opt/nvidia/nsight-compute/test"
cp -a "$GPUWRAP_TEST_TOOLS"/nsys-2024.4/nsight-compute*/host "$work/root/opt/nvidia/nsight-compute/test"
cc -O2 -Wall -Wextra -Werror -DWITH_NVTX -isystem "$work/root/opt/nvidia/nsight-compute/test/host/target-linux-x64/nvtx/include" \
	-o "$work/root/usr/bin/probe" -D_GNU_SOURCE test/workloads/probe/*.c -ldl -pthread

echo vm >"$work/root/etc/hostname"
printf '127.0.0.1 localhost\n10.77.0.1 vm\n' >"$work/root/etc/hosts"
cat >"$work/root/etc/systemd/system/guest.service" <<-END
	[Unit]
	After=multi-user.target
	[Service]
	ExecStart=/test/guest.sh
	ExecStopPost=/usr/bin/systemctl --force --force poweroff
	StandardOutput=file:/dev/ttyS1
END
mkdir -p "$work/root/etc/systemd/system/graphical.target.wants"
ln -s ../guest.service "$work/root/etc/systemd/system/graphical.target.wants/"
mke2fs -q -t ext4 -d "$work/root" "$work/disk" 6G
timeout 30m qemu-system-x86_64 -accel tcg -cpu max -smp 8 -m 4G -display none -nic none -no-reboot \
	-kernel "$base"/boot/vmlinuz-* -initrd "$base"/boot/initrd.img-* -append 'root=/dev/vda rw console=ttyS0 panic=1' \
	-drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" -serial "file:$work/console" -serial stdio </dev/null | tee "$work/results"
grep -q '^all passed' "$work/results" || { tail -n 20 "$work/console" && exit 1; }
