package tracer

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// The figures behind these are in docs/measurements.md.
const (
	memoryPerSession = 32 * units.MiB // nsys at rest
	memoryPerSave    = 40 * units.MiB // on top of that, while it saves
	memoryPerProcess = 36 * units.MiB // in each process that it enters, for good
	memoryPerFlush   = 8 * units.MiB  // on top of that, while it saves
	// memorySpare is for what the workload captures until a stop takes effect.
	memorySpare = 48 * units.MiB
	// A job is near its limit once it has only this much, or an eighth of the limit, beyond what a save needs.
	memoryNear = 160 * units.MiB
	// With less than memoryCritical left, nsys is killed unsaved.
	memoryCritical = 16 * units.MiB
	// memoryReserve is added to that and to a save's need where no OOM kill may be risked. It lasts 60 ms at fillRate.
	memoryReserve = 128 * units.MiB
	// fillRate is about the fastest that a process can touch new memory, per second.
	fillRate = 2 * units.GiB
	// saveTime allows for the 1.2 s that even an empty window takes to save on one CPU.
	saveTime = 2 * time.Second
	// rateSpan is the time over which the rate of filling is measured.
	rateSpan = 125 * time.Millisecond
	// calmTime is how long memory must be calm before a window opens. A save gives
	// memory back as it ends, which for a moment looks as if the filling had stopped.
	calmTime = 4 * rateSpan
	// unreadableWarningDelay is how long the guard may fail to read the memory before it says so.
	unreadableWarningDelay = 2 * time.Second
)

// level is how pressing the memory limit is.
type level int

const (
	calm     level = iota
	filling        // at this rate, a save must begin now
	low            // there is just enough left to save
	critical       // nsys has been killed
)

// reading is the level, and the bytes left under the limit, as the guard last saw them.
type reading struct {
	level level
	room  int64
	// limit is 0 until it has been read.
	limit int64
}

func (r *reading) reason() Reason {
	return Reason{job.CauseMemoryLimit, fmt.Sprintf("only %s was left under the memory limit", units.Size(max(r.room, 0)))}
}

// memoryToSave is what a save needs while each task has this many processes in nsys.
func (b Bounds) memoryToSave(processes int64) int64 {
	return b.reserve + memorySpare + b.nodeTasks*(memoryPerSave+processes*memoryPerFlush)
}

// admissible is how many more of this task's processes nsys may enter. They never give
// that memory back, so together they get a quarter of the limit at most.
func (b Bounds) admissible(room, processes int64) int {
	fitting := (room - b.memoryToSave(processes)) / (b.nodeTasks * (memoryPerProcess + memoryPerFlush))
	// If every task's first process enters at once, they take less than is kept for their saves.
	if processes == 0 && room >= b.memoryToSave(0)+memoryPerProcess {
		fitting = max(fitting, 1)
	}
	fairShare := max(b.memoryLimit/4/(b.nodeTasks*memoryPerProcess), 1)
	return int(max(min(fitting, fairShare-processes), 0))
}

// TooTightToStart says whether the memory limit leaves no room for nsys and one traced process.
func (b Bounds) TooTightToStart(node Node) Reason {
	room, known := node.Headroom()
	if b.memoryLimit == 0 || !known || b.admissible(room-memoryPerSession, 0) > 0 {
		return Reason{}
	}
	return (&reading{room: room}).reason()
}

// memoryGuard keeps nsys from taking memory that the workload needs. It has a
// goroutine of its own, since a save can hold the tracer's for long.
type memoryGuard struct {
	setup Setup
	// processes is how many processes nsys has entered, as the tracer last counted them.
	processes atomic.Int64
	latest    atomic.Pointer[reading]
	// levelChanged wakes the tracer.
	levelChanged chan struct{}

	// The rate of filling is measured from an earlier reading.
	earlier     time.Time
	earlierRoom int64
	perSecond   float64
	// bounds follow the limit.
	bounds Bounds

	unreadableSince  time.Time
	warnedUnreadable bool
}

func newMemoryGuard(setup Setup) *memoryGuard {
	g := &memoryGuard{setup: setup, bounds: setup.Bounds, levelChanged: make(chan struct{}, 1)}
	g.latest.Store(&reading{})
	setup.Roster.Allow(math.MaxInt32)
	return g
}

// watch checks the memory until stop is closed, or it has had to kill nsys.
func (g *memoryGuard) watch(stop <-chan struct{}) {
	for g.setup.Bounds.memoryLimit > 0 && g.latest.Load().level != critical {
		select {
		case <-stop:
			return
		case <-time.After(g.check()):
		}
	}
}

// check reads the memory once, and returns how soon to do so again: sooner as the room shrinks.
func (g *memoryGuard) check() time.Duration {
	if g.setup.Bounds.memoryLimit == 0 {
		return 0
	}
	now := g.setup.Node.Now()
	room, known := g.setup.Node.Headroom()
	if !known {
		g.noteUnreadable(now)
		return openTick
	}
	g.unreadableSince = time.Time{}
	current := &reading{level: g.judge(room, now), room: room}
	current.limit = g.bounds.memoryLimit
	previous := g.latest.Swap(current)
	g.setup.Roster.Allow(g.bounds.admissible(room, g.processes.Load()))
	if current.level == critical {
		abandon(g.setup)
	}
	if current.level != previous.level {
		select {
		case g.levelChanged <- struct{}{}:
		default:
		}
	}
	untilCritical := time.Duration(float64(room-memoryCritical-g.bounds.reserve) / float64(fillRate) * float64(time.Second))
	return min(max(untilCritical, 2*time.Millisecond), closedTick)
}

// judge also measures the rate of filling, and follows the limit.
func (g *memoryGuard) judge(room int64, now time.Time) level {
	if age := now.Sub(g.earlier); age >= rateSpan {
		g.perSecond = float64(g.earlierRoom-room) / age.Seconds()
		if bounds := g.setup.Bounds.under(g.setup.Node.MemoryLimit()); bounds != g.bounds {
			g.bounds = bounds
			g.perSecond = 0 // the room that went with the limit was not filled
		}
		g.earlierRoom = room
		g.earlier = now
	}
	needed := g.bounds.memoryToSave(g.processes.Load())
	expected := room - int64(g.perSecond*saveTime.Seconds())
	switch {
	case room < memoryCritical+g.bounds.reserve:
		return critical
	case room < needed:
		return low
	// Nearly every program fills memory fast at some time, and stops well short of its limit.
	case expected < needed && room < needed+max(g.bounds.memoryLimit/8, memoryNear):
		return filling
	}
	return calm
}

func (g *memoryGuard) noteUnreadable(now time.Time) {
	if g.unreadableSince.IsZero() {
		g.unreadableSince = now
	}
	if now.Sub(g.unreadableSince) >= unreadableWarningDelay && !g.warnedUnreadable {
		g.warnedUnreadable = true
		g.setup.Warn("the job's use of memory cannot be read; until it can, tracing will not make way near the limit")
	}
}
