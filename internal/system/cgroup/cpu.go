package cgroup

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// CPUTime is what the group and those below it have used, ended processes included. g is a Membership's Accounting.
func (g Group) CPUTime() (used time.Duration, known bool) {
	if g.Mount == "" {
		return 0, false
	}
	if g.Unified {
		stat, _ := proc.ReadKernelFile(filepath.Join(g.Mount, g.Path, "cpu.stat"))
		microseconds, known := proc.Field(stat, "usage_usec ")
		return time.Duration(microseconds) * time.Microsecond, known
	}
	nanoseconds := g.numbers("cpuacct.usage")
	if len(nanoseconds) != 1 {
		return 0, false
	}
	return time.Duration(nanoseconds[0]), true
}

// CPUQuota returns the tightest bandwidth limit on g or an ancestor, in CPUs.
func (g Group) CPUQuota() (cpus float64, limited bool) {
	for level := range g.lineage() {
		quota, hasQuota := level.ownCPUQuota()
		if hasQuota && (!limited || quota < cpus) {
			cpus = quota
			limited = true
		}
	}
	return cpus, limited
}

// ownCPUQuota divides the CPU time that g may use in each period by the period's length.
func (g Group) ownCPUQuota() (cpus float64, limited bool) {
	var pair []int64
	if g.Unified {
		pair = g.numbers("cpu.max")
	} else if quota := g.numbers("cpu.cfs_quota_us"); len(quota) == 1 {
		pair = slices.Concat(quota, g.numbers("cpu.cfs_period_us"))
	}
	if len(pair) != 2 || pair[0] == 0 || pair[1] == 0 {
		return 0, false
	}
	return float64(pair[0]) / float64(pair[1]), true
}
