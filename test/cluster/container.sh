#!/bin/bash
# Runs a command as pyxis does: in a writable root of its own that is deleted
# afterwards, in user, mount and cgroup namespaces, with the mounts of etc/enroot.fstab.
#
#   container.sh USER_ID HOME_INSIDE|- COMMAND...
#
# With "-", the home directory is not mounted.
set -euo pipefail

if [ "$1" != inside ]; then
	root=$(mktemp -d)
	trap 'chmod -R u+rwx "$root"; rm -rf "$root"' EXIT
	unshare --map-user="$1" --map-group="$1" --keep-caps --mount --cgroup bash "$0" inside "$root" "${@:2}"
	exit
fi

root=$2 home=$3
shift 3
mount --bind "$root" "$root"
for dir in /usr /proc /sys /dev /run/gpuwrap /var/spool/gpuwrap /root; do
	mount --mkdir --rbind $dir "$root$dir"
done
ln -s usr/bin usr/lib usr/lib64 "$root"
mkdir -p "$root"/{etc,tmp,old}
cp /etc/ld.so.cache "$root/etc"
# enroot leaves this where the node has nothing to mount.
mkdir -m 0 "$root/etc/gpuwrap"
if [ "$home" = - ]; then
	home=/nowhere
else
	mount --mkdir --bind "$HOME" "$root$home"
fi
cd "$root"
/usr/sbin/pivot_root . old
umount --lazy --no-mtab /old
HOME=$home exec setpriv --ambient-caps=-all "$@"
