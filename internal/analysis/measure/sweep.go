package measure

import (
	"strings"
	"time"
)

const (
	// A GPU that waits longGap is not waiting for a launch, whatever the language.
	longGap = int64(time.Millisecond)
	// inputGap is the same for a wait that ends with data from the host.
	inputGap = int64(300 * time.Microsecond)
	// queuedGap is the most that the GPU itself needs between two queued operations.
	queuedGap = int64(50 * time.Microsecond)
	// refillOps is how many operations the host needs to get ahead again, once
	// it has waited for the GPU to drain.
	refillOps = 8
)

// happening is an event as the sweep needs it. They come in order of start.
type happening struct {
	class      class
	start, end int64
	// isKernel includes graphs. fromHost and toHost describe a copy.
	isKernel, fromHost, toHost bool
	correlation, bytes         int64
	// nameKey is a hash of a kernel's name, and name a range's.
	nameKey int64
	name    []byte
}

// host is one process's CPU side.
type host struct {
	// until is when the calls of each class that have begun will all have ended.
	until   [timedClasses]int64
	workers []*sweep
	// loaded and early are for a worker that has yet to begin.
	loaded bool
	early  Account
	// issued is the correlation id of the latest call that asked for work.
	issued int64
	// ranges holds the latest long ones, in a ring.
	ranges    [16]happening
	nextRange int
}

// sweep follows one worker through time.
type sweep struct {
	host  *host
	now   int64
	until [gpuClasses]int64
	// drained is when all the work that has begun will have ended, and kernelsEnd the kernels.
	drained, kernelsEnd int64

	// gap is the present idle spell so far, by the host's class, and issuedAtDrain
	// the host's issued when it began.
	gap           [timedClasses]int64
	issuedAtDrain int64
	// drainedBy is the call that last made the host wait, and refill counts down from it.
	drainedBy Category
	refill    int

	phases  phases
	profile profile
}

func newSweep(h *host, start int64) *sweep {
	w := &sweep{host: h, now: start, drained: start, kernelsEnd: start, profile: profile{start: start, shift: 10}}
	for class := range w.until {
		w.until[class] = start
	}
	w.phases = phases{seen: map[int64]struct{}{}, holding: true, loaded: h.loaded}
	w.phases.between.marks = h.early.marks
	h.workers = append(h.workers, w)
	return w
}

func (h *host) note(e *happening) {
	h.loaded = h.loaded || e.class == loading
	if len(h.workers) == 0 && e.class >= profilerStep {
		h.early.marks[e.class-profilerStep]++
	}
	for _, w := range h.workers {
		w.advance(e.start)
		open := w.phases.open()
		switch e.class {
		case loading:
			w.phases.loaded = true
		case allocating:
			open.Allocations++
			// Only a call that outlasts the GPU's work has drained it.
			if e.end >= w.drained {
				w.drainedBy, w.refill = IdleAlloc, refillOps
			}
		case syncing, blockingCopyCall:
			open.Syncs++
			w.drainedBy, w.refill = IdleSync, refillOps
		case messaging:
			open.Collectives++
		case profilerStep, trainingStep, step, iteration:
			open.marks[e.class-profilerStep]++
		default:
		}
	}
	switch class := e.class; {
	case class == blockingCopyCall || class == copyCall || class == launching:
		if h.issued = e.correlation; class == blockingCopyCall {
			class = copyCall
		}
		fallthrough
	case class < timedClasses:
		h.until[class] = max(h.until[class], e.end)
	case class == namedRange:
		kept := &h.ranges[h.nextRange%len(h.ranges)]
		kept.start, kept.end, kept.name = e.start, e.end, append(kept.name[:0], e.name...)
		h.nextRange++
	}
}

// rangeOver names the shortest range that covers most of a gap.
func (h *host) rangeOver(start, end int64) string {
	var best *happening
	for i := range h.ranges {
		r := &h.ranges[i]
		if 2*(min(r.end, end)-max(r.start, start)) > end-start && (best == nil || r.end-r.start < best.end-best.start) {
			best = r
		}
	}
	if best == nil {
		return ""
	}
	return strings.ToValidUTF8(string(best.name), "\ufffd")
}

// advance accounts for the time up to to. Everything that is under way by then
// began before now, so each class is active from now until its end.
func (w *sweep) advance(to int64) {
	if w.now < w.drained {
		for class, until := range w.until {
			if end := min(until, to); end > w.now {
				if w.now >= w.kernelsEnd && end-w.now >= queuedGap {
					w.phases.hold(w.now)
				}
				w.phases.open().note(Category(class), w.now, end-w.now)
				if Category(class) != Communication {
					w.profile.add(w.now, end)
				}
				w.now = end
			}
		}
		w.issuedAtDrain = w.host.issued
	}
	for class := loading; class < timedClasses && w.now < to; class++ {
		if end := min(w.host.until[class], to); end > w.now {
			w.gap[class], w.now = w.gap[class]+end-w.now, end
		}
	}
	w.now = max(w.now, to)
}

func (w *sweep) work(e *happening) {
	w.advance(e.start)
	if e.start > w.drained {
		w.closeGap(e)
	}
	w.refill--
	if e.isKernel {
		w.phases.kernel(e.start, e.nameKey)
		w.kernelsEnd = max(w.kernelsEnd, e.end)
	}
	switch e.class {
	case pageableCopy:
		w.phases.open().PageableBytes += e.bytes
	case collective:
		w.phases.open().Collectives++
	default:
	}
	// A copy to pageable memory blocks the host, whatever the call is named.
	if e.toHost {
		w.drainedBy, w.refill = IdleSync, refillOps
	}
	w.until[e.class], w.drained = max(w.until[e.class], e.end), max(w.drained, e.end)
	w.issuedAtDrain = w.host.issued
}

// closeGap shares out the idle spell that e ends.
func (w *sweep) closeGap(e *happening) {
	start, length := w.drained, e.start-w.drained
	if length >= queuedGap {
		w.phases.hold(start)
	}
	open, gap := w.phases.open(), w.gap
	w.gap = [timedClasses]int64{}
	if length >= longGap && len(open.Pauses) < maxPauses {
		open.Pauses = append(open.Pauses, [2]int64{start, e.start})
	}
	// Work that was asked for long before is held up by another stream or process.
	if length > queuedGap && e.correlation > 0 && e.correlation <= w.issuedAtDrain && e.class != pageableCopy &&
		(e.correlation < w.issuedAtDrain || gap[launching]+gap[copyCall] < length/2) {
		open.note(IdleQueued, start, length)
		return
	}
	if e.class != pageableCopy {
		gap[copyCall] = 0
	}
	open.note(IdleLoading, start, gap[loading])
	open.note(IdleAlloc, start, gap[allocating])
	open.note(IdleMessage, start, gap[messaging])
	open.note(IdleCopy, start, gap[copyCall])
	rest := length - gap[loading] - gap[allocating] - gap[messaging] - gap[copyCall]
	switch outside := rest - gap[syncing] - gap[launching]; {
	case outside >= longGap || outside >= inputGap && e.fromHost:
		if rest > open.Longest[IdleHostWork] {
			open.HostRange = w.host.rangeOver(start, e.start)
		}
		open.note(IdleHostWork, start, rest)
	case w.refill > 0:
		open.note(w.drainedBy, start, rest)
	default:
		open.note(IdleLaunch, start, rest)
	}
	w.phases.waited += length
}
