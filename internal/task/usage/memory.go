package usage

import (
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

const (
	hugePage = 2 * units.MiB
	// fallocateRate is about how much of a tmpfs the kernel hands out in a second, with no write or page fault to show for it.
	fallocateRate = 16 * units.GiB
	// leastAllocated is the work of a few clock ticks, which any short command may be charged.
	leastAllocated = 400 * units.MiB
)

// memoryUse is the workload's memory at one moment. shared and tracing are parts of total.
type memoryUse struct{ total, shared, tracing int64 }

// memoryAccount adds up what the workload holds: its anonymous and its shared memory, each page once.
// Mapped files are left out, as the kernel can take those pages back.
type memoryAccount struct {
	procfs     proc.FS
	group      cgroup.Group
	neighbours neighbours
	forks      forks
	shared     sharedMemory
	tracing    tracingMemory

	// done and private are as of the last look.
	done    activity
	private int64
	// mostMapped is the most that one process was seen to map of files and shared memory.
	mostMapped int64
	// mostPossible is what the workload can have held at most, by its page faults between two looks.
	mostPossible int64
	hugeFaults   int64
}

// activity counts, in bytes, the workload's ways to come by memory.
type activity struct{ faulted, written, allocated int64 }

func newMemoryAccount(procfs proc.FS, group cgroup.Group, traceDirs []string) memoryAccount {
	a := memoryAccount{
		procfs: procfs, group: group, neighbours: neighbours{procfs: procfs, group: group}, forks: forks{procfs: procfs},
		tracing: newTracingMemory(procfs, traceDirs), hugeFaults: procfs.HugeFaults(),
	}
	a.shared.begin(a.groupHoldings().Shared - a.tracing.filesInMemory())
	return a
}

// groupHoldings is the whole node's where there is no cgroup.
func (a *memoryAccount) groupHoldings() cgroup.Holdings {
	held, known := a.group.Holdings()
	if !known {
		held.Anonymous, held.Shared, _ = a.procfs.NodeMemory()
	}
	return held
}

func (a *memoryAccount) measure(seen look, disk *job.DiskUse, budget *pace) memoryUse {
	held, isGroups := a.group.Holdings()
	isAlone := isGroups && seen.company != nil
	if !isGroups {
		held = a.groupHoldings()
	}
	private, ceiling := a.forks.estimate(seen.processes)
	switch {
	case private == ceiling:
	case isAlone:
		private = min(max(private, held.Anonymous-seen.company.anonymous), ceiling)
	default:
		a.forks.refine(seen.at, budget)
		private, _ = a.forks.estimate(seen.processes)
	}

	since := a.advance(seen, disk)
	// The faults that made private memory made no shared memory.
	made := max(since.faulted-max(private-a.private, 0), 0) + since.written
	if since.allocated > leastAllocated {
		made += since.allocated
	}
	inGroup := held.Shared - a.tracing.filesInMemory()
	shared := a.shared.update(inGroup, made, isAlone, func() int64 { return a.sharedInUse(seen.processes) })
	a.private = private
	return memoryUse{total: private + shared, shared: shared, tracing: min(a.tracing.inProcesses(seen.processes), private)}
}

// advance returns the activity since the last look.
func (a *memoryAccount) advance(seen look, disk *job.DiskUse) activity {
	faults := seen.finished.Faults
	var ended time.Duration
	for _, p := range seen.processes {
		faults += p.Faults
		ended += p.ChildrenSystem
		a.mostMapped = max(a.mostMapped, p.memory.Files+p.memory.Shared)
	}
	// A process that ends during the walk is missing from the sums, so none may fall.
	before := a.done
	a.done.faulted = max(before.faulted, faults*int64(os.Getpagesize()))
	a.done.allocated = max(before.allocated, int64(ended.Seconds()*float64(fallocateRate)))
	if disk != nil {
		a.done.written = max(before.written, disk.AllWritten-disk.Written)
	}
	since := activity{a.done.faulted - before.faulted, a.done.written - before.written, a.done.allocated - before.allocated}

	hugeFaults := a.procfs.HugeFaults()
	a.mostPossible = max(a.mostPossible, a.private+since.faulted+(hugeFaults-a.hugeFaults)*hugePage)
	a.hugeFaults = hugeFaults
	return since
}

// sharedInUse is the least shared memory that the processes have mapped or open.
func (a *memoryAccount) sharedInUse(processes []process) int64 {
	var mapped, open int64
	sizes := map[proc.FileID]int64{}
	for _, p := range processes {
		mapped = max(mapped, p.memory.Shared)
		a.procfs.OpenSharedMemory(p.PID, sizes)
	}
	for _, size := range sizes {
		open += size
	}
	return max(mapped, open)
}

// spike catches a peak between two looks, from the kernel's record of each process's largest size. That
// size includes mapped files, which take far fewer page faults than as much private memory does.
func (a *memoryAccount) spike(seen look, peak int64) memoryUse {
	const counterError = units.MiB
	largest := seen.finished.LargestResident
	if largest-a.mostMapped > peak {
		// The kernel credits a child with its parent's size at birth, so a figure near the wrapper's own says nothing.
		wrappersOwn := a.procfs.Memory(os.Getpid()).Peak
		if wrappersOwn == 0 || largest <= wrappersOwn+counterError {
			largest = 0
		}
	}
	for _, p := range seen.processes {
		largest = max(largest, p.memory.Peak)
	}
	private := min(largest-a.mostMapped, a.mostPossible)
	if private <= peak+counterError {
		return memoryUse{}
	}
	return memoryUse{total: private, tracing: min(a.tracing.inOneProcess(), private)}
}
