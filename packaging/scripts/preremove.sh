#!/bin/sh
# On removal, but not on upgrade, leaves DCGM running. Archives and waiting spools stay.
case $1 in
remove | 0) ;;
*) exit 0 ;;
esac
if grep -qsiE '^[^#]*(Prolog|Epilog|Include).*gpuwrap' "${SLURM_CONF:-/etc/slurm/slurm.conf}" /run/slurm/conf/slurm.conf; then
	echo "gpuwrap: slurm.conf still names the hooks; take them out, or Slurm will drain this node" >&2
fi
if grep -rqsE '^[^#]*spank_gpuwrap' "$(dirname "${SLURM_CONF:-/etc/slurm/slurm.conf}")"/plugstack.conf* /run/slurm/conf/plugstack.conf; then
	echo "gpuwrap: plugstack.conf still names the plugin; take it out, or each srun will complain" >&2
fi
if [ -d /run/systemd/system ]; then
	systemctl stop gpuwrap.timer gpuwrap-sampler.service || true
fi
if command -v systemctl >/dev/null; then
	systemctl --quiet disable gpuwrap.timer || true
fi
[ ! -d /run/gpuwrap ] || /usr/bin/gpuwrap status --release all >/dev/null || true
rm -rf /usr/libexec/gpuwrap/python/__pycache__
