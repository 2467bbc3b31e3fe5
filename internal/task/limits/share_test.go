package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestShare(t *testing.T) {
	const step = "SLURM_JOB_ID=1 SLURMD_NODENAME=n1 SLURM_STEP_ID=0 SLURM_STEP_TASKS_PER_NODE=4 "
	limit := func(path string, gib int64) cgroup.MemoryLimit {
		return cgroup.MemoryLimit{Group: cgroup.Group{Path: path}, Bytes: gib * units.GiB}
	}
	for name, c := range map[string]struct {
		variables string
		affinity  int
		limits    []cgroup.MemoryLimit
		want      string // CPUs, bound, GiB
		warning   string
	}{
		"bound":               {step + "SLURM_CPUS_ON_NODE=64 SLURM_CPUS_PER_TASK=16", 16, []cgroup.MemoryLimit{limit("/job_1/step_0", 64)}, "16 true 16", ""},
		"whole cores":         {step + "SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=1", 2, nil, "2 true 0", ""},
		"one mask for all":    {step + "SLURM_CPUS_ON_NODE=64", 64, nil, "16 false 0", ""},
		"nothing enforced":    {step + "SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=2 SLURM_MEM_PER_CPU=2048", 128, nil, "2 false 4", ""},
		"memory by GPU":       {step + "SLURM_GPUS_ON_NODE=2 SLURM_MEM_PER_GPU=8192", 128, nil, "128 true 4", ""},
		"a limit on slurmd":   {step + "SLURM_MEM_PER_NODE=8192", 4, []cgroup.MemoryLimit{limit("/system.slice", 400)}, "4 true 2", ""},
		"the node's size":     {step + "SLURM_MEM_PER_NODE=8192", 4, []cgroup.MemoryLimit{limit("/job_1", 512)}, "4 true 2", ""},
		"a limit on the task": {step, 4, []cgroup.MemoryLimit{limit("/job_1/step_0/task_0", 10), limit("/job_1", 64)}, "4 true 10", ""},
		"the kernel wins":     {step + "SLURM_MEM_PER_NODE=100", 4, []cgroup.MemoryLimit{limit("/job_1", 64)}, "4 true 16", ""},
		"a batch script":      {"SLURM_JOB_ID=1 SLURMD_NODENAME=n1 SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=2", 128, nil, "8 false 0", ""},
		"salloc's shell":      {"SLURM_JOB_ID=1 SLURM_CPUS_PER_TASK=2 SLURM_MEM_PER_NODE=1024", 128, nil, "128 true 0", ""},
		"inherited -c":        {step + "SLURM_CPUS_ON_NODE=4 SLURM_CPUS_PER_TASK=16", 1, nil, "1 true 0", "SLURM_CPUS_PER_TASK is 16"},
		"malformed":           {step + "SLURM_CPUS_PER_TASK=four SLURM_MEM_PER_NODE=4G", 8, nil, "8 true 0", `"four", which is not a number SLURM_MEM_PER_NODE`},
		"beyond the node":     {step + "SLURM_CPUS_ON_NODE=999 SLURM_MEM_PER_NODE=99999999", 8, nil, "8 true 0", "has 128 CPUs SLURM_MEM_PER_NODE gives"},
	} {
		env := slurm.Env(Getenv(c.variables))
		task, _ := env.ReadTask()
		share := Kernel{AffinityCPUs: c.affinity, NodeCPUs: 128, NodeMemory: 512 * units.GiB, MemoryLimits: c.limits}.Share(env.ReadGrant(task))
		Equal(t, name, fmt.Sprint(share.CPUs.Value, share.Bound, share.Memory.Value/units.GiB), c.want)
		Equal(t, name+" warns", len(share.Warnings) > 0, c.warning != "")
		Contains(t, strings.Join(share.Warnings, " "), c.warning)
	}
}
