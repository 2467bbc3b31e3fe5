package measure

import "strings"

// host is one process's CPU side.
type host struct {
	// until is when the calls of each class that have begun will all have ended.
	until   [timedClasses]int64
	workers []*sweep
	// loaded and early hold what happened before a worker's first GPU work.
	loaded bool
	early  Account
	// issued is the correlation id of the latest call that asked for work.
	issued int64
	// ranges holds the latest long NVTX ranges, in a ring.
	ranges    [16]sweepEvent
	nextRange int
	// looks is nil for a process without stacks.
	looks *looks
}

func newHost(start int64) *host {
	h := &host{}
	for class := range h.until {
		h.until[class] = start
	}
	return h
}

// add takes a call or a range, and passes it on to the process's workers.
func (h *host) add(e *sweepEvent) {
	h.loaded = h.loaded || e.class == loading
	if len(h.workers) == 0 && e.class >= profilerStep {
		h.early.stepRanges[e.class-profilerStep]++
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
	if class == copyCall || class == launching {
		h.issued = e.correlation
	}
	switch {
	case class < timedClasses:
		h.until[class] = max(h.until[class], e.end)
	case class == namedRange:
		kept := &h.ranges[h.nextRange%len(h.ranges)]
		kept.start = e.start
		kept.end = e.end
		kept.name = append(kept.name[:0], e.name...)
		h.nextRange++
	}
}

// rangeOver names the shortest range that covers most of a gap.
func (h *host) rangeOver(start, end int64) string {
	var best *sweepEvent
	for i := range h.ranges {
		r := &h.ranges[i]
		covered := min(r.end, end) - max(r.start, start)
		if 2*covered > end-start && (best == nil || r.end-r.start < best.end-best.start) {
			best = r
		}
	}
	if best == nil {
		return ""
	}
	return strings.ToValidUTF8(string(best.name), "\ufffd")
}
