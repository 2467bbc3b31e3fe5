# shellcheck shell=bash
# Sourced by guest.sh: the node's sampler under systemd and cgroup v2, over the stub NVML.

install -m 644 /test/libnvidia-ml.so.1 /usr/lib/ && ldconfig
printf 'gpu GPU-vm 0 /dev/nvidia0 Stub GPU\nload 70\n' >>/run/nvml-stub
echo 'archive_usage = true' >>/etc/gpuwrap/gpuwrap.toml
cat >/home/user1/work.py <<-END
	import os, time
	held = b"x" * (100 << 20)
	while time.process_time() < 5: pass
	while not os.path.exists("release"): time.sleep(0.2)
END

start_unwrapped() {
	rm -f /home/user1/release
	unwrapped=$(as_user "sbatch --parsable --gres=gpu:1 --mem=400M --wrap 'python3 work.py'")
}
# await_sums PYTHON waits until that holds of the sampler's sums for the job, which are j.
await_sums() {
	echo "import json; j, = [j for j in json.load(open('/run/gpuwrap/sampler/tally.json'))['jobs'] if j['job'] == '$unwrapped']; assert $1" >/tmp/sums.py
	eventually "python3 /tmp/sums.py 2>/dev/null"
}
finish_unwrapped() {
	touch /home/user1/release
	eventually "grep -q '\"job\":\"$unwrapped\"' /var/lib/gpuwrap/records/vm/*"
}
# records PYTHON tests the last line of the node's records, which is r.
records() { cat /var/lib/gpuwrap/records/vm/* | tail -n 1 | python3 -c "import json, sys; r = json.load(sys.stdin); assert ($1), r"; }
sampler_pid() { systemctl show --value --property=MainPID gpuwrap-sampler.service; }
await_work() { await_sums "j['host']['cpu_ns'] > 5e9 and j['gpus']['GPU-vm']['load']['seconds'] > 5"; }

start_unwrapped
check "the Prolog has systemd start the sampler" "await_work && systemctl is-active gpuwrap-sampler.service"
killed=$(sampler_pid)
check "systemd replaces one that is killed" "[ $killed != 0 ] && kill -KILL $killed && eventually 'grep -v \":$killed,\" /run/gpuwrap/sampler/lock'"
check "the job's line has its figures from cgroup v2" "finish_unwrapped && records 'r[\"memory_limit_bytes\"] == 400 << 20 and 5 <= r[\"cpu_seconds\"] < 20
	and 100 << 20 < r[\"peak_memory_bytes\"] < 150 << 20 and r[\"gpu_usage\"][0][\"mean_load_percent\"] == 70'"
check "the sampler then rests" "eventually '! pgrep -x gpuwrap-gpu && ! systemctl is-active gpuwrap-sampler.service'"
check "root gets the unwrapped job's report" "eventually 'gpuwrap report $unwrapped | grep \"Stub GPU  *70%\"'"
check "the journal gives the same fleet report as the files" "diff <(gpuwrap fleet --csv) <(journalctl -t gpuwrap _UID=0 | gpuwrap fleet --csv -)"

echo 'PrologFlags=RunInJob' >>/etc/slurm/slurm.conf
check "Slurm restarts with RunInJob" "systemctl restart slurmctld slurmd && eventually 'sinfo | grep -q idle'"
start_unwrapped
check "there, too, the sampler is systemd's" "await_work && grep gpuwrap-sampler.service /proc/\$(sampler_pid)/cgroup"
check "and the job gets its figures" "finish_unwrapped && records 'r[\"gpu_usage\"][0][\"mean_load_percent\"] == 70 and r[\"cpu_seconds\"] >= 5'"
