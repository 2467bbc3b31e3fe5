#!/bin/bash
# The Prolog and Epilog of the test's cluster. On n4 they are gpuwrap's own, over the stub NVML.
#
# Elsewhere this writes a job's line itself, with Slurm's ids and real times, but with figures that tell where they came
# from: a GPU's load is 10 times the node's number, plus its minor number, plus 50 for each restart, plus the job's comment.
[ "$SLURMD_NODENAME" != n4 ] || exec "/usr/libexec/gpuwrap/${SLURM_SCRIPT_CONTEXT%_slurmd}"
export PATH=/usr/bin
[ -n "${SLURM_JOB_GPUS:-}" ] || [ "$SLURM_SCRIPT_CONTEXT" = epilog_slurmd ] || exit 0
note=/run/started.$SLURM_JOB_ID.$SLURMD_NODENAME
if [ "$SLURM_SCRIPT_CONTEXT" = prolog_slurmd ]; then
	echo "$(date +%s) ${SLURM_JOB_RESTART_COUNT:-0} $SLURM_JOB_GPUS" >"$note"
	exit 0
fi
[ -e "$note" ] || exit 0
read -r start attempt gpus <"$note"
rm "$note"
seconds=$(($(date +%s) - start + 1))

count=0
usage=
for minor in ${gpus//,/ }; do
	load=$((10 * ${SLURMD_NODENAME#n} + minor + 50 * attempt + ${SLURM_JOB_COMMENT:-0}))
	usage+="${usage:+,}{\"minor\":$minor,\"measured_seconds\":$seconds,\"mean_load_percent\":$load,"
	usage+='"peak_memory_bytes":20000000000,"total_memory_bytes":80000000000}'
	count=$((count + 1))
done
line="{\"format\":1,\"event\":\"job-end\",\"job\":\"$SLURM_JOB_ID\",\"user\":\"$SLURM_JOB_USER\",\"uid\":$SLURM_JOB_UID,"
line+="\"node\":\"$SLURMD_NODENAME\",\"gpu_count\":$count,\"start\":\"$(date -u -d "@$start" +%FT%TZ)\",\"end\":\"$(date -u +%FT%TZ)\","
line+="\"seconds\":$seconds,\"ended_by\":\"epilog\",\"cluster\":\"$SLURM_CLUSTER_NAME\",\"attempt\":$attempt,"
line+="\"memory_limit_bytes\":1000000000,\"peak_memory_bytes\":400000000,\"gpu_usage\":[$usage]}"
mkdir -p "/var/lib/gpuwrap/records/$SLURMD_NODENAME"
echo "$line" >>"/var/lib/gpuwrap/records/$SLURMD_NODENAME/$(date -u +%F).jsonl"
