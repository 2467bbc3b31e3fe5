package sampler

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const (
	maxEndedRanks  = 128
	maxEndedOthers = 128
	// signalLead is how much sooner than the wrapper a process may have had a signal that was sent to both.
	signalLead = 50 * time.Millisecond
)

// board holds the last that was seen of each process. Its lock is never held during a system call.
type board struct {
	now func() time.Time

	mu sync.Mutex
	// shown holds the living processes and the ranks that have ended. gone holds the latest of the others.
	shown, gone []*posting
	kept        *stacks.Snapshot
	tracing     tracingState
}

// posting is one process's place on the board. A stacks.Process is never changed once it is posted.
type posting struct {
	isShown bool
	latest  stacks.Process
	// good is the latest at which the program's own code was running.
	good stacks.Process
	// recent and earlier are good ones that are at least signalLead apart.
	recent, earlier stacks.Process
	firstSeen       time.Time
	catchesSigterm  bool
}

// tracingState is what the follower needs of the run's tracing.
type tracingState struct {
	version            int
	isTraced, inWindow bool
	onGPU              []job.GPUProcess
}

// setTracing reports whether the pace may have to rise.
func (b *board) setTracing(tracing *job.Tracing) bool {
	inWindow := slices.ContainsFunc(tracing.Windows, func(w job.Window) bool { return !w.OpenedAt.IsZero() && w.ClosedAt.IsZero() })
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.tracing
	b.tracing = tracingState{version: before.version + 1, isTraced: true, inWindow: inWindow, onGPU: slices.Clone(tracing.Processes)}
	return inWindow && !before.inWindow
}

func (b *board) tracingState() tracingState {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tracing
}

func (b *board) post(p *posting, seen stacks.Process, catchesSigterm bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !p.isShown {
		p.isShown = true
		p.firstSeen = seen.SeenAt
		b.shown = append(b.shown, p)
	}
	if seen.Role == stacks.RoleRank && seen.Rank != nil && (p.latest.Rank == nil || p.latest.Role != seen.Role) {
		// A launcher has restarted its ranks.
		b.retire(func(old stacks.Process) bool { return old.Ended && old.Rank != nil && *old.Rank == *seen.Rank })
	}
	p.latest = seen
	p.catchesSigterm = catchesSigterm
	if isWindingUp(seen.MainThread().Frames, p.good.MainThread().Frames) {
		return
	}
	p.good = seen
	if seen.SeenAt.Sub(p.recent.SeenAt) >= signalLead {
		p.earlier = p.recent
		p.recent = seen
	}
}

// isWindingUp reports whether a stack is one of an interpreter's shutdown or of an exception's hook, given the last that was not.
func isWindingUp(frames, good []job.Frame) bool {
	if len(good) == 0 {
		return false
	}
	if len(frames) == 0 {
		return true
	}
	isProgram := func(outermost job.Frame) bool { return isOneOf(outermost.Function, "<module>", "_run_module_as_main") }
	if isProgram(good[len(good)-1]) && !isProgram(frames[len(frames)-1]) {
		return true
	}
	// A child of multiprocessing winds up in _bootstrap, and runs its program in the method run.
	i := slices.IndexFunc(frames, func(frame job.Frame) bool {
		return frame.Function == "_bootstrap" && strings.HasSuffix(frame.File, "multiprocessing/process.py")
	})
	return i == 0 || i > 0 && frames[i-1].Function != "run"
}

// lastGood is the latest, with the last stack that says where the program was.
func (p *posting) lastGood() stacks.Process {
	good := p.good
	good.Role = p.latest.Role
	good.Rank = p.latest.Rank
	good.Ended = p.latest.Ended
	return good
}

func (b *board) end(p *posting) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !p.isShown {
		return
	}
	// The copy lets go of the process that the posting is part of.
	ended := &posting{latest: p.lastGood()}
	ended.latest.Ended = true
	ended.good = ended.latest
	b.shown[slices.Index(b.shown, p)] = ended
	// A script runs many small programs that nothing tells from its main one.
	wasBrief := ended.latest.Python == "" && ended.latest.Unread == "" && p.latest.SeenAt.Sub(p.firstSeen) < time.Second && len(b.shown) > 1
	excess := -maxEndedRanks
	for _, other := range b.shown {
		if other.latest.Ended && other.latest.Role == stacks.RoleRank {
			excess++
		}
	}
	b.retire(func(old stacks.Process) bool {
		if old.Ended && (old.Role != stacks.RoleRank || wasBrief && old.PID == p.latest.PID) {
			return true
		}
		if old.Ended {
			excess--
		}
		return old.Ended && excess >= 0
	})
}

// retire moves the chosen processes out of the snapshots.
func (b *board) retire(isChosen func(stacks.Process) bool) {
	var staying []*posting
	for _, p := range b.shown {
		if isChosen(p.latest) {
			b.gone = append(b.gone, p)
		} else {
			staying = append(staying, p)
		}
	}
	b.shown = staying
	b.gone = slices.Delete(b.gone, 0, max(len(b.gone)-maxEndedOthers, 0))
}

func (b *board) lastSeen(pid int) (stacks.Process, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var newest *posting
	for _, p := range slices.Concat(b.gone, b.shown) {
		if p.latest.PID == pid && (newest == nil || !p.latest.SeenAt.Before(newest.latest.SeenAt)) {
			newest = p
		}
	}
	if newest == nil {
		return stacks.Process{}, false
	}
	return newest.lastGood(), true
}

// snapshot needs the lock.
func (b *board) snapshot(occasion stacks.Occasion, of func(*posting) stacks.Process) stacks.Snapshot {
	snapshot := stacks.Snapshot{Format: stacks.Format, Occasion: occasion, TakenAt: b.now()}
	for _, p := range b.shown {
		snapshot.Processes = append(snapshot.Processes, of(p))
	}
	return snapshot
}

func latestOf(p *posting) stacks.Process { return p.latest }

func (b *board) latest() stacks.Snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.snapshot(stacks.Latest, latestOf)
}

func (b *board) last() stacks.Snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.kept != nil {
		return *b.kept
	}
	return b.snapshot(stacks.Latest, latestOf)
}

func (b *board) keep(occasion stacks.Occasion) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept = nil
	if occasion != stacks.Latest {
		b.kept = new(b.snapshot(occasion, latestOf))
	}
}

// beforeSignal is a process as it was before a signal, and whether it handles that.
type beforeSignal struct {
	stacks.Process
	handles bool
}

// beforeHandlers returns each process as it was before a signal that has just come could have reached it.
func (b *board) beforeHandlers() []beforeSignal {
	b.mu.Lock()
	defer b.mu.Unlock()
	safe := b.now().Add(-signalLead)
	var processes []beforeSignal
	for _, p := range b.shown {
		chosen := p.latest
		for _, older := range []stacks.Process{p.recent, p.earlier} {
			if p.catchesSigterm && chosen.SeenAt.After(safe) && len(older.MainThread().Frames) > 0 {
				chosen = older
			}
		}
		chosen.Role = p.latest.Role
		chosen.Rank = p.latest.Rank
		processes = append(processes, beforeSignal{chosen, p.catchesSigterm})
	}
	return processes
}

// keepAtSigterm brings those processes up to date that have no handler.
func (b *board) keepAtSigterm(before []beforeSignal) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.kept != nil {
		return
	}
	kept := b.snapshot(stacks.AtSigterm, latestOf)
	for _, old := range before {
		i := slices.IndexFunc(kept.Processes, func(p stacks.Process) bool { return p.PID == old.PID })
		switch {
		case i < 0:
			kept.Processes = append(kept.Processes, old.Process)
		case old.handles && len(old.MainThread().Frames) > 0, kept.Processes[i].Ended, len(kept.Processes[i].MainThread().Frames) == 0:
			kept.Processes[i] = old.Process
		}
	}
	b.kept = &kept
}
