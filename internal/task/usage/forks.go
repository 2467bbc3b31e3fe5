package usage

import (
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// forks counts once the anonymous pages that a process shares with its forks.
//
// Only a walk through all their pages tells how many those are, which is too slow for every look.
// So the overlap is remembered, and until it is measured a fork is taken to share all that it can.
type forks struct {
	procfs proc.FS
	known  map[processID]overlap
	// clans holds each process with its forks, as of the last estimate.
	clans map[int][]process
}

// overlap is how much of a process's anonymous memory is counted with others of its clan.
type overlap struct {
	bytes int64
	// faults is the process's count when that was measured. It takes a fault to copy a shared page.
	faults int64
}

// estimate returns the processes' anonymous memory, erring low, and what it would be if they shared none.
func (f *forks) estimate(processes []process) (private, ceiling int64) {
	known := make(map[processID]overlap, len(processes))
	anonymous := make(map[int]int64, len(processes))
	founders := make(map[int]int, len(processes))
	f.clans = map[int][]process{}
	for _, p := range processes { // parents first
		founder := p.PID
		parentSize, hasParent := anonymous[p.Parent]
		shares, isKnown := f.known[p.id()]
		switch {
		case p.Forked && hasParent:
			founder = founders[p.Parent]
		case p.Forked:
			// Orphans may well be forks of one process.
			founder = p.Parent
			parentSize = p.memory.Anonymous
		}
		if p.Forked && !isKnown {
			shares.bytes = min(p.memory.Anonymous, parentSize)
		}
		known[p.id()] = shares
		anonymous[p.PID] = p.memory.Anonymous
		founders[p.PID] = founder
		f.clans[founder] = append(f.clans[founder], p)
		ceiling += p.memory.Anonymous
	}
	f.known = known
	for _, clan := range f.clans {
		private += f.sizeOf(clan)
	}
	return private, ceiling
}

func (f *forks) sizeOf(clan []process) int64 {
	var sum, largest int64
	for _, p := range clan {
		sum += max(p.memory.Anonymous-f.known[p.id()].bytes, 0)
		largest = max(largest, p.memory.Anonymous)
	}
	return max(sum, largest)
}

// refine measures the clan whose estimate may be furthest off, if that matters and the budget allows.
func (f *forks) refine(now time.Time, budget *pace) {
	var worst []process
	worstDoubt := 8 * units.MiB
	for _, clan := range f.clans {
		if doubt := f.doubtAbout(clan); len(clan) > 1 && doubt > max(worstDoubt, f.sizeOf(clan)/32) {
			worst = clan
			worstDoubt = doubt
		}
	}
	if worst != nil && budget.allowsExtra(now) {
		budget.spendExtra(now, cpuTimeOf(func() { f.measure(worst) }))
	}
}

// doubtAbout is how much a clan may have copied since it was measured.
func (f *forks) doubtAbout(clan []process) (bytes int64) {
	for _, p := range clan {
		bytes += (p.Faults - f.known[p.id()].faults) * int64(os.Getpagesize())
	}
	return bytes
}

// measure keeps nothing if a process ends meanwhile, as its pages would then count both for it and for the others.
func (f *forks) measure(clan []process) {
	measured := make([]overlap, len(clan))
	for i, p := range clan {
		share, _ := f.procfs.AnonymousShare(p.PID)
		measured[i] = overlap{bytes: max(p.memory.Anonymous-share, 0), faults: p.Faults}
	}
	for _, p := range clan {
		if p.memory.Anonymous > 0 && f.procfs.Memory(p.PID).Anonymous == 0 {
			return
		}
	}
	for i, p := range clan {
		f.known[p.id()] = measured[i]
	}
}
