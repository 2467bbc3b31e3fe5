package measure

import "slices"

// host is one process's CPU side.
type host struct {
	shared *shared
	// until is when the calls of each class that have begun will all have ended.
	until   [timedClasses]int64
	workers []*sweep
	// loaded means that code was loaded, which matters before a worker's first GPU work.
	loaded bool
	// earlyInCUDA is its time in calls between its first step's start and its first GPU work.
	earlyInCUDA int64
	launches    launches
	marks       stepMarks

	threads map[int64]*thread
	// thread is that of the last event, and lane its id. annotated is the last to have opened a range and launched work.
	thread, annotated *thread
	lane              int64
	// recent holds the ranges that a gap which is still to end may lie in.
	recent      []recentRange
	recentLimit int
	// looks is nil for a process without stacks.
	looks *looks
}

type recentRange struct {
	start, end int64
	name       nameID
	thread     *thread
}

func newHost(start int64, shared *shared) *host {
	h := &host{shared: shared, threads: map[int64]*thread{}, launches: launches{table: launchTable{room: &shared.launchRoom}, workEnd: start}}
	h.marks = stepMarks{room: &shared.stepRoom, workEnd: start}
	for class := range h.until {
		h.until[class] = start
	}
	return h
}

// add takes a call or a range, and passes it on to the process's workers.
func (h *host) add(e *sweepEvent) {
	if e.class >= operator {
		h.addRange(e)
		return
	}
	h.loaded = h.loaded || e.class == loading
	if len(h.workers) == 0 && len(h.marks.families) > 0 && e.class < captureBegins {
		h.earlyInCUDA += e.end - e.start
	}
	for _, w := range h.workers {
		w.addHostEvent(e)
	}
	if h.looks != nil {
		h.looks.addCall(e)
	}
	class := e.class
	if class == blockingCopyCall {
		class = copyCall
	}
	switch class {
	case copyCall, launching:
		h.addLaunch(e)
	case syncing:
		h.launches.addSync(e)
	case messaging:
		h.addRange(e)
	case captureBegins:
		h.launches.captures++
	case captureEnds:
		h.launches.endCapture()
	default:
	}
	if class < timedClasses {
		h.until[class] = max(h.until[class], e.end)
	}
}

// threadOf puts all threads beyond maxThreads in one.
func (h *host) threadOf(lane int64) *thread {
	if h.thread != nil && h.lane == lane {
		return h.thread
	}
	h.lane = lane
	if h.threads[lane] == nil && len(h.threads) >= maxThreads {
		lane = -1
	}
	if h.threads[lane] == nil {
		h.threads[lane] = &thread{}
	}
	h.thread = h.threads[lane]
	return h.thread
}

func (h *host) addRange(e *sweepEvent) {
	t := h.threadOf(e.lane)
	h.shared.hostNS[e.name] += e.end - e.start
	if e.class == operator {
		h.shared.isOperator[e.name] = true
		t.operators = openWithin(t.operators, e)
	} else {
		t.ranges = openWithin(t.ranges, e)
	}
	if e.class.marksStep() {
		h.marks.add(e)
		return
	}
	if e.end-e.start < shortRange || e.class == messaging {
		return
	}
	if len(h.recent) >= h.recentLimit {
		h.forgetRanges(e.start)
	}
	if len(h.recent) < h.recentLimit {
		h.recent = append(h.recent, recentRange{e.start, e.end, e.name, t})
	}
}

// forgetRanges drops those that have ended, once each idle worker has noted its time in them.
func (h *host) forgetRanges(now int64) {
	const fewest, most = 32, 4096
	h.recent = slices.DeleteFunc(h.recent, func(r recentRange) bool {
		if r.end > now {
			return false
		}
		for _, w := range h.workers {
			w.noteIdleIn(r, now)
		}
		return true
	})
	h.recentLimit = min(2*len(h.recent)+fewest, most)
}

func (h *host) addLaunch(e *sweepEvent) {
	t := h.threadOf(e.lane)
	t.hasLaunched = true
	context := launchContext{path: t.pathAt(e.start, h.shared)}
	t.operators = closeRanges(t.operators, e.start)
	if len(t.operators) > 0 {
		context.operator = t.operators[len(t.operators)-1].name
	}
	switch {
	case context.path != 0 && (h.annotated == nil || len(closeRanges(h.annotated.ranges, e.start)) == 0):
		h.annotated = t
	case context.path == 0 && e.isKernel && h.annotated != nil:
		// The backward pass has a thread of its own, and the range around it is on the thread that waits for it.
		context.path = h.annotated.pathAt(e.start, h.shared)
	}
	if e.isKernel && h.launches.captures == 0 {
		h.marks.addLaunch(e.start)
	}
	if early := h.launches.add(e, context); early.isEarly {
		h.shared.addWork(context, early.end-early.start)
		h.marks.addWork(e.start, &sweepEvent{start: early.start, end: early.end, isKernel: e.isKernel})
	}
}

// addWork takes GPU work of the process, and returns the call that asked for it, or nil.
func (h *host) addWork(e *sweepEvent) *launch {
	asked := h.launches.find(e)
	if asked == nil {
		h.marks.addStrayWork(e, e.correlation > 0 && (h.launches.firstCorrelation == 0 || e.correlation < h.launches.firstCorrelation))
		return nil
	}
	h.shared.addWork(asked.context, e.end-e.start)
	h.marks.addWork(asked.start, e)
	return asked
}
