package measure

import "slices"

// looks are the moments at which one process's stacks were read, with the CUDA call that each fell in.
type looks struct {
	// times is in ascending order, on the trace's clock.
	times []int64
	calls []lookedCall
	// lastCopy is the latest call that queued a copy.
	lastCopy struct{ start, end int64 }
}

// lookedCall has the class syncing or allocating. It is zero for a look that fell in neither.
type lookedCall struct {
	class  class
	length int64
}

func newLooks(times []int64) *looks {
	slices.Sort(times)
	times = slices.Compact(times)
	return &looks{times: times, calls: make([]lookedCall, len(times))}
}

func (l *looks) addCall(e *sweepEvent) {
	switch e.class {
	case syncing, blockingCopyCall:
		l.mark(syncing, e.start, e.end)
	case allocating:
		l.mark(allocating, e.start, e.end)
	case copyCall:
		l.lastCopy.start = e.start
		l.lastCopy.end = e.end
	default:
	}
}

// blockLastCopy takes a copy to pageable memory, whose call waits for the GPU whatever its name. l may be nil.
func (l *looks) blockLastCopy(copied *sweepEvent) {
	if l != nil && copied.start <= l.lastCopy.end {
		l.mark(syncing, l.lastCopy.start, l.lastCopy.end)
	}
}

func (l *looks) mark(class class, start, end int64) {
	first, _ := slices.BinarySearch(l.times, start)
	for i := first; i < len(l.times) && l.times[i] < end; i++ {
		l.calls[i] = lookedCall{class, end - start}
	}
}

// idleLooks holds the idle category in which each of a process's looks found one GPU. It is Compute for any other look.
type idleLooks struct {
	times      []int64
	categories []Category
	next       int
}

// addGap takes the gaps in order of time.
func (l *idleLooks) addGap(category Category, start, end int64) {
	for ; l.next < len(l.times) && l.times[l.next] < end; l.next++ {
		if l.times[l.next] >= start {
			l.categories[l.next] = category
		}
	}
}
