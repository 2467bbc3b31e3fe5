package slurm

import (
	"fmt"
	"strconv"
)

// Grant is what Slurm's variables say that a step has on this node. The kernel
// may enforce none of it. A figure that they do not give is 0.
type Grant struct {
	Tasks, CPUs, CPUsPerTask int64
	// RanksPerTask is how many of Tasks share each of Slurm's own tasks, under a launcher.
	RanksPerTask int64
	// CPUSource is where CPUs came from, if not from Slurm.
	CPUSource string
	// Memory is in bytes, from the variable that MemorySource names.
	Memory       int64
	MemorySource string
	// Warnings name malformed variables, which count as unset.
	Warnings []string
}

// maxMebibytes keeps an absurd request from overflowing as it is turned into bytes.
const maxMebibytes = 1 << 40

// ReadGrant grants nothing to salloc's shell, which runs outside the allocation.
func (env Env) ReadGrant(task Task) Grant {
	if task.SlurmStep() == StepShell {
		return Grant{Tasks: int64(task.NodeTasks)}
	}
	grant := Grant{Tasks: int64(task.NodeTasks)}
	number := func(name string) int64 {
		n, err := strconv.ParseUint(env(name), 10, 31)
		if err != nil && env(name) != "" {
			grant.Warnings = append(grant.Warnings, fmt.Sprintf("%s is %q, which is not a number", name, env(name)))
			return 0
		}
		return int64(n)
	}
	for _, name := range []string{"SLURM_JOB_CPUS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"} {
		if _, err := ExpandCounts(env(name)); err != nil && env(name) != "" {
			grant.Warnings = append(grant.Warnings, fmt.Sprintf("%s: %v", name, err))
		}
	}
	grant.CPUs = number("SLURM_CPUS_ON_NODE")
	if env("SLURM_CPUS_ON_NODE") == "" {
		grant.CPUs = int64(task.NodeCPUs)
	}
	// A batch script has all of its node's CPUs, whatever its tasks will get. A launcher's ranks divide them anew.
	if task.Launched == nil && (task.InStep() || grant.CPUs == 0) {
		grant.CPUsPerTask = number("SLURM_CPUS_PER_TASK")
	}
	// A step that asks in another unit than its job inherits the job's variable too, so the least counts.
	requests := []struct {
		variable string // in MiB
		times    int64
	}{
		{"SLURM_MEM_PER_NODE", 1},
		{"SLURM_MEM_PER_CPU", max(grant.CPUs, grant.CPUsPerTask)},
		{"SLURM_MEM_PER_GPU", number("SLURM_GPUS_ON_NODE")},
	}
	for _, request := range requests {
		bytes := min(number(request.variable)*request.times, maxMebibytes) << 20
		if bytes > 0 && (grant.Memory == 0 || bytes < grant.Memory) {
			grant.Memory = bytes
			grant.MemorySource = request.variable
		}
	}
	return grant
}
