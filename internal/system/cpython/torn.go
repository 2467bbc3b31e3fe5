package cpython

// A thread makes calls faster than its memory can be copied. The pointer to its innermost frame is copied
// a microsecond before the frames, and a frame that has returned since still looks sound. These checks catch most such mixtures.

// withoutReturned drops the inner frames that have returned, as they themselves or their callers show.
func withoutReturned(walked []rawFrame) []rawFrame {
	for index := len(walked) - 1; index >= 0; index-- {
		frame := &walked[index]
		callerHasMovedOn := index+1 < len(walked) && !frame.isCalledByC && !walked[index+1].isInPythonCall
		if frame.isOver || callerHasMovedOn {
			return walked[index+1:]
		}
	}
	return walked
}

// rootWatch doubts a stack whose outermost frame is a new one, until further attempts have found the same.
// A generator that has just yielded has lost its callers, and a chain through the C stack may end early.
type rootWatch struct {
	// known and candidate are addresses of code.
	known, candidate uint64
	sightings        int
}

func (w *rootWatch) believes(outermost *rawFrame) bool {
	if outermost.codeAt != w.candidate {
		w.candidate = outermost.codeAt
		w.sightings = 0
	}
	w.sightings++
	needed := 2
	switch {
	case outermost.owner == ownedByGenerator:
		// Only a C program runs one with no Python below it.
		needed = 3 * attempts
	case w.known == 0 || w.known == outermost.codeAt:
		needed = 1
	}
	if w.sightings < needed {
		return false
	}
	w.known = outermost.codeAt
	return true
}

// overlap says whether a frame on the data stack begins within its caller, which has then taken the place of the true caller.
func (l *layout) overlap(walked []rawFrame) bool {
	if l.minor < firstWithDataStack {
		return false
	}
	for index := 1; index < len(walked); index++ {
		caller := &walked[index]
		size := uint64(l.frame.slots + caller.code.slots*wordSize)
		if caller.owner == ownedByThread && walked[index-1].address-caller.address < size {
			return true
		}
	}
	return false
}
