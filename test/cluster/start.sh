#!/usr/bin/env bash
# Runs a two-node Slurm cluster inside namespaces of its own, until stdin closes.
#
#   start.sh DIR
#
# DIR/root is laid over /usr and /etc, which is how the product gets its real
# paths. DIR/home is the shared /home, and DIR/NODE holds a node's own disks.
# n1 tracks processes with proctrack/cgroup and n2 with proctrack/linuxproc.
# Without cgroup v1 controllers on the host, both use linuxproc and no limits.
set -euo pipefail

script=$(realpath "$0")
dir=$(realpath "$1")
nodes=(n1 n2)
controllers=(cpu cpuacct cpuset memory devices freezer)

# Prints the directory of the caller's cgroup, once for each v1 hierarchy that Slurm uses.
own_cgroups() {
	local controller path
	for controller in "${controllers[@]}"; do
		path=$(sed -n "s/^[0-9]*:\([a-z_]*,\)*$controller\(,[a-z_]*\)*://p" /proc/self/cgroup)
		[ -n "$path" ] || return 1
		realpath "/sys/fs/cgroup/$controller$path"
	done | sort -u
}

# Moves the caller into a new cgroup below its own.
descend() {
	local parent file
	for parent in $(own_cgroups); do
		mkdir "$parent/$1"
		for file in cpuset.cpus cpuset.mems; do
			[ ! -e "$parent/$file" ] || cat "$parent/$file" >"$parent/$1/$file"
		done
		echo "$BASHPID" >"$parent/$1/cgroup.procs"
	done
}

outside() {
	local name=gpuwrap-test.$$ parents parent status=0
	export CLUSTER_CGROUPS=${CLUSTER_CGROUPS:-yes}
	parents=$(own_cgroups) || CLUSTER_CGROUPS=no
	(
		[ "$CLUSTER_CGROUPS" = no ] || descend "$name"
		exec unshare --mount --net --uts --ipc --pid --fork --kill-child --mount-proc "$script" "$dir" controller
	) || status=$?
	for parent in $parents; do
		for _ in $(seq 50); do
			[ -d "$parent/$name" ] || break
			find "$parent/$name" -depth -type d -delete 2>/dev/null || sleep 0.1
		done
	done
	exit $status
}

lay_out_files() {
	local tree
	mkdir -p "$dir"/{layers,home,login/tmp}
	mount -t tmpfs tmpfs "$dir/layers"
	for tree in usr etc var; do
		mkdir "$dir/layers/$tree" "$dir/layers/$tree.work"
		mount -t overlay overlay -o "lowerdir=/$tree,upperdir=$dir/layers/$tree,workdir=$dir/layers/$tree.work" "/$tree"
	done
	rm -rf /etc/slurm /etc/gpuwrap /usr/local/bin/gpuwrap /var/lib/cluster
	cp -r --no-preserve=ownership --preserve=mode "$dir"/root/. /
	ldconfig
	mkdir -p /etc/slurm /var/lib/cluster/{dir,tools,state,munge}
	cp "$(dirname "$script")"/*.conf /etc/slurm
	[ ! -e /usr/libexec/gpuwrap/spank_gpuwrap.so ] || cp /usr/share/gpuwrap/plugstack.conf /etc/slurm
	install "$script" /var/lib/cluster/start.sh
	mount --bind "$dir" /var/lib/cluster/dir
	[ ! -d "${GPUWRAP_TEST_TOOLS:-}" ] || mount --bind "$GPUWRAP_TEST_TOOLS" /var/lib/cluster/tools
	dir=/var/lib/cluster/dir
	cd /
	mount --bind "$dir/home" /home
	mount -t tmpfs -o mode=755 tmpfs /run
	chmod 1777 "$dir/login/tmp"
	mount --bind "$dir/login/tmp" /tmp
	# Scripts among the tools name their interpreter by its path outside.
	mount -t tmpfs -o mode=755 tmpfs /root
	[ -z "${GPUWRAP_TEST_TOOLS:-}" ] || mount --mkdir --bind /var/lib/cluster/tools "$GPUWRAP_TEST_TOOLS"
	printf '127.0.0.1 localhost\n10.77.0.1 login\n10.77.0.11 n1\n10.77.0.12 n2\n' >/var/lib/cluster/hosts
	mount --bind /var/lib/cluster/hosts /etc/hosts
}

add_users() {
	local uid=7001 user
	groupadd --gid 7100 project
	for user in user1 user2; do
		useradd --uid $((uid++)) --user-group --groups project --create-home --no-log-init "$user"
	done
}

controller() {
	local cpus node number=11
	umask 022
	hostname login
	lay_out_files
	add_users
	ip link set lo up
	ip link add bridge type bridge
	ip address add 10.77.0.1/24 dev bridge
	ip link set bridge up

	cpus=$(getconf _NPROCESSORS_ONLN)
	cat >>/etc/slurm/slurm.conf <<-END
		NodeName=n[1-2] CPUs=$cpus RealMemory=4096 Gres=gpu:2
		PartitionName=main Nodes=ALL Default=YES PriorityTier=1 PreemptMode=cancel
		PartitionName=urgent Nodes=ALL PriorityTier=2
	END
	if [ "$CLUSTER_CGROUPS" = no ]; then
		sed -i 's|proctrack/cgroup|proctrack/linuxproc|; s|,task/cgroup||; s|jobacct_gather/cgroup|jobacct_gather/none|' /etc/slurm/slurm.conf
		sed -i 's/=Contain/=Alloc/' /usr/share/gpuwrap/slurm.conf
	fi
	head -c 1024 /dev/urandom >/var/lib/cluster/munge.key
	chmod 400 /var/lib/cluster/munge.key
	munged --force --key-file=/var/lib/cluster/munge.key --socket=/var/lib/cluster/munge/socket \
		--pid-file=/run/munged.pid --log-file="$dir/munged.log" --seed-file=/run/munged.seed
	slurmctld -L "$dir/slurmctld.log"

	for node in "${nodes[@]}"; do
		ip netns add "$node"
		ip link add "to-$node" master bridge up type veth peer eth0 netns "$node"
		ip -netns "$node" address add "10.77.0.$((number++))/24" dev eth0
		ip -netns "$node" link set eth0 up
		ip -netns "$node" link set lo up
		(
			[ "$CLUSTER_CGROUPS" = no ] || descend "$node"
			exec nsenter --net="/run/netns/$node" unshare --mount --uts --cgroup /var/lib/cluster/start.sh "$dir" node "$node"
		) </dev/null &
	done
	for _ in $(seq 300); do
		[ "$(sinfo --noheader --partition=main --states=idle --format=%D 2>/dev/null)" != ${#nodes[@]} ] || break
		sleep 0.1
	done
	[ "$(sinfo --noheader --partition=main --states=idle --format=%D)" = ${#nodes[@]} ]
	echo "ready cgroups=$CLUSTER_CGROUPS"
	# As process 1, bash reaps orphans while it waits. Everything ends with it.
	cat >/dev/null
}

node() {
	local name=$1 controller minor
	hostname "$name"
	mkdir -p "$dir/$name"/{run,spool/slurmd,tmp}
	chmod 1777 "$dir/$name/tmp"
	mount --bind "$dir/$name/run" /run
	mount --bind "$dir/$name/spool" /var/spool
	mount --bind "$dir/$name/tmp" /tmp
	mount -t tmpfs tmpfs /dev/shm
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	if [ "$CLUSTER_CGROUPS" = yes ]; then
		for controller in "${controllers[@]}"; do
			mkdir "/sys/fs/cgroup/$controller"
			mount -t cgroup -o "$(sed -n "s/^[0-9]*:\(\([a-z_]*,\)*$controller\(,[a-z_]*\)*\):.*/\1/p" /proc/self/cgroup)" cgroup "/sys/fs/cgroup/$controller"
		done
	fi

	# Device files for Slurm to fence, and the scenario of the stub NVML, whose
	# order is not that of the minor numbers.
	mkdir /run/dev
	mount -t tmpfs -o mode=755 tmpfs /run/dev
	for minor in 1 0; do
		mknod -m 666 "/run/dev/nvidia$minor" c 195 "$minor"
		echo "gpu GPU-$name-minor$minor $minor /run/dev/nvidia$minor Stub GPU" >>/run/nvml-stub
	done
	if [ "$name" = n2 ]; then
		sed 's|proctrack/cgroup|proctrack/linuxproc|' /etc/slurm/slurm.conf >/run/slurm.conf
		mount --bind /run/slurm.conf /etc/slurm/slurm.conf
	fi
	echo $$ >"$dir/$name/slurmd.pid"
	exec slurmd -D -L "$dir/$name/slurmd.log" >/dev/null 2>&1
}

"${2:-outside}" "${@:3}"
