#!/usr/bin/env bash
# Runs MariaDB, slurmdbd and a Slurm cluster of four nodes inside namespaces of their own, until stdin closes.
#
#   start.sh SYSTEM DIR
#
# SYSTEM is a Debian that test/setup.sh has made, and stays unchanged. DIR appears in it as /scratch, and DIR/root is laid over it.
# n3 has no GPU, and the others have two. hook.sh says how their lines come about.
set -euo pipefail

script=$(realpath "$0")
system=$1
dir=$2

outside() {
	exec unshare --mount --net --uts --ipc --pid --fork --kill-child "$script" "$system" "$dir" lay_out
}

lay_out() {
	local root=$dir/layers/root
	hostname login
	ip link set lo up
	# Slurm resolves no name while the only address is 127.0.0.1.
	ip address add 127.0.0.2/8 dev lo
	mount --mkdir -t tmpfs tmpfs "$dir/layers"
	mkdir "$dir"/layers/{root,upper,work}
	mount -t overlay overlay -o "lowerdir=$system,upperdir=$dir/layers/upper,workdir=$dir/layers/work" "$root"
	mount -t proc proc "$root/proc"
	mount --rbind /dev "$root/dev"
	mount --mkdir --bind "$dir" "$root/scratch"
	# reportseff names its interpreter by its path outside.
	mount --mkdir --bind -o ro "$GPUWRAP_TEST_TOOLS/reportseff" "$root$GPUWRAP_TEST_TOOLS/reportseff"
	chmod 755 "$root/root"
	ln -s "$GPUWRAP_TEST_TOOLS/reportseff/bin/reportseff" "$root/usr/local/bin"
	cp "$(dirname "$script")"/{*.conf,hook.sh} "$root/etc/slurm"
	cp -r --preserve=mode "$dir"/root/usr "$root"
	cp "$script" "$root/start.sh"
	exec env -i PATH=/usr/sbin:/usr/bin chroot "$root" /start.sh / /scratch inside
}

# await COMMAND... repeats a command until it succeeds, for a minute at most.
await() {
	for _ in $(seq 600); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.1
	done
	tail /scratch/*.log >&2
	"$@"
}

start_database() {
	mkdir -p /run/mysqld
	mariadb-install-db --no-defaults --user=root --datadir=/var/lib/test --skip-test-db >/scratch/mariadb.log 2>&1
	mariadbd --no-defaults --user=root --datadir=/var/lib/test --bind-address=127.0.0.1 >>/scratch/mariadb.log 2>&1 </dev/null &
	await mariadb --execute='SELECT 1'
	mariadb --execute="CREATE USER slurm@localhost IDENTIFIED BY 'test'; GRANT ALL ON slurm_acct_db.* TO slurm@localhost"
	chmod 600 /etc/slurm/slurmdbd.conf
	slurmdbd
	await sacctmgr --immediate add cluster testbed
}

are_nodes_idle() { [ "$(sinfo --noheader --states=idle --format=%D)" = 4 ]; }

inside() {
	local node minor
	umask 022
	echo '127.0.0.1 localhost login' >/etc/hosts
	useradd --uid 7001 --create-home user1
	mkdir -p /run/munge /run/gpus
	for minor in 0 1; do
		mknod -m 666 "/run/gpus/nvidia$minor" c 195 "$minor"
		# The scenario of the stub NVML.
		printf 'gpu GPU-stub%s %s /run/gpus/nvidia%s Stub GPU\nset used 20480\nset load %s\n' "$minor" "$minor" "$minor" $((70 + 10 * minor)) >>/run/nvml-stub
	done
	ldconfig
	# Slurm 22.05 cannot do without the plugin, but uses no cgroup here.
	if slurmd -V | grep -q ' 22\.05'; then
		echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
	else
		echo CgroupPlugin=disabled >/etc/slurm/cgroup.conf
	fi
	(umask 077 && head -c 1024 /dev/urandom >/run/munge.key)
	munged --force --key-file=/run/munge.key --log-file=/scratch/munged.log
	start_database
	slurmctld
	for node in n1 n2 n3 n4; do
		slurmd -N "$node" 2>>/scratch/slurmd.log
	done
	await are_nodes_idle
	echo ready
	# As process 1, bash reaps orphans while it waits. Everything ends with it.
	cat >/dev/null
}

"${3:-outside}"
