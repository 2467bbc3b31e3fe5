package cpython

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// Of a deeper stack than these two together, the middle is left out.
	innermostKept = 224
	outermostKept = 32
	// maxDepth bounds the walk. A deeper stack loses its outermost frames too.
	maxDepth = 5000
	// maxSpans bounds what is remembered for a thread's next read.
	maxSpans = 256
	// likelySlots is the room, in bytes, that is read with a frame before its size is known.
	likelySlots = 256
)

// These say where a frame lives, from 3.11 on. Those from ownedByC up only mark a call from C.
const (
	ownedByThread    = 0
	ownedByGenerator = 1
	ownedByC         = 3
	lastOwner        = 4
)

// rawFrame is a frame as it is in memory.
type rawFrame struct {
	framePlace
	owner     byte
	copyIndex int
	// These show whether the frames of a copy belong together.
	isOver, isCalledByC, isInPythonCall bool
	// code is what codeAt has turned out to be, and line what instruction has.
	code *code
	line int
	// isShown means that a traceback would have it.
	isShown bool
}

// framePlace is the same in two reads if a frame has not moved on.
type framePlace struct {
	address, codeAt, instruction, globals uint64
}

// readStack fills in a thread's Frames and Progress.
func (p *Process) readStack(state *threadState, thread *Thread) error {
	innermost, err := p.fetchStack(state)
	if err != nil {
		return err
	}
	isWhole, err := p.walk(state, innermost)
	if err != nil {
		return err
	}
	walked, gap := shorten(withoutReturned(p.reader.walked), isWhole)
	if len(p.reader.walked) == 0 {
		return nil
	}
	if len(walked) == 0 || isWhole && !state.root.believes(&walked[len(walked)-1]) {
		return ErrTorn
	}
	if err := p.findCodes(state, walked); err != nil {
		return err
	}
	if p.layout.overlap(walked) {
		return ErrTorn
	}
	first := len(p.reader.frames)
	if err := p.describe(walked, gap); err != nil {
		p.reader.frames = p.reader.frames[:first]
		return err
	}
	end := len(p.reader.frames)
	thread.Frames = p.reader.frames[first:end:end]
	thread.Progress = p.progress(state, walked)
	state.walked = append(state.walked[:0], walked...)
	return nil
}

// fetchStack copies, in one system call, all that the thread's stack is likely to be in. It returns the innermost frame's address.
func (p *Process) fetchStack(state *threadState) (uint64, error) {
	view := &p.reader.view
	l := &p.layout
	view.forget()
	view.want(spanAt(state.address, l.threadSize()))
	if l.hasCFrame() {
		view.want(pagesAround(state.frame, 2*wordSize))
	} else {
		view.want(l.surroundings(state.frame))
	}
	if state.top != 0 {
		view.want(pagesAround(state.top-1, 1))
	}
	for _, needed := range state.spans {
		view.want(needed)
	}
	view.fetch()
	content := view.bytes(state.address, l.threadSize())
	if content == nil || content.word(l.thread.serial) != state.serial {
		return 0, ErrTorn
	}
	state.update(l, content)
	if !l.hasCFrame() {
		return state.frame, nil
	}
	cframe := view.bytesWithin(pagesAround(state.frame, 2*wordSize), state.frame, 2*wordSize)
	if cframe == nil {
		return 0, ErrTorn
	}
	return cframe.word(l.thread.cframeFrame), nil
}

// surroundings is what is worth reading along with a frame. From 3.11 on, its callers are usually in the same page.
func (l *layout) surroundings(frame uint64) span {
	if l.minor >= firstWithDataStack {
		return pagesAround(frame, l.frame.slots)
	}
	return spanAt(frame, max(l.frame.slots, restOfPage(frame, l.frame.slots+likelySlots)))
}

// walk follows the chain of callers into p.reader.walked. isWhole is false if it gave up at maxDepth.
func (p *Process) walk(state *threadState, address uint64) (isWhole bool, err error) {
	l := &p.layout
	walked := p.reader.walked[:0]
	state.spans = state.spans[:0]
	// landmark moves up ever more rarely, so that a chain that runs in a circle comes back to it.
	var landmark uint64
	for depth := 1; address != 0 && depth <= maxDepth; depth++ {
		surroundings := l.surroundings(address)
		content := p.reader.view.bytesWithin(surroundings, address, l.frame.slots)
		if content == nil || address%wordSize != 0 || address == landmark {
			return false, ErrTorn
		}
		if depth&(depth-1) == 0 {
			landmark = address
		}
		state.remember(surroundings)
		switch frame := l.parseFrame(address, content); {
		case frame.owner > lastOwner:
			return false, ErrTorn
		case frame.owner < ownedByC:
			walked = append(walked, frame)
		case len(walked) > 0:
			walked[len(walked)-1].isCalledByC = true
		}
		address = content.word(l.frame.previous)
	}
	p.reader.walked = walked
	return address == 0, nil
}

// shorten leaves out the middle of a deep stack. gap says that frames are missing after the first innermostKept.
func shorten(walked []rawFrame, isWhole bool) (kept []rawFrame, gap bool) {
	switch {
	case !isWhole:
		return walked[:min(len(walked), innermostKept)], true
	case len(walked) > innermostKept+outermostKept:
		return append(walked[:innermostKept], walked[len(walked)-outermostKept:]...), true
	}
	return walked, false
}

func (t *threadState) remember(needed span) {
	count := len(t.spans)
	if count > 0 && t.spans[count-1] == needed {
		return
	}
	if count < maxSpans && !slices.Contains(t.spans, needed) {
		t.spans = append(t.spans, needed)
	}
}

func (l *layout) parseFrame(address uint64, content record) rawFrame {
	// 3.14 keeps flags in the lowest bits of a reference.
	const flagBits = 3
	// These are the states of a frame that runs, in 3.10.
	const executing, unwinding = 0, 2
	var frame rawFrame
	frame.address = address
	frame.codeAt = content.word(l.frame.code) &^ flagBits
	frame.globals = content.word(l.frame.globals)
	frame.isInPythonCall = l.frame.stackTop == 0 || content.int32(l.frame.stackTop) >= 0
	flag := content[l.frame.flag]
	switch l.minor {
	case 9:
		frame.isOver = flag == 0
	case 10:
		frame.isOver = flag != executing && flag != unwinding
	case 11:
		frame.isCalledByC = flag != 0
	}
	if l.minor < firstWithDataStack {
		frame.instruction = uint64(content.uint32(l.frame.instruction))
		return frame
	}
	frame.instruction = content.word(l.frame.instruction)
	frame.owner = content[l.frame.owner]
	if l.frame.copyIndex != 0 {
		frame.copyIndex = content.int32(l.frame.copyIndex)
	}
	return frame
}

// describe adds the frames to p.reader.frames as a traceback would show them.
func (p *Process) describe(walked []rawFrame, gap bool) error {
	for index := range walked {
		frame := &walked[index]
		position, isWithin := p.position(frame)
		if !isWithin {
			return ErrTorn
		}
		// A frame that is still being set up is in no traceback, nor is the one that 3.13 puts below an __init__.
		if p.layout.minor < firstWithDataStack || frame.owner == ownedByGenerator || position >= frame.code.firstTraceable {
			function := frame.code.function
			frame.line = function.lineAt(position)
			frame.isShown = true
			p.reader.frames = append(p.reader.frames, job.Frame{File: function.file, Line: frame.line, Function: function.name})
		}
		if gap && index == min(innermostKept, len(walked))-1 {
			p.reader.frames = append(p.reader.frames, job.Frame{Function: LeftOut})
		}
	}
	return nil
}

// position counts the instructions before the frame's present one. It is -1 before the first.
func (p *Process) position(frame *rawFrame) (position int, isWithin bool) {
	const instructionSize = 2
	l := &p.layout
	switch l.minor {
	case 9:
		position = int(int32(frame.instruction)) >> 1
	case 10:
		position = int(int32(frame.instruction))
	default:
		first := frame.codeAt + uint64(l.code.instructions)
		if frame.copyIndex > 0 {
			copies := p.reader.view.word(frame.codeAt + uint64(l.code.copies))
			first = p.reader.view.word(copies + uint64(1+frame.copyIndex)*wordSize)
		}
		position = int(int64(frame.instruction-first)) / instructionSize
	}
	return position, position >= -1 && position <= frame.code.length
}
