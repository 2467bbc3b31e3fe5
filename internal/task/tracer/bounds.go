package tracer

import (
	"cmp"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// The figures behind these are in docs/measurements.md.
const (
	// saveRate is how much capture data nsys saves in a second, at worst.
	saveRate = 8 * units.MiB
	// savesWithoutSlowdown is how many sessions of a node may save at once before each gets more time.
	savesWithoutSlowdown = 4

	// DiskToStart is the room that a session needs.
	DiskToStart = 256 * units.MiB
	// diskToContinue is the room below which a window closes.
	diskToContinue = 128 * units.MiB
	// diskPerWindow bounds a window's files. Many short processes fill the disk long before they fill a window.
	diskPerWindow = 2 * units.GiB
)

// Bounds keeps tracing within what the job's grace period, memory and disk allow.
type Bounds struct {
	grace      time.Duration
	windowSize int64
	// memoryLimit is 0 where no cgroup enforces one.
	memoryLimit int64
	// nodeTasks is how many tasks may run nsys under that limit.
	nodeTasks int64
	// reserve is memory that tracing leaves free on top of its usual margins.
	reserve int64
	// sizeIsChosen means that the user has set windowSize.
	sizeIsChosen bool
}

// NewBounds takes Slurm's grace period, the task's limits, and how many tasks its step has on the node.
func NewBounds(settings config.Config, grace time.Duration, kernel limits.Kernel, nodeTasks int) Bounds {
	b := Bounds{grace: grace, windowSize: settings.WindowSize, nodeTasks: int64(max(nodeTasks, 1))}
	b.memoryLimit = cgroup.Tightest(kernel.MemoryLimits).Bytes
	b.sizeIsChosen = b.windowSize != 0
	if b.windowSize == 0 {
		b.windowSize = int64((grace / 3).Seconds() * float64(saveRate))
		if kernel.MemoryBytes != nil {
			b.windowSize = min(b.windowSize, b.windowSizeUnder(*kernel.MemoryBytes))
		}
	}
	b.windowSize = min(b.windowSize, cmp.Or(settings.MaxWindowSize, b.windowSize))
	return b
}

// windowSizeUnder allows for a traced process keeping about as much memory as it has captured.
func (b Bounds) windowSizeUnder(limit int64) int64 { return max(limit/32/b.nodeTasks, 16*units.MiB) }

// under returns the bounds for a memory limit that has changed. 0 leaves them as they are.
func (b Bounds) under(limit int64) Bounds {
	if limit == 0 || limit == b.memoryLimit {
		return b
	}
	b.memoryLimit = limit
	if !b.sizeIsChosen {
		b.windowSize = min(b.windowSize, b.windowSizeUnder(limit))
	}
	return b
}

// WithReserve is for a job that any OOM kill ends. The kernel cannot make room there by killing nsys, so nsys has to be gone sooner.
func (b Bounds) WithReserve() Bounds {
	b.reserve = memoryReserve
	return b
}

// FileSize is nsys's own cap on each process's file, which loses events
// silently. It leaves room for a window to close by its size first.
func (b Bounds) FileSize() int64 { return 2*b.windowSize + 64*units.MiB }

// sigtermDelay is how long a window stays open after SIGTERM, to catch a quick shutdown whole.
func (b Bounds) sigtermDelay() time.Duration { return min(b.grace/6, 2*time.Second) }

// saveTimeout is when a save counts as stuck. The node's sessions tend to save
// together, and may have to share its CPUs.
func saveTimeout(storage nsys.Storage, sessions int) time.Duration {
	alone := 15*time.Second + time.Duration(2*storage.Events/saveRate)*time.Second
	return alone * time.Duration(max(sessions, savesWithoutSlowdown)) / savesWithoutSlowdown
}

// exceeded says whether the open window must close for its size.
func (b Bounds) exceeded(storage nsys.Storage, free int64) Reason {
	switch {
	case free < diskToContinue+storage.Events/4:
		return Reason{job.CauseDiskFull, units.Size(free) + " was left"}
	case storage.Events >= b.windowSize:
		return Reason{job.CauseSizeLimit, units.Size(b.windowSize) + " of capture data"}
	case storage.Disk >= max(diskPerWindow, 2*b.windowSize):
		return Reason{job.CauseSizeLimit, units.Size(storage.Disk) + " of files from many processes"}
	}
	return Reason{}
}
