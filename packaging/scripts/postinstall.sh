#!/bin/sh
# Starts gpuwrap's timer. Slurm's settings are the admin's to change.
case "$1:${2:-}" in
configure: | 1:) echo "gpuwrap: to use the hooks, run gpuwrap doctor as root, which says what to change in slurm.conf" ;;
esac
command -v systemctl >/dev/null || exit 0
# Only "systemctl mask" keeps the timer off, since leases would not end without it.
systemctl --quiet enable gpuwrap.timer || true
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	systemctl start gpuwrap.timer || true
fi
