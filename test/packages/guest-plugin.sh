# shellcheck shell=bash
# Sourced by guest.sh, once the package is installed and Slurm runs. It leaves the plugin switched off.
last_job() { as_user 'ls gpuwrap/vm | sort -n | tail -n 1'; }

check "the package does not switch the plugin on" "! srun --help | grep gpuwrap"
cp /usr/share/gpuwrap/plugstack.conf /etc/slurm/plugstack.conf
check "doctor finds that the plugin fits" "gpuwrap doctor | grep -A1 '^ok *plugin' | xargs | grep 'fits Slurm 24.11'"
check "--gpuwrap gives tasks their share" "[ \"\$(as_user 'srun -n2 -c3 --gpuwrap printenv PYTHON_CPU_COUNT' | xargs)\" = '3 3' ]"
check "it reaches the tasks of --multi-prog" \
	"[ \"\$(as_user 'echo 0-1 printenv PYTHON_CPU_COUNT >programs; srun -n2 -c2 --gpuwrap --multi-prog programs' | xargs)\" = '2 2' ]"
check "a missing command ends as it does without the plugin" "as_user 'srun --gpuwrap missing'; [ \$? = 2 ]"

as_user "sbatch --wait -c2 --mem=2500M --gres=gpu:1 --gpuwrap=counters --output=plugin.out \
	--wrap 'srun probe ranges 5; ls /run/nvml-stub.paused; srun --gpuwrap=off env >opted-out'" >/dev/null
check "--gpuwrap=counters gets the lease" "grep -x /run/nvml-stub.paused /home/user1/plugin.out"
check "a script's srun has the job's one trace" "reports $(last_job) '[(t[\"step\"], t[\"nvtx_ranges\"]) for t in r[\"traces\"]] == [(\"0\", 5)]'"
check "a step that opts out inherits nothing" "grep SLURM_STEP_ID /home/user1/opted-out && ! grep -i 'gpuwrap\\|preload\\|nsys' /home/user1/opted-out"

sed -i '/^optional/s/default=off/default=usage/' /etc/slurm/plugstack.conf
check "default=usage says nothing, and leaves the environment alone" \
	"[ -z \"\$(as_user 'GPUWRAP_DELAY=soon srun --gres=gpu:1 sh -c \"env | grep -i \\\"^gpuwrap\\|python\\\" | grep -v =soon; sleep 3\"' 2>&1)\" ]"
check "it leaves a report" "reports $(last_job) '[(t[\"program\"], len(t[\"gpus\"])) for t in r[\"tasks\"]] == [(\"sh\", 1)]'"
rm /etc/slurm/plugstack.conf
