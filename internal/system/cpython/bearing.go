package cpython

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Bearing is where the main thread is, with enough to tell a loop that gets on from one that only goes round.
type Bearing struct {
	// Frames has the innermost first.
	Frames []job.Frame
	// Marks has a hash for each frame. It covers the callers, and the objects that the frame's variables and
	// loops point to, but not the frame's own line. So it stays the same in a loop that only polls.
	Marks []uint64
}

// MainBearing costs more than Threads. The result is empty if the main thread has no frames, or its stack is very deep.
func (p *Process) MainBearing() (Bearing, error) {
	threads, err := p.Threads(func(_ int, main bool) bool { return main })
	if err != nil || len(threads) == 0 {
		return Bearing{}, err
	}
	main := p.threads[slices.IndexFunc(p.threads, func(state *threadState) bool { return state.main })]
	frames := threads[0].Frames
	if len(frames) > innermostKept {
		return Bearing{}, nil
	}
	bearing := Bearing{Frames: slices.Clone(frames)}
	hash := uint64(1)
	for index := range slices.Backward(main.walked) {
		frame := &main.walked[index]
		if !frame.isShown {
			continue
		}
		hash = mix(p.mark(frame), hash)
		bearing.Marks = append(bearing.Marks, hash)
		hash = mix(hash, uint64(frame.line))
	}
	slices.Reverse(bearing.Marks)
	return bearing, nil
}

func (p *Process) mark(frame *rawFrame) uint64 {
	slots := p.slots(frame)
	hash := mixWords(frame.codeAt, slots[:min(len(slots), frame.code.locals*wordSize)])
	hash = mix(hash, p.hashIterators(frame))
	if frame.code.function.name == moduleBody {
		hash = mix(hash, p.hashGlobals(frame.globals))
	}
	return hash
}
