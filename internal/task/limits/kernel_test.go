package limits

import (
	"maps"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// nodeFiles describe a node with ten CPUs online, of which the process may use six.
func nodeFiles(more map[string]string) map[string]string {
	files := map[string]string{
		"proc/self/status":              "Name:\tx\nCpus_allowed_list:\t0-3,8-11\nMems:\t0\n",
		"sys/devices/system/cpu/online": "0-9\n",
		"proc/meminfo":                  "MemTotal:  2048 kB\nMemFree:  1024 kB\n",
		"proc/self/mountinfo":           "3 0 0:3 / /cgroup rw - cgroup2 cgroup2 rw\n",
		"proc/self/cgroup":              "0::/job_42/step_0/task_0\n",
	}
	maps.Copy(files, more)
	return files
}

func readTree(t *testing.T, more map[string]string) Kernel {
	t.Helper()
	kernel, err := ReadKernel(Tree(t, nodeFiles(more)))
	Must(t, err)
	return kernel
}

func TestANodeWithoutLimits(t *testing.T) {
	kernel := readTree(t, nil)
	Equal(t, "the affinity", kernel.Affinity, "0-3,8-11")
	Equal(t, "the CPUs, without those that are offline", kernel.CPUs, 6)
	Equal(t, "the node's CPUs", kernel.NodeCPUs, 10)
	Equal(t, "the node's memory", kernel.NodeMemory, 2048<<10)
	Equal(t, "the cgroup", kernel.Cgroup, "/job_42/step_0/task_0")
	Equal(t, "its version", kernel.CgroupVersion, "v2")
	Equal(t, "the memory limit", kernel.MemoryBytes, nil)
	Equal(t, "the quota", kernel.CPUQuota, nil)
}

func TestTheTightestMemoryLimitCounts(t *testing.T) {
	kernel := readTree(t, map[string]string{"cgroup/job_42/memory.max": "2000\n", "cgroup/job_42/step_0/memory.max": "3000\n"})
	Equal(t, "the limit", *kernel.MemoryBytes, 2000)
	Equal(t, "its cgroup", kernel.MemoryCgroup, "/job_42")
	Equal(t, "the limits to watch", len(kernel.MemoryLimits), 2)
}

func TestAQuotaCutsTheCPUsDown(t *testing.T) {
	for _, c := range []struct {
		name, cpuMax string
		cpus         int
	}{
		{"a fraction is rounded up", "150000 100000", 2},
		{"a quota above the affinity", "800000 100000", 6},
	} {
		t.Run(c.name, func(t *testing.T) {
			Equal(t, "the CPUs", readTree(t, map[string]string{"cgroup/job_42/cpu.max": c.cpuMax}).CPUs, c.cpus)
		})
	}
}

func TestWithoutTheOnlineListEachAllowedCPUCounts(t *testing.T) {
	Equal(t, "the CPUs", readTree(t, map[string]string{"sys/devices/system/cpu/online": ""}).CPUs, 8)
}

func TestUnreadableCgroupsLeaveTheAffinity(t *testing.T) {
	files := nodeFiles(nil)
	delete(files, "proc/self/cgroup")
	kernel, err := ReadKernel(Tree(t, files))
	Fails(t, err, "cgroups")
	Equal(t, "the CPUs", kernel.CPUs, 6)
}

func TestAMissingAffinityIsAnError(t *testing.T) {
	_, err := ReadKernel(Tree(t, nodeFiles(map[string]string{"proc/self/status": "Name:\tx\n"})))
	Fails(t, err, "CPU affinity")
}
