package limits

import (
	"fmt"
	"maps"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	v1Job = "slurm/uid_7/job_42"
	v2Job = "sys/fs/cgroup/system.slice/slurmstepd.scope/job_42"
	// Each mount line is cut down to the fields that matter.
	v1Mounts = "1 0 0:1 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n2 0 0:2 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
	v1Groups = "4:memory:/" + v1Job + "/step_0/task_0\n3:cpu,cpuacct:/" + v1Job + "\n"
)

func read(t *testing.T, layers ...map[string]string) Kernel {
	files := map[string]string{"proc/self/status": "Name:\tx\nCpus_allowed_list:\t0-3,8-11\nMems:\t0\n", "sys/devices/system/cpu/online": "0-9\n"}
	for _, layer := range layers {
		maps.Copy(files, layer)
	}
	kernel, err := ReadKernel(Tree(t, files))
	Must(t, err)
	return kernel
}

func describe(k Kernel) string {
	memory := int64(-1)
	if k.MemoryBytes != nil {
		memory = *k.MemoryBytes
	}
	return fmt.Sprintf("%s: %d CPUs, %d on %s", k.CgroupVersion, k.CPUs, memory, k.MemoryCgroup)
}

func TestV1AndHybrid(t *testing.T) {
	v1 := map[string]string{
		"proc/self/mountinfo": v1Mounts, "proc/self/cgroup": v1Groups,
		"sys/fs/cgroup/memory/" + v1Job + "/memory.limit_in_bytes":               "2000\n",
		"sys/fs/cgroup/memory/" + v1Job + "/step_0/memory.limit_in_bytes":        "3000\n",
		"sys/fs/cgroup/memory/" + v1Job + "/step_0/task_0/memory.limit_in_bytes": "9223372036854771712\n",
		"sys/fs/cgroup/cpu,cpuacct/" + v1Job + "/cpu.cfs_quota_us":               "-1\n",
		"sys/fs/cgroup/cpu,cpuacct/slurm/cpu.cfs_quota_us":                       "250000\n",
		"sys/fs/cgroup/cpu,cpuacct/slurm/cpu.cfs_period_us":                      "100000\n",
	}
	const want = "v1: 3 CPUs, 2000 on /" + v1Job
	Equal(t, "v1", describe(read(t, v1)), want)
	Equal(t, "hybrid", describe(read(t, v1, map[string]string{
		"proc/self/mountinfo": v1Mounts + "3 0 0:3 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n", "proc/self/cgroup": v1Groups + "0::/system.slice\n",
	})), want)
	id, _ := read(t, v1).Groups.Memory.SlurmJob()
	Equal(t, "job", id, "42")
}

func TestV2(t *testing.T) {
	v2 := map[string]string{
		"proc/self/mountinfo":                     "3 0 0:3 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n",
		"proc/self/cgroup":                        "0::/system.slice/slurmstepd.scope/job_42/step_0/user/task_0\n",
		v2Job + "/memory.max":                     "9000\n",
		v2Job + "/cpu.max":                        "max 100000\n",
		v2Job + "/step_0/user/memory.max":         "5000\n",
		v2Job + "/step_0/user/memory.high":        "4000\n",
		v2Job + "/step_0/user/memory.current":     "3500\n",
		v2Job + "/step_0/user/memory.stat":        "anon 1000\nactive_file 500\ninactive_file 2000\n",
		v2Job + "/step_0/user/memory.events":      "oom 3\noom_kill 2\n",
		v2Job + "/step_0/user/cgroup.controllers": "memory\n",
		v2Job + "/step_0/user/task_0/memory.max":  "max\n",
	}
	kernel := read(t, v2)
	Equal(t, "limits", describe(kernel), "v2: 6 CPUs, 4000 on /system.slice/slurmstepd.scope/job_42/step_0/user")
	room, _ := cgroup.Headroom(kernel.MemoryLimits)
	Equal(t, "headroom, without the file cache", room, 3000)
	_, use, _ := kernel.Groups.Memory.NearestAccounted()
	Equal(t, "OOM kills", use.OOMKills, 2)
	Equal(t, "under a quota", read(t, v2, map[string]string{v2Job + "/cpu.max": "150000 100000\n"}).CPUs, 2)
}

func TestContainersAndSystemsWithoutCgroups(t *testing.T) {
	Equal(t, "a subtree as the mount", describe(read(t, map[string]string{
		"proc/self/mountinfo": "3 0 0:3 /pod/a /my\\040cgroup rw - cgroup2 cgroup2 rw\n", "proc/self/cgroup": "0::/pod/a/b\n", "my cgroup/memory.max": "700\n",
	})), "v2: 6 CPUs, 700 on /")
	Equal(t, "nothing mounted", describe(read(t, map[string]string{"proc/self/mountinfo": "", "proc/self/cgroup": "0::/\n"})), ": 6 CPUs, -1 on ")
}
