#!/usr/bin/env bash
# Runs inside the VM of vm.sh.
set -u
export DEBIAN_FRONTEND=noninteractive
failed=no
check() {
	local output
	if output=$(eval "$2" 2>&1); then
		echo "ok    $1"
	else
		echo "FAIL  $1: $output"
		failed=yes
	fi
}
eventually() { timeout 240 bash -c "until $1; do sleep 1; done"; }
as_user() { runuser -u user1 -- env -C /home/user1 HOME=/home/user1 bash -c "$1"; }
# reports JOB PYTHON tests the JSON report, which is r.
reports() { as_user "gpuwrap report --json $1" | python3 -c "import json, sys; r = json.load(sys.stdin); assert $2, (r['tasks'], r['traces'], r['findings'])"; }

ip address add 10.77.0.1/32 dev lo
useradd --create-home user1
mknod -m 666 /dev/nvidia0 c 195 0
echo hostengine >/run/nvml-stub
echo 'Name=gpu File=/dev/nvidia0' >/etc/slurm/gres.conf
printf 'Constrain%s=yes\n' Cores RAMSpace SwapSpace Devices >/etc/slurm/cgroup.conf
cat >/etc/slurm/slurm.conf <<-END
	ClusterName=vm
	SlurmctldHost=vm
	SlurmUser=slurm
	StateSaveLocation=/var/lib/slurm/slurmctld
	SlurmdSpoolDir=/var/lib/slurm/slurmd
	SlurmdParameters=config_overrides
	MessageTimeout=60
	MpiDefault=none
	SelectTypeParameters=CR_CPU_Memory
	DefMemPerCPU=300
	GresTypes=gpu
	ProctrackType=proctrack/cgroup
	TaskPlugin=task/affinity,task/cgroup
	NodeName=vm CPUs=8 RealMemory=3400 Gres=gpu:1
	PartitionName=main Nodes=ALL Default=YES
END
echo "$(sinfo --version), $(stat -fc %T /sys/fs/cgroup), $(systemctl --version | head -n 1)"

md5sum /etc/slurm/*.conf >/tmp/sums
check "the DEB installs" "dpkg -i /test/gpuwrap_0.0.1-1_amd64.deb"
check "no Slurm setting has changed" "md5sum -c /tmp/sums"
check "the timer runs" "systemctl is-active gpuwrap.timer"
echo 'Include /usr/share/gpuwrap/slurm.conf' >>/etc/slurm/slurm.conf
echo 'lease_limit = "45m"' >>/etc/gpuwrap/gpuwrap.toml
check "Slurm starts with the hooks" "systemctl restart munge slurmctld slurmd && eventually 'sinfo | grep -q idle'"

check "tasks of three CPUs see three" "[ \"\$(as_user 'srun -n2 -c3 --mem=1200M gpuwrap -- printenv PYTHON_CPU_COUNT' | xargs)\" = '3 3' ]"
check "their limits come from cgroup v2" "reports 1 '[(t[\"cpus\"], t[\"memory_limit_bytes\"]) for t in r[\"tasks\"]] == [(3, 1200 << 20)] * 2'"
check "an OOM kill is named" "! as_user 'srun -c2 --mem=200M gpuwrap -- probe hold 600' && reports 2 'r[\"findings\"][0][\"id\"] == \"out-of-memory\"'"
check "doctor finds no problem in a job" "as_user 'srun -c2 gpuwrap doctor'"

as_user "srun -n2 -c2 --mem=2500M --gres=gpu:1 --comment=gpuwrap:counters gpuwrap --duration=1h -- probe range before 1 touch up await go range after 1 exit 3; echo \$? >status" >/tmp/job.log 2>&1 &
check "a traced job starts, and DCGM is paused" "eventually '[ -e /home/user1/up ]' && [ -e /run/nvml-stub.paused ]"
check "the DEB upgrades during the job" "dpkg -i /test/gpuwrap_0.0.2-1_amd64.deb && gpuwrap --version | grep 0.0.2"
check "the configuration and the lease are kept" "grep -q 45m /etc/gpuwrap/gpuwrap.toml && gpuwrap status | grep until"
check "the timer leaves a living job alone" "systemctl start gpuwrap.service && [ -e /run/nvml-stub.paused ]"
touch /home/user1/go
wait
check "the job ends with its own status" "cat /tmp/job.log; [ \$(cat /home/user1/status) = 3 ]"
check "the new Epilog resumes DCGM and empties the spool" "eventually '[ ! -e /run/nvml-stub.paused ] && [ -z \"\$(ls /var/spool/gpuwrap)\" ]'"
check "both traces are whole" "reports 4 '[n[\"count\"] for n in r[\"top_nvtx_ranges\"] if n[\"name\"] != \"step\"] == [2, 2]'"
check "the journal has the job's accounting line" "journalctl -t gpuwrap | grep '\"event\":\"job-end\",\"job\":\"4\",\"user\":\"user1\"'"

chmod 500 /home/user1/gpuwrap/vm
as_user "srun gpuwrap -- true" 2>/dev/null
check "a job that cannot be archived waits" "eventually 'gpuwrap status | grep -q \"permission denied\"'"
chmod 700 /home/user1/gpuwrap/vm
check "systemd's timer archives it" "eventually '[ -z \"\$(ls /var/spool/gpuwrap)\" ]' && reports 5 'r[\"tasks\"]'"

as_user "srun -c2 --mem=400M gpuwrap -- sh -c 'head -c 150M /dev/zero >/dev/shm/held'; rm /dev/shm/held" 2>/dev/null
check "shared memory counts" "reports 6 '140 << 20 < r[\"tasks\"][0][\"peak_memory_bytes\"] < 200 << 20'"
as_user "srun -c2 --mem=200M gpuwrap -- sh -c 'head -c 400M /dev/zero >/dev/shm/held'; rm /dev/shm/held" 2>/dev/null
check "an OOM kill by shared memory is named" "reports 7 'r[\"jobs\"][0][\"ended_by\"] == \"out-of-memory\"'"
as_user "srun -c2 --time=1 gpuwrap -- python3 -c 'import time; time.sleep(600)'" 2>/dev/null
check "the time limit is named, with its line" "reports 8 '[(f[\"id\"], f[\"where\"][\"line\"]) for f in r[\"findings\"][:1]] == [(\"time-limit\", 1)]'"
# shellcheck source=test/packages/guest-plugin.sh
. /test/guest-plugin.sh
# shellcheck source=test/packages/guest-sampler.sh
. /test/guest-sampler.sh
check "no node is drained" "sinfo | grep idle"

check "the DEB is removed, with a warning about slurm.conf" "dpkg -r gpuwrap 2>&1 | grep 'still names the hooks' && [ ! -e /usr/libexec/gpuwrap ]"
check "the timer has gone, and the archives stay" "! systemctl is-active gpuwrap.timer && ls /home/user1/gpuwrap/vm/4/runs/*/window-0.*"
[ $failed = yes ] || echo "all passed"
