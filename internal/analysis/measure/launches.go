package measure

import "cmp"

// launch is a call that asked for GPU work.
type launch struct {
	correlation int64
	start, end  int64
	// ordinal is its place among the process's kernel launches, from 1. It is 0 for a copy, or a launch that runs nothing.
	ordinal int64
	// earlier counts the kernel launches before it.
	earlier int64
	context launchContext
	hasRun  bool
	// isEarly means that only the work has come so far, as the GPU's clock can lie behind the host's. start and end are then the work's.
	isEarly bool
}

func (l *launch) waits() bool { return l.correlation != 0 && !l.hasRun }

// launches ties one process's GPU work to its calls, and counts the launches whose work never came.
type launches struct {
	table launchTable

	count, matched int64
	// firstMatched and lastMatched are ordinals. So is lastQueued, the last launch that was made while the GPU still worked.
	firstMatched, lastMatched, lastQueued int64
	// lastAwaited is the last launch before its thread waited for a stream.
	lastAwaited int64
	workEnd     int64
	// holeNS is the time for which the GPU seemed to idle, while an earlier launch had yet to show its kernel.
	holeNS int64
	// lifetimes has the latest kernel launches by ordinal: when each was made, and when a wait for its stream first returned, or 0.
	lifetimes [256]struct{ from, to int64 }
	// strays counts the kernels whose launch should be in the trace and was not found. Each may belong to a launch that seems lost.
	strays, lastStray, firstCorrelation int64
	// captures counts the CUDA graphs that are being captured.
	captures int
	last     struct{ lane, end int64 }
}

// add takes a call. If its work came first, it returns that too, as an early launch.
func (l *launches) add(e *sweepEvent, context launchContext) (early launch) {
	if e.correlation <= 0 || l.captures > 0 {
		return early
	}
	if l.firstCorrelation == 0 {
		l.firstCorrelation = e.correlation
	}
	known := l.table.lookUp(e.correlation)
	// The runtime's call may have the driver's within it, under the same id or another.
	if known != nil && !known.isEarly && e.start < known.end {
		return early
	}
	if known != nil && known.isEarly {
		early = *known
	}
	slot := l.table.put(launch{correlation: e.correlation, start: e.start, end: e.end, earlier: l.count, context: context})
	if e.isKernel {
		if isNested := l.count > 0 && e.lane == l.last.lane && e.end < l.last.end; !isNested {
			l.count++
			l.lifetimes[uint8(l.count)].from = e.start
			l.lifetimes[uint8(l.count)].to = 0
			l.last.lane = e.lane
			l.last.end = e.end
		}
		slot.ordinal = l.count
		if e.start <= l.workEnd {
			l.lastQueued = l.count
		}
	}
	if early.isEarly {
		l.noteRun(slot)
		l.strays -= early.ordinal
	}
	return early
}

func (l *launches) addSync(e *sweepEvent) {
	if e.toHost && e.lane == l.last.lane {
		if l.lastAwaited != l.count {
			l.lifetimes[uint8(l.count)].to = e.end
		}
		l.lastAwaited = l.count
	}
}

func (l *launches) noteRun(asked *launch) {
	if !asked.hasRun && asked.ordinal > 0 {
		if l.matched == 0 || asked.ordinal < l.firstMatched {
			l.firstMatched = asked.ordinal
		}
		l.matched++
		l.lastMatched = max(l.lastMatched, asked.ordinal)
	}
	asked.hasRun = true
}

// find takes GPU work, and returns the call that asked for it, or nil.
func (l *launches) find(e *sweepEvent) *launch {
	idleSince := l.workEnd
	l.workEnd = max(l.workEnd, e.end)
	l.lastQueued = l.count
	slot := l.table.lookUp(e.correlation)
	if slot != nil && !slot.isEarly {
		if l.matched > 0 && slot.earlier > l.lastMatched && slot.ordinal != l.lastMatched+1 {
			l.addHole(idleSince, e.start, slot.earlier)
		}
		l.noteRun(slot)
		return slot
	}
	isStray := e.isKernel && (e.correlation <= 0 || e.correlation != l.lastStray && l.count > 0 && e.correlation > l.firstCorrelation)
	if isStray {
		l.strays++
		l.lastStray = e.correlation
	}
	if e.correlation > 0 {
		slot = l.table.put(launch{correlation: e.correlation, start: e.start, end: e.end, hasRun: true, isEarly: true})
		if isStray {
			slot.ordinal = 1
		}
	}
	return nil
}

// addHole takes a gap before which the launches up to lastLost have shown no kernel. Those ran after the first was made, and before the last was waited for.
func (l *launches) addHole(from, to, lastLost int64) {
	if l.count-l.lastMatched <= int64(len(l.lifetimes)) {
		from = max(from, l.lifetimes[uint8(l.lastMatched+1)].from)
		to = min(to, cmp.Or(l.lifetimes[uint8(lastLost)].to, to))
	}
	l.holeNS += max(to-from, 0)
}

// endCapture ends a graph's capture. If that began before the trace, the launches since the last that ran were part of it.
func (l *launches) endCapture() {
	if l.captures == 0 {
		l.count = l.lastMatched
		l.lastAwaited = 0
	}
	l.captures = max(l.captures-1, 0)
}

// lost counts the launches without work, and those of them that lie between two with work.
// Those that still stood in the queue when the trace ended are not lost, but one that its thread has waited for cannot have.
func (l *launches) lost() (all, inside int64) {
	if l.matched == 0 {
		return max(l.count-l.strays, 0), 0
	}
	inside = max(l.lastMatched-l.firstMatched+1-l.matched-l.strays, 0)
	head := l.firstMatched - 1
	tail := max(l.count-max(l.lastMatched, l.lastQueued), 0)
	if l.lastAwaited > l.lastMatched {
		tail = l.count - l.lastMatched
	}
	return max(min(head+inside+tail, l.count-l.matched-l.strays), 0), inside
}
