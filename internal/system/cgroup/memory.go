package cgroup

import (
	"errors"
	"fmt"

	"github.com/containerd/cgroups/v3/cgroup1"
	v1stats "github.com/containerd/cgroups/v3/cgroup1/stats"
	"github.com/containerd/cgroups/v3/cgroup2"
)

// v1 writes "no limit" as the largest multiple of the page size.
const unlimited = 1 << 62

// MemoryLimit is a limit and the group that carries it.
type MemoryLimit struct {
	Group Group
	Bytes int64
}

// Tightest returns the least of the limits, and the innermost of equal ones. Its Bytes are 0 if there is none.
func Tightest(limits []MemoryLimit) (tightest MemoryLimit) {
	for _, limit := range limits {
		if tightest.Bytes == 0 || limit.Bytes < tightest.Bytes {
			tightest = limit
		}
	}
	return tightest
}

// MemoryLimits lists the limits on g and its ancestors, innermost first. Slurm
// puts none on a task's own group. On v2, memory.high counts as a limit, since a
// job above it is throttled.
func (g Group) MemoryLimits() []MemoryLimit {
	files := []string{"memory.limit_in_bytes"}
	if g.Unified {
		files = []string{"memory.max", "memory.high"}
	}
	var limits []MemoryLimit
	for level := range g.lineage() {
		bytes := int64(unlimited)
		for _, file := range files {
			if values := level.numbers(file); len(values) == 1 {
				bytes = min(bytes, values[0])
			}
		}
		if bytes < unlimited {
			limits = append(limits, MemoryLimit{level, bytes})
		}
	}
	return limits
}

// MemoryUse is a group's memory at one moment.
type MemoryUse struct {
	// Held is what the kernel cannot take back without swapping: everything
	// but the file cache.
	Held int64
}

// MemoryUse fails where the group has no memory controller.
func (g Group) MemoryUse() (MemoryUse, error) {
	if g.Mount == "" {
		return MemoryUse{}, errors.New("no memory cgroup")
	}
	if g.Unified {
		return g.memoryUseV2()
	}
	return g.memoryUseV1()
}

func (g Group) memoryUseV1() (MemoryUse, error) {
	var metrics v1stats.Metrics
	controller := cgroup1.NewMemory("/", cgroup1.IgnoreModules("memsw", "kmem", "kmem.tcp"))
	// The library puts "memory" after its root, but the mount may have any name.
	if err := controller.Stat(".."+g.Mount+g.Path, &metrics); err != nil {
		return MemoryUse{}, err
	}
	memory := metrics.Memory
	held := int64(memory.Usage.Usage) - int64(memory.TotalActiveFile+memory.TotalInactiveFile)
	return MemoryUse{Held: max(held, 0)}, nil
}

func (g Group) memoryUseV2() (MemoryUse, error) {
	manager, err := cgroup2.Load(g.Path, cgroup2.WithMountpoint(g.Mount))
	if err != nil {
		return MemoryUse{}, err
	}
	metrics, err := manager.StatFiltered(cgroup2.StatMemory | cgroup2.StatMemoryEvents)
	if err != nil {
		return MemoryUse{}, err
	}
	// The library reports a missing controller as zeros, with no events.
	if metrics.MemoryEvents == nil {
		return MemoryUse{}, fmt.Errorf("cgroup %s has no memory controller", g.Path)
	}
	memory := metrics.Memory
	held := int64(memory.Usage) - int64(memory.ActiveFile+memory.InactiveFile)
	return MemoryUse{Held: max(held, 0)}, nil
}

// Headroom is how much more memory fits under all of limits. It is unknown
// when none of them can be read.
func Headroom(limits []MemoryLimit) (bytes int64, known bool) {
	for _, limit := range limits {
		use, err := limit.Group.MemoryUse()
		if err != nil {
			continue
		}
		if room := limit.Bytes - use.Held; !known || room < bytes {
			bytes = room
			known = true
		}
	}
	return bytes, known
}
