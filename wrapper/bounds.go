package wrapper

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/limits"
	"github.com/gpuwrap/gpuwrap/internal/nsys"
	"github.com/gpuwrap/gpuwrap/internal/units"
)

// The figures behind these are in docs/measurements.md.
const (
	// saveRate is how much capture data nsys saves in a second, at worst.
	saveRate = 8 * units.MiB
	// saveDelay is how long even an empty window takes to save.
	saveDelay = time.Second

	diskToStart = 256 * units.MiB
	diskToGoOn  = 128 * units.MiB
	// Many short processes fill the disk long before they fill a window.
	diskPerWindow = 2 * units.GiB

	memoryPerSession = 32 * units.MiB // nsys at rest
	memoryPerSave    = 40 * units.MiB // on top of that, while it saves
	// memorySpare is for what the workload captures until a stop takes effect.
	memorySpare    = 56 * units.MiB
	memoryCritical = 16 * units.MiB
	// fillRate is about the fastest that a process can touch new memory, per second.
	fillRate = 2 * units.GiB
)

// bounds keeps tracing within what the job's grace period, memory and disk allow.
type bounds struct {
	grace      time.Duration
	windowSize int64
	memory     []cgroup.MemoryLimit
	// sharers is how many tasks may run nsys under the same memory limit.
	sharers int64
}

func newBounds(settings config.Config, grace time.Duration, kernel limits.Kernel, nodeTasks int) bounds {
	b := bounds{grace: grace, windowSize: settings.WindowSize, memory: kernel.MemoryLimits, sharers: int64(nodeTasks)}
	if b.windowSize == 0 {
		b.windowSize = int64((grace / 3).Seconds() * float64(saveRate))
		// A traced process keeps about as much memory as it has captured.
		if kernel.MemoryBytes != nil {
			b.windowSize = min(b.windowSize, max(*kernel.MemoryBytes/32/b.sharers, 16*units.MiB))
		}
	}
	b.windowSize = min(b.windowSize, cmp.Or(settings.MaxWindowSize, b.windowSize))
	return b
}

// fileSize is nsys's own cap on each process's file, which loses events
// silently. It leaves room for a window to close by its size first.
func (b bounds) fileSize() int64 { return 2*b.windowSize + 64*units.MiB }

// termPatience is how long a window stays open after SIGTERM, to catch a quick shutdown whole.
func (b bounds) termPatience() time.Duration { return min(b.grace/6, 2*time.Second) }

// saveTimeout is when a save counts as stuck.
func saveTimeout(storage nsys.Storage) time.Duration {
	return 15*time.Second + time.Duration(2*storage.Events/saveRate)*time.Second
}

func (b bounds) memoryToGoOn() int64 { return memorySpare + b.sharers*memoryPerSave }

func memorySetback(room int64) setback {
	return setback{job.CauseMemoryLimit, fmt.Sprintf("only %s was left under the memory limit", units.Size(max(room, 0)))}
}

func (b bounds) tooTightToStart() setback {
	if room, limited := cgroup.Headroom(b.memory); limited && room < b.memoryToGoOn()+memoryPerSession {
		return memorySetback(room)
	}
	return setback{}
}

// exceeded says whether the open window must close for its size.
func (b bounds) exceeded(storage nsys.Storage, free int64) setback {
	switch {
	case free < diskToGoOn+storage.Events/4:
		return setback{job.CauseDiskFull, units.Size(free) + " was left"}
	case storage.Events >= b.windowSize:
		return setback{job.CauseSizeLimit, units.Size(b.windowSize) + " of capture data"}
	case storage.Disk >= max(diskPerWindow, 2*b.windowSize):
		return setback{job.CauseSizeLimit, units.Size(storage.Disk) + " of files from many processes"}
	}
	return setback{}
}

// memoryAlarm is word from watchMemory. Unless it is final, tracing may go on
// once the open window is saved.
type memoryAlarm struct {
	setback
	final bool
}

// watchMemory raises an alarm when memory is filling so fast that a save must
// begin now, and a final one when there is just enough left to save. It calls
// critical once nsys has to go at once. It looks more often as the room shrinks.
func (b bounds) watchMemory(stop <-chan struct{}, alarms chan<- memoryAlarm, critical func(setback)) {
	var earlierRoom int64
	var earlier time.Time
	for len(b.memory) > 0 {
		room, known := cgroup.Headroom(b.memory)
		if !known {
			return
		}
		if room < memoryCritical {
			critical(memorySetback(room))
			return
		}
		expected := room
		if age := time.Since(earlier); age >= saveDelay/8 {
			expected -= int64(float64(earlierRoom-room) * saveDelay.Seconds() / age.Seconds())
			earlierRoom, earlier = room, time.Now()
		}
		if final := room < b.memoryToGoOn(); final || expected < b.memoryToGoOn() {
			select {
			case alarms <- memoryAlarm{memorySetback(room), final}:
			default:
			}
		}
		pause := time.Duration(float64(room-memoryCritical) / float64(fillRate) * float64(time.Second))
		select {
		case <-stop:
			return
		case <-time.After(min(max(pause, 2*time.Millisecond), 2*time.Second)):
		}
	}
}
