package limits

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// The variables of a batch script, and of a step with four tasks on the node.
const (
	batch = "SLURM_JOB_ID=1 SLURMD_NODENAME=n1 "
	step  = batch + "SLURM_STEP_ID=0 SLURM_STEP_TASKS_PER_NODE=4 "
)

func TestShare(t *testing.T) {
	for _, c := range []struct {
		name, variables string
		affinity        int
		limits          map[string]int64 // GiB, by cgroup

		cpus      int64
		bound     bool
		gibibytes int64
		warnings  []string
	}{
		{
			name: "bound", variables: step + "SLURM_CPUS_ON_NODE=64 SLURM_CPUS_PER_TASK=16",
			affinity: 16, limits: map[string]int64{"/job_1/step_0": 64},
			cpus: 16, bound: true, gibibytes: 16,
		},
		{
			name: "whole cores", variables: step + "SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=1",
			affinity: 2,
			cpus:     2, bound: true, gibibytes: 0,
		},
		{
			name: "one mask for all", variables: step + "SLURM_CPUS_ON_NODE=64",
			affinity: 64,
			cpus:     16, bound: false, gibibytes: 0,
		},
		{
			name: "nothing enforced", variables: step + "SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=2 SLURM_MEM_PER_CPU=2048",
			affinity: 128,
			cpus:     2, bound: false, gibibytes: 4,
		},
		{
			name: "memory by GPU", variables: step + "SLURM_GPUS_ON_NODE=2 SLURM_MEM_PER_GPU=8192",
			affinity: 128,
			cpus:     128, bound: true, gibibytes: 4,
		},
		{
			name: "a limit on slurmd", variables: step + "SLURM_MEM_PER_NODE=8192",
			affinity: 4, limits: map[string]int64{"/system.slice": 400},
			cpus: 4, bound: true, gibibytes: 2,
		},
		{
			name: "a limit of the node's size", variables: step + "SLURM_MEM_PER_NODE=8192",
			affinity: 4, limits: map[string]int64{"/job_1": 512},
			cpus: 4, bound: true, gibibytes: 2,
		},
		{
			name: "a limit on the task", variables: step,
			affinity: 4, limits: map[string]int64{"/job_1/step_0/task_0": 10, "/job_1": 64},
			cpus: 4, bound: true, gibibytes: 10,
		},
		{
			name: "the kernel wins", variables: step + "SLURM_MEM_PER_NODE=100",
			affinity: 4, limits: map[string]int64{"/job_1": 64},
			cpus: 4, bound: true, gibibytes: 16,
		},
		{
			name: "a batch script", variables: batch + "SLURM_CPUS_ON_NODE=8 SLURM_CPUS_PER_TASK=2",
			affinity: 128,
			cpus:     8, bound: false, gibibytes: 0,
		},
		{
			name: "salloc's shell", variables: "SLURM_JOB_ID=1 SLURM_CPUS_PER_TASK=2 SLURM_MEM_PER_NODE=1024",
			affinity: 128,
			cpus:     128, bound: true, gibibytes: 0,
		},
		{
			name: "inherited -c", variables: step + "SLURM_CPUS_ON_NODE=4 SLURM_CPUS_PER_TASK=16",
			affinity: 1,
			cpus:     1, bound: true, gibibytes: 0, warnings: []string{"SLURM_CPUS_PER_TASK is 16"},
		},
		{
			name: "more for a task than for the step", variables: step + "SLURM_CPUS_ON_NODE=4 SLURM_CPUS_PER_TASK=16",
			affinity: 128,
			cpus:     128, bound: true, gibibytes: 0, warnings: []string{"SLURM_CPUS_ON_NODE is 4"},
		},
		{
			name: "malformed", variables: step + "SLURM_CPUS_PER_TASK=four SLURM_MEM_PER_NODE=4G",
			affinity: 8,
			cpus:     8, bound: true, gibibytes: 0, warnings: []string{`"four", which is not a number`, `SLURM_MEM_PER_NODE is "4G"`},
		},
		{
			name: "beyond the node", variables: step + "SLURM_CPUS_ON_NODE=999 SLURM_MEM_PER_NODE=99999999",
			affinity: 8,
			cpus:     8, bound: true, gibibytes: 0, warnings: []string{"has 128 CPUs", "SLURM_MEM_PER_NODE gives"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			kernel := Kernel{AffinityCPUs: c.affinity, NodeCPUs: 128, NodeMemory: 512 * units.GiB}
			for path, gibibytes := range c.limits {
				limit := cgroup.MemoryLimit{Group: cgroup.Group{Path: path}, Bytes: gibibytes * units.GiB}
				kernel.MemoryLimits = append(kernel.MemoryLimits, limit)
			}
			env := slurm.Env(Getenv(c.variables))
			task, _ := env.ReadTask()
			share := kernel.Share(env.ReadGrant(task))
			Equal(t, "the CPUs", share.CPUs.Value, c.cpus)
			Equal(t, "bound", share.Bound, c.bound)
			Equal(t, "the memory", share.Memory.Value, c.gibibytes*units.GiB)
			Equal(t, "the number of warnings", len(share.Warnings), len(c.warnings))
			Contains(t, strings.Join(share.Warnings, "\n"), c.warnings...)
		})
	}
}

func TestTasksDivideAQuota(t *testing.T) {
	kernel := Kernel{Limits: job.Limits{CPUQuota: new(6.0)}, AffinityCPUs: 16, NodeCPUs: 16}
	share := kernel.Share(slurm.Grant{Tasks: 4})
	Equal(t, "the CPUs", share.CPUs, Figure{Value: 2, Source: "cgroup quota of 6 CPUs, shared by 4 tasks"})
	Equal(t, "bound", share.Bound, false)
}

func TestTheRecordHoldsTheTighterOfGrantAndCgroup(t *testing.T) {
	for _, c := range []struct {
		name            string
		granted, stored int64
		cgroup          string
	}{
		{"the grant", 1000, 1000, ""},
		{"the cgroup", 9000, 5000, "/system.slice"},
		{"no grant", 0, 5000, "/system.slice"},
	} {
		t.Run(c.name, func(t *testing.T) {
			stored := job.Limits{MemoryBytes: new(int64(5000)), MemoryCgroup: "/system.slice"}
			Share{MemoryLimit: Figure{Value: c.granted}}.Record(&stored)
			Equal(t, "the limit", *stored.MemoryBytes, c.stored)
			Equal(t, "its cgroup", stored.MemoryCgroup, c.cgroup)
		})
	}
}
