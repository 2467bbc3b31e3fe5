package measure

import "time"

const (
	// longGap is longer than a launch takes in any language, so the host was doing something else.
	longGap = int64(time.Millisecond)
	// inputGap is the same for a wait that ends with data from the host.
	inputGap = int64(300 * time.Microsecond)
	// queuedGap is the most that the GPU itself needs between two queued operations.
	queuedGap = int64(50 * time.Microsecond)
	// refillOps is how many operations the host needs to get ahead again, once
	// it has waited for the GPU to drain.
	refillOps = 8
)

// sweep follows one worker through time.
type sweep struct {
	host  *host
	now   int64
	until [gpuClasses]int64
	// drained is when all the work that has begun will have ended, and kernelsEnd the kernels.
	drained, kernelsEnd int64

	// gap splits the present idle spell by what the host was doing.
	gap [timedClasses]int64
	// idleInRanges has that spell's time in the ranges that the host has already forgotten.
	idleInRanges map[nameID]int64
	// drainedBy is the kind of call that last made the host wait for the GPU.
	// Short gaps are blamed on it for the next refill operations.
	drainedBy Category
	refill    int

	phases  phases
	profile profile
	beats   beats
	narrow  narrowKernels
	// collectives holds the latest, by which ranks are matched.
	collectives ring[Collective]
	// onGap, if set, is told of each idle spell and its main category.
	onGap func(category Category, start, end int64)
	// idleLooks is nil for a process without stacks.
	idleLooks *idleLooks
}

func newSweep(h *host, start int64) *sweep {
	w := &sweep{host: h, now: start, drained: start, kernelsEnd: start, profile: profile{start: start, shift: 10}}
	for class := range w.until {
		w.until[class] = start
	}
	w.phases = phases{seen: map[int64]struct{}{}, holding: true, loaded: h.loaded}
	w.phases.whole.Start = start
	w.collectives.limit = maxCollectives
	w.beats.log.limit = h.shared.takeLogRoom()
	if h.looks != nil {
		w.idleLooks = &idleLooks{times: h.looks.times, categories: make([]Category, len(h.looks.times))}
	}
	h.workers = append(h.workers, w)
	return w
}

// advance accounts for the time up to to. Everything that is under way by then
// began before now, so each class is active from now until its end.
func (w *sweep) advance(to int64) {
	if w.now < w.drained {
		for class, until := range w.until {
			if end := min(until, to); end > w.now {
				w.spend(Category(class), end)
			}
		}
	}
	for class := loading; class < timedClasses && w.now < to; class++ {
		if end := min(w.host.until[class], to); end > w.now {
			w.gap[class] += end - w.now
			w.now = end
		}
	}
	w.now = max(w.now, to)
}

// spend gives the time from now until end to a category of GPU work.
func (w *sweep) spend(category Category, end int64) {
	if w.now >= w.kernelsEnd && end-w.now >= queuedGap {
		w.phases.hold(w.now)
	}
	w.phases.open().addSpell(category, w.now, end-w.now)
	if category != Communication {
		w.profile.add(w.now, end)
	}
	w.now = end
}

func (w *sweep) blameDrainOn(category Category) {
	w.drainedBy = category
	w.refill = refillOps
}

// addHostEvent takes a call or range of the worker's process.
func (w *sweep) addHostEvent(e *sweepEvent) {
	w.advance(e.start)
	open := w.phases.open()
	switch e.class {
	case loading:
		w.phases.loaded = true
	case allocating:
		open.Allocations++
		// Only a call that outlasts the GPU's work has drained it.
		if e.end >= w.drained {
			w.blameDrainOn(IdleAlloc)
		}
	case syncing, blockingCopyCall:
		open.Syncs++
		w.blameDrainOn(IdleSync)
	case messaging:
		open.Collectives++
	default:
	}
}

// addWork takes a kernel, graph, copy or memset.
// asked is the call that asked for it, or nil.
func (w *sweep) addWork(e *sweepEvent, asked *launch) {
	w.advance(e.start)
	if e.start > w.drained {
		w.closeGap(e, asked)
	}
	w.refill--
	w.beats.addWork(e)
	if e.isKernel {
		w.phases.addKernel(e.start, e.nameHash)
		w.phases.stretch.work.addKernel(e)
		w.narrow.add(e, &w.phases.stretch.work)
		w.kernelsEnd = max(w.kernelsEnd, e.end)
	}
	switch e.class {
	case pageableCopy:
		w.phases.open().PageableBytes += e.bytes
	case collective:
		w.phases.open().Collectives++
		w.collectives.add(Collective{Start: e.start, Length: e.end - e.start, Kind: uint16(e.nameHash)})
	case copying:
		w.phases.open().work.addCopy(e)
	default:
	}
	// A copy to pageable memory blocks the host, whatever the call is named.
	if e.toHost {
		w.blameDrainOn(IdleSync)
		w.host.looks.blockLastCopy(e)
	}
	w.until[e.class] = max(w.until[e.class], e.end)
	w.drained = max(w.drained, e.end)
}
