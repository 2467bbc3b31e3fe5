package stacks

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// call is a frame together with all the frames outside it, so stacks that begin alike share their beginning.
// A caller's position is always below that of its calls.
type call struct{ caller, frame int32 }

// noCall is the position of the empty stack's call, which is also the caller of every outermost frame.
const noCall = 0

// tables give a position to each distinct name, frame, call and stack. They only grow.
type tables struct {
	names  []string
	frames []job.Frame
	calls  []call
	// depths holds the length of each call's stack.
	depths []int32
	// stacks holds each stack's innermost call.
	stacks []int32

	namePositions  map[string]int32
	framePositions map[job.Frame]int32
	callPositions  map[call]int32
	stackPositions map[int32]int32

	nameBytes int
	// unfolded is how many frames the stacks have once each is written out, as a reader does.
	unfolded int
}

func newTables() *tables {
	return &tables{
		calls:          []call{{}},
		depths:         []int32{0},
		namePositions:  map[string]int32{},
		framePositions: map[job.Frame]int32{},
		callPositions:  map[call]int32{},
		stackPositions: map[int32]int32{},
	}
}

// positionIn finds a value in a list, or appends it.
func positionIn[T comparable](list *[]T, positions map[T]int32, value T) (position int32, isNew bool) {
	position, known := positions[value]
	if !known {
		position = int32(len(*list))
		positions[value] = position
		*list = append(*list, value)
	}
	return position, !known
}

func (t *tables) addName(name string) {
	if _, isNew := positionIn(&t.names, t.namePositions, name); isNew {
		t.nameBytes += len(name)
	}
}

func (t *tables) addCall(caller int32, frame job.Frame) int32 {
	framePosition, isNew := positionIn(&t.frames, t.framePositions, frame)
	if isNew {
		t.addName(frame.File)
		t.addName(frame.Function)
	}
	position, isNew := positionIn(&t.calls, t.callPositions, call{caller, framePosition})
	if isNew {
		t.depths = append(t.depths, t.depths[caller]+1)
	}
	return position
}

// addCalls returns the innermost call of a stack.
func (t *tables) addCalls(frames []job.Frame) int32 {
	var innermost int32
	for _, frame := range slices.Backward(frames) {
		innermost = t.addCall(innermost, frame)
	}
	return innermost
}

func (t *tables) addStack(innermost int32) int32 {
	position, isNew := positionIn(&t.stacks, t.stackPositions, innermost)
	if isNew {
		t.unfolded += int(t.depths[innermost])
	}
	return position
}

// copyCall adds a call of other tables. copied holds the new position of each call that has been copied.
func (t *tables) copyCall(from *tables, position int32, copied []int32) int32 {
	if position != noCall && copied[position] == noCall {
		original := from.calls[position]
		copied[position] = t.addCall(t.copyCall(from, original.caller, copied), from.frames[original.frame])
	}
	return copied[position]
}

// extent is the length of each of the tables.
type extent struct{ names, frames, calls, stacks int }

// emptyExtent is that of new tables.
var emptyExtent = extent{calls: 1}

func (t *tables) extent() extent {
	return extent{len(t.names), len(t.frames), len(t.calls), len(t.stacks)}
}
