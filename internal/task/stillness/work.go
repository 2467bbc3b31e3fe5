package stillness

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/activity"
)

// Heartbeats, loggers and monitors stay below these rates, and real work does not.
const (
	heavyBytesPerSecond  = 64 << 10
	heavyFaultsPerSecond = 200
	// busyShare is of one core.
	busyShare = 0.1
)

// counters are the kernel's last reading of a process, and how much they had grown since the one before.
type counters struct {
	reading *activity.Process
	traffic activity.Traffic
	threads map[int]activity.Counters
	growth  growth
}

type growth struct {
	elapsed time.Duration
	// all is of the whole process, main of its main thread, and working of its working side threads.
	all, main, working activity.Counters
	childrenCPU        time.Duration
	received, sent     int64
	// woken lists the working side threads that have run.
	woken []int
}

func (g growth) isBusy(cpu time.Duration) bool { return float64(cpu) >= busyShare*float64(g.elapsed) }

func (g growth) reaches(amount int64, perSecond float64) bool {
	return float64(amount) >= perSecond*g.elapsed.Seconds()
}

func (g growth) bytes() int64 { return g.all.Read + g.all.Written + g.received + g.sent }

// movesMuchData also counts memory that is filled, or paged in from a file.
func (g growth) movesMuchData() bool {
	return g.reaches(g.bytes(), heavyBytesPerSecond) || g.reaches(g.all.Faults, heavyFaultsPerSecond) || g.main.DiskFaults > 0
}

func (w *Watch) forgetCounters() {
	for _, p := range w.processes {
		p.counters = counters{}
	}
}

// readCounters reports whether there are two readings of each rank to compare.
func (w *Watch) readCounters(elapsed time.Duration) (isComparable bool) {
	connections := w.Kernel.Traffic()
	isComparable = true
	for _, p := range w.processes {
		before := p.counters
		p.counters = w.countersOf(p, connections)
		if before.reading == nil || p.reading == nil {
			isComparable = isComparable && p.Role != stacks.RoleRank
			continue
		}
		p.growth = p.grownSince(before, elapsed)
		p.noteHabits()
	}
	return isComparable
}

func (w *Watch) countersOf(p *process, connections map[uint64]activity.Traffic) counters {
	reading, err := w.Kernel.Process(p.PID)
	if err != nil {
		return counters{}
	}
	now := counters{reading: &reading, threads: map[int]activity.Counters{}}
	for _, inode := range reading.Sockets {
		now.traffic.Received += connections[inode].Received
		now.traffic.Sent += connections[inode].Sent
	}
	for _, thread := range p.working {
		now.threads[thread.TID] = w.Kernel.Thread(p.PID, thread.TID)
	}
	return now
}

func (c counters) grownSince(before counters, elapsed time.Duration) growth {
	grown := growth{
		elapsed:     elapsed,
		all:         c.reading.Since(before.reading.Counters),
		main:        c.reading.Main.Since(before.reading.Main),
		childrenCPU: c.reading.ChildrenCPU - before.reading.ChildrenCPU,
		received:    max(c.traffic.Received-before.traffic.Received, 0),
		sent:        max(c.traffic.Sent-before.traffic.Sent, 0),
	}
	for tid, now := range c.threads {
		thread := now.Since(before.threads[tid])
		grown.working.CPU += thread.CPU
		grown.working.Read += thread.Read
		grown.working.Written += thread.Written
		if thread.Wakes > 0 || thread.CPU > 0 {
			grown.woken = append(grown.woken, tid)
		}
	}
	return grown
}

func (p *process) noteHabits() {
	g := p.growth
	p.spins = p.spins || g.isBusy(g.main.CPU) && p.MainThread().State == stacks.Running
	p.computes = p.computes || g.isBusy(g.all.CPU) && g.all.CPU > 2*activity.Tick
	// A thread that spins is put to sleep now and then too.
	p.loops = p.loops || g.main.Wakes > 0 && !g.isBusy(g.main.CPU)
	p.looping = slices.Compact(slices.Sorted(slices.Values(append(p.looping, g.woken...))))
}

// isAtWork looks for progress in a task whose ranks' main threads have got no further.
func (w *Watch) isAtWork(ranks []*process) bool {
	for _, p := range w.processes {
		isCopying := p.Role != stacks.RoleSupport || p.Python == "" && !isRaylet(p) && p.Program != "gcs_server"
		if isCopying && p.growth.elapsed > 0 && p.growth.movesMuchData() || w.isBystander(p) && p.isBusyOnItsOwn() {
			return true
		}
	}
	return slices.ContainsFunc(ranks, func(rank *process) bool {
		isWorking := func(helper *process) bool { return helper.isWorkingFor(rank) }
		return rank.isAtWork() || slices.ContainsFunc(w.helpersOf(rank), isWorking)
	})
}

// isAtWork reports whether a process does something that its main thread's stack does not show.
func (p *process) isAtWork() bool {
	g := p.growth
	wait := p.latest.Wait
	switch {
	case g.elapsed == 0:
		return false
	case g.isBusy(g.all.CPU) && (p.latest.Compiles || len(p.latest.frames) == 0), g.isBusy(g.childrenCPU):
		return true
	case wait == code.ForRanks:
		// The libraries of collectives spin, and ask after each other.
		return false
	case p.sharedChanged && (g.main.Wakes > 0 || g.main.CPU > 0) && (wait == "" || !p.hasOwnThreads):
		// Within a library's wait, it is more likely a heartbeat that has changed something.
		return true
	case p.sideThreadWentOn() && (p.waitsForThreads() || g.isBusy(g.working.CPU)):
		return true
	case p.waitsForThreads():
		return g.isBusy(g.working.CPU) || len(g.woken) > 0 && g.working.Read+g.working.Written+g.received > 0
	case p.waitsForHelpers():
		return false
	case g.main.Written > 0:
		// A loop that prints may well be counting steps where no mark shows it.
		return true
	}
	// However slow a download is, its thread wakes for each piece. A poll may read a file in each round.
	isTransferring := p.reading.Call == activity.Transfer || p.reading.Call == activity.Poll || p.reading.Call == activity.Unknown
	return isTransferring && g.main.Wakes > 0 && g.main.Read+g.received+g.sent > 0
}

// isBusyOnItsOwn is what counts as work in a process that no rank is known to wait for.
func (p *process) isBusyOnItsOwn() bool {
	g := p.growth
	return g.elapsed > 0 && g.isBusy(g.all.CPU) && (p.hasGoneOn || p.latest.Compiles)
}

func (p *process) waitsForHelpers() bool {
	wait := p.latest.Wait
	return wait != "" && wait != code.ForRanks || p.reading != nil && p.reading.Call == activity.Child
}

// isWorkingFor asks little of a helper that its rank waits for, and more of one that merely runs beside it.
func (p *process) isWorkingFor(rank *process) bool {
	// A rank that reads may be reading what its child prints.
	isAwaited := rank.waitsForHelpers() || rank.latest.Wait == "" && rank.reading.Call == activity.Transfer
	if !isAwaited {
		return p.isBusyOnItsOwn()
	}
	return p.hasGoneOn || p.isAtWork() || len(p.latest.frames) == 0 && p.growth.bytes() > 0
}
