package cgroup

// CPUQuota returns the tightest bandwidth limit on g or an ancestor, in CPUs.
func (g Group) CPUQuota() (cpus float64, limited bool) {
	for level := range g.lineage() {
		var pair []int64
		if g.Unified {
			pair = level.numbers("cpu.max")
		} else if pair = level.numbers("cpu.cfs_quota_us"); len(pair) == 1 {
			pair = append(pair, level.numbers("cpu.cfs_period_us")...)
		}
		if len(pair) != 2 || pair[0] == 0 || pair[1] == 0 {
			continue
		}
		if quota := float64(pair[0]) / float64(pair[1]); !limited || quota < cpus {
			cpus, limited = quota, true
		}
	}
	return cpus, limited
}
