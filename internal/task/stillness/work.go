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
	for _, thread := range workingThreads(p.Process) {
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
		grown.working.Wakes += thread.Wakes
		grown.working.Read += thread.Read
	}
	return grown
}

func (p *process) noteHabits() {
	g := p.growth
	p.spins = p.spins || g.isBusy(g.main.CPU) && p.MainThread().State == stacks.Running
	p.computes = p.computes || g.isBusy(g.all.CPU) && g.all.CPU > 2*activity.Tick
	// A thread that spins is put to sleep now and then too.
	p.loops = p.loops || g.main.Wakes > 0 && !g.isBusy(g.main.CPU)
	p.sideThreadLoops = p.sideThreadLoops || g.working.Wakes > 0
}

// isAtWork looks for progress in a task whose ranks' main threads have got no further.
func (w *Watch) isAtWork(ranks []*process) bool {
	for _, p := range w.processes {
		isCopying := p.Role != stacks.RoleSupport || p.Python == "" && !isRaylet(p) && p.Program != "gcs_server"
		if isCopying && p.reading != nil && p.growth.elapsed > 0 && p.growth.movesMuchData() {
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
	case p.sideThreadWentOn && (p.waitsForHelpers() || g.isBusy(g.working.CPU)):
		return true
	case p.waitsForHelpers():
		return g.working.Wakes > 0 && g.working.Read+g.received > 0
	}
	// However slow a download is, its thread wakes for each piece. A poll may read a file or print a line in each round.
	isTransferring := p.reading.Call == activity.Transfer || p.reading.Call == activity.Poll || p.reading.Call == activity.Unknown
	return isTransferring && g.main.Wakes > 0 && g.main.Read+g.main.Written+g.received+g.sent > 0
}

func (p *process) waitsForHelpers() bool {
	wait := p.latest.Wait
	return wait != "" && wait != code.ForRanks || p.reading != nil && p.reading.Call == activity.Child
}

// isWorkingFor asks little of a helper that its rank waits for, and more of one that merely runs beside it.
func (p *process) isWorkingFor(rank *process) bool {
	g := p.growth
	// A rank that sleeps or reads may be polling for its child, or reading what that prints.
	isAwaited := rank.waitsForHelpers() || rank.latest.Wait == "" && rank.reading.Call == activity.Transfer
	if !isAwaited {
		return g.elapsed > 0 && g.isBusy(g.all.CPU) && (p.hasGoneOn || p.latest.Compiles)
	}
	return p.hasGoneOn || p.isAtWork() || len(p.latest.frames) == 0 && g.bytes() > 0
}
