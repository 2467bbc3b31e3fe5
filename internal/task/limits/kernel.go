package limits

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Kernel holds a task's CPU and memory limits, and the groups to watch for them.
type Kernel struct {
	job.Limits
	// AffinityCPUs counts the online CPUs in Affinity.
	AffinityCPUs int
	// NodeCPUs and NodeMemory are the whole node's, which is what most programs take for their own.
	NodeCPUs, NodeMemory int64
	Groups               cgroup.Membership
	MemoryLimits         []cgroup.MemoryLimit

	root string
}

func (k Kernel) procfs() proc.FS { return proc.FS(filepath.Join("/", k.root, "proc")) }

// ReadKernel finds the calling process's limits. root is "/" except in tests. With an
// error it still returns what it found.
func ReadKernel(root string) (Kernel, error) {
	kernel := Kernel{root: root}
	err := kernel.readAffinity(root)
	if err != nil {
		return kernel, err
	}
	kernel.CPUs = kernel.AffinityCPUs
	kernel.NodeMemory = readNodeMemory(root)
	kernel.Groups, err = cgroup.Self(root)
	if err != nil {
		return kernel, err
	}
	kernel.Cgroup = kernel.Groups.Memory.Path
	kernel.CgroupVersion = kernel.Groups.Version()
	if quota, limited := kernel.Groups.CPU.CPUQuota(); limited {
		kernel.CPUQuota = &quota
		kernel.CPUs = min(kernel.CPUs, int(math.Ceil(quota)))
	}
	kernel.MemoryLimits = kernel.Groups.Memory.MemoryLimits()
	for _, limit := range kernel.MemoryLimits {
		if kernel.MemoryBytes == nil || limit.Bytes < *kernel.MemoryBytes {
			kernel.MemoryBytes = &limit.Bytes
			kernel.MemoryCgroup = limit.Group.Path
		}
	}
	return kernel, nil
}

// readNodeMemory returns 0 if the size is unknown.
func readNodeMemory(root string) int64 {
	meminfo, _ := proc.ReadKernelFile(filepath.Join(root, "proc/meminfo"))
	var kibibytes int64
	_, _ = fmt.Sscanf(meminfo, "MemTotal: %d kB", &kibibytes)
	return kibibytes << 10
}

// readAffinity reads the mask from /proc, where it has no 1,024-CPU ceiling. The
// mask there may name offline CPUs, which sched_getaffinity leaves out.
func (k *Kernel) readAffinity(root string) error {
	status, err := proc.ReadKernelFile(filepath.Join(root, "proc/self/status"))
	if err != nil {
		return fmt.Errorf("reading the CPU affinity: %w", err)
	}
	_, rest, _ := strings.Cut(status, "\nCpus_allowed_list:")
	k.Affinity, _, _ = strings.Cut(strings.TrimSpace(rest), "\n")
	allowed, err := slurm.ParseNumbers(k.Affinity)
	if err != nil {
		return fmt.Errorf("reading the CPU affinity: %w", err)
	}
	content, _ := proc.ReadKernelFile(filepath.Join(root, "sys/devices/system/cpu/online"))
	online, err := slurm.ParseNumbers(strings.TrimSpace(content))
	if err != nil {
		online = allowed
	}
	isOnline := make(map[int]bool, len(online))
	for _, cpu := range online {
		isOnline[cpu] = true
	}
	for _, cpu := range allowed {
		if isOnline[cpu] {
			k.AffinityCPUs++
		}
	}
	k.NodeCPUs = int64(len(online))
	return nil
}
