package cpython

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Bearing is where a thread is, with enough to tell a loop that gets on from one that only goes round.
type Bearing struct {
	TID  int
	Main bool
	// Frames has the innermost first.
	Frames []job.Frame
	// Mark is a hash of one frame: of its callers, and of which objects its variables and loops point to.
	// The frame's own line is left out, so a loop that only polls keeps its Mark. It is 0 for a very deep stack.
	Mark uint64
	// Shared is a hash of what other threads could change too: that frame's globals, and what its variables hold.
	Shared uint64
}

// Bearings is Threads at a higher cost. choose returns the position of the frame to mark.
func (p *Process) Bearings(wanted func(tid int, main bool) bool, choose func(frames []job.Frame) int) ([]Bearing, error) {
	threads, err := p.Threads(wanted)
	var bearings []Bearing
	for _, thread := range threads {
		bearing := Bearing{TID: thread.TID, Main: thread.Main, Frames: slices.Clone(thread.Frames)}
		if len(thread.Frames) <= innermostKept {
			shown := slices.DeleteFunc(slices.Clone(thread.state.walked), func(frame rawFrame) bool { return !frame.isShown })
			for _, needed := range thread.state.spans {
				p.reader.view.want(needed)
			}
			p.reader.view.fetch()
			shown = shown[choose(bearing.Frames):]
			bearing.Mark = p.mark(shown)
			bearing.Shared = p.markShared(&shown[0])
		}
		bearings = append(bearings, bearing)
	}
	return bearings, err
}

// mark takes a frame, followed by its callers. It hashes addresses and counts, and never a value.
func (p *Process) mark(frames []rawFrame) uint64 {
	hash := uint64(1)
	for index := range frames {
		frame := &frames[index]
		hash = mix(mixWords(mix(hash, frame.codeAt), p.variables(frame)), p.hashIterators(frame))
		if index > 0 {
			hash = mix(hash, uint64(frame.line))
		}
	}
	return hash
}

// markShared is for a loop that counts its steps in a global, in self.step or in a list.
func (p *Process) markShared(frame *rawFrame) uint64 {
	const mostOpened, flagBits = 16, 3
	hash := p.hashDict(frame.globals)
	for slot := range min(frame.code.locals, mostOpened) {
		hash = mix(hash, p.hashContents(p.variables(frame).word(slot*wordSize)&^flagBits))
	}
	return hash
}

func (p *Process) variables(frame *rawFrame) record {
	slots := p.slots(frame)
	return slots[:min(len(slots), frame.code.locals*wordSize)]
}
