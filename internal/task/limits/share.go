package limits

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Figure is a value and where it came from.
type Figure struct {
	Value  int64  `json:"value"`
	Source string `json:"source"`
}

// Share is what one task should plan to use.
type Share struct {
	CPUs Figure
	// Bound means that the task's affinity holds exactly that many CPUs.
	Bound bool
	// MemoryLimit is what the task's memory counts against, and Memory is its
	// part of that. Without a limit, both are 0.
	MemoryLimit, Memory Figure
	// Warnings name the Slurm variables that were ignored as wrong.
	Warnings []string
}

// Share divides the kernel's limits among the node's tasks, and falls back on
// what Slurm granted where the site enforces nothing. The zero Grant is for a
// process outside Slurm.
func (k Kernel) Share(grant slurm.Grant) Share {
	s := Share{Warnings: grant.Warnings}
	grant.Tasks = max(grant.Tasks, 1)
	s.divideCPUs(k, grant)
	s.divideMemory(k, grant)
	return s
}

// Record puts the share into the limits that are stored.
func (s Share) Record(limits *job.Limits) {
	limits.CPUs = int(s.CPUs.Value)
	limits.CPUSource = s.CPUs.Source
	limits.MemorySource = s.MemoryLimit.Source
	if granted := s.MemoryLimit.Value; granted > 0 && (limits.MemoryBytes == nil || granted < *limits.MemoryBytes) {
		limits.MemoryBytes = &granted
		limits.MemoryCgroup = ""
	}
}

func (s *Share) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

func sharedBy(source string, tasks int64) string {
	if tasks > 1 {
		return fmt.Sprintf("%s, shared by %d tasks", source, tasks)
	}
	return source
}

func (s *Share) divideCPUs(k Kernel, grant slurm.Grant) {
	allowed := int64(k.AffinityCPUs)
	tasks := grant.Tasks
	perTask := grant.CPUsPerTask
	s.CPUs = Figure{allowed, "affinity " + k.Affinity}
	// A mask is the task's own if every task could have one of that size.
	ownMask := grant.CPUs > 0 && allowed*tasks <= grant.CPUs
	switch {
	case perTask > allowed:
		// srun 22.05 and 23.02 ignore sbatch's -c, and its variable is inherited.
		s.warn("SLURM_CPUS_PER_TASK is %d, but the task may run on %s", perTask, units.Plural(allowed, "CPU"))
	case grant.CPUs > k.NodeCPUs:
		s.warn("SLURM_CPUS_ON_NODE is %d, but the node has %s", grant.CPUs, units.Plural(k.NodeCPUs, "CPU"))
	case ownMask:
		// The affinity stands.
	case grant.CPUs > 0 && perTask > grant.CPUs:
		s.warn("SLURM_CPUS_PER_TASK is %d, but SLURM_CPUS_ON_NODE is %d", perTask, grant.CPUs)
	case perTask > 0 && (grant.CPUs == 0 || perTask*tasks <= grant.CPUs):
		s.CPUs = Figure{perTask, "SLURM_CPUS_PER_TASK"}
	case grant.CPUs > 0:
		s.CPUs = Figure{min(max(grant.CPUs/tasks, 1), allowed), sharedBy(cmp.Or(grant.CPUSource, "SLURM_CPUS_ON_NODE"), tasks)}
	}
	if k.CPUQuota != nil {
		if part := int64(math.Ceil(*k.CPUQuota / float64(tasks))); part < s.CPUs.Value {
			s.CPUs = Figure{part, sharedBy(fmt.Sprintf("cgroup quota of %g CPUs", *k.CPUQuota), tasks)}
		}
	}
	s.Bound = s.CPUs.Value == allowed
}

func (s *Share) divideMemory(k Kernel, grant slurm.Grant) {
	// consider takes a limit if the task's part of it is the smallest so far.
	consider := func(limit Figure, tasks int64) {
		if s.Memory.Value == 0 || limit.Value/tasks < s.Memory.Value {
			s.MemoryLimit = limit
			s.Memory = Figure{limit.Value / tasks, sharedBy(limit.Source, tasks)}
		}
	}
	slurmEnforces := false
	for _, limit := range k.MemoryLimits {
		// Slurm writes the node's size where it has no limit to set.
		if k.NodeMemory > 0 && limit.Bytes >= k.NodeMemory {
			continue
		}
		path := limit.Group.Path
		tasks := grant.Tasks
		if strings.Contains(path, "/task_") {
			tasks = max(grant.RanksPerTask, 1)
		}
		consider(Figure{limit.Bytes, "cgroup " + path}, tasks)
		slurmEnforces = slurmEnforces || limit.Group.SlurmPlace().JobPath != "" || strings.Contains(path, "/step_")
	}
	switch {
	case grant.Memory == 0:
	case k.NodeMemory > 0 && grant.Memory > k.NodeMemory:
		s.warn("%s gives %s, but the node has %s", grant.MemorySource, units.Size(grant.Memory), units.Size(k.NodeMemory))
	case !slurmEnforces:
		consider(Figure{grant.Memory, grant.MemorySource}, grant.Tasks)
	}
}
