package stillness

import (
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/cpython"
)

// pollLines is how far apart the lines of a loop that only polls may be.
const pollLines = 3

// process is what is known of one of the task's.
type process struct {
	// Process is the latest that was seen of it.
	stacks.Process
	latest spot
	// rest is where it has stood since the task last moved.
	rest spot
	// hasGoneOn means that the last look found it further than the one before. hasLeftCall is true of a poll too.
	hasGoneOn, hasLeftCall bool
	// sideThreadWentOn is hasGoneOn for any of its other threads that do the job's work.
	sideThreadWentOn bool
	counters
	habits
}

// habits are what a process has been seen to do since the task last moved.
type habits struct {
	// loops is about its main thread, and sideThreadLoops about the others that do the job's work.
	loops, sideThreadLoops bool
	// spins means that its main thread has used a CPU, and computes that any has.
	spins, computes bool
}

// spot is where a main thread is.
type spot struct {
	frames []job.Frame
	code.Stance
	// mark is that of the Anchor, or 0 if it is unknown.
	mark      uint64
	isRunning bool
}

func (s spot) line() int { return s.frames[s.Anchor].Line }

// isRoundOf reports whether two spots can be of one loop that gets nowhere. Such a loop sleeps at one line at most.
func (s spot) isRoundOf(other spot) bool {
	if s.mark == 0 || s.mark != other.mark {
		return false
	}
	distance := max(s.line()-other.line(), other.line()-s.line())
	return distance == 0 || distance <= pollLines && (s.isRunning || other.isRunning)
}

// note takes in a look.
func (p *process) note(seen stacks.Process, bearing cpython.Bearing) {
	before := p.Process
	p.Process = seen
	frames := seen.MainThread().Frames
	if len(bearing.Frames) > 0 {
		frames = bearing.Frames
	}
	earlier := p.latest
	p.latest = spot{frames: frames, Stance: code.StanceOf(frames)}
	p.latest.isRunning = seen.MainThread().State == stacks.Running || !slices.Equal(frames, seen.MainThread().Frames)
	if len(bearing.Frames) > 0 {
		p.latest.mark = bearing.Marks[p.latest.Anchor]
	}
	p.hasLeftCall = before.PID == 0 || !seen.SameCallSince.Equal(before.SameCallSince)
	p.hasGoneOn = p.hasLeftCall && !p.latest.isRoundOf(earlier)
	p.sideThreadWentOn = sideThreadWentOn(before, seen)
	switch {
	case p.hasGoneOn:
		p.settle()
	case p.hasLeftCall:
		p.loops = true
		p.goRound()
	}
}

func (p *process) settle() {
	p.rest = p.latest
	p.habits = habits{}
}

// goRound makes all the ranks in one loop agree on a line: that at which it sleeps, or else its first.
func (p *process) goRound() {
	now := p.latest
	if !now.isRunning || len(p.rest.frames) == 0 {
		p.rest = now
		return
	}
	if !p.rest.isRunning {
		return
	}
	if p.rest.line() < now.line() {
		now = p.rest
	}
	frames := now.frames[now.Anchor:]
	p.rest = spot{frames: frames, Stance: code.StanceOf(frames), isRunning: true}
}

func sideThreadWentOn(before, now stacks.Process) bool {
	return slices.ContainsFunc(workingThreads(now), func(thread stacks.Thread) bool {
		at := slices.IndexFunc(before.Threads, func(old stacks.Thread) bool { return old.TID == thread.TID })
		return at < 0 || !slices.Equal(beyondWait(before.Threads[at].Frames), beyondWait(thread.Frames))
	})
}

func beyondWait(frames []job.Frame) []job.Frame { return frames[code.StanceOf(frames).Anchor:] }

// workingThreads returns the side threads that run the user's code or a pool's task, and are no heartbeat.
func workingThreads(p stacks.Process) []stacks.Thread {
	return slices.DeleteFunc(slices.Clone(sideThreads(p)), func(thread stacks.Thread) bool {
		stance := code.StanceOf(thread.Frames)
		isPools := slices.ContainsFunc(thread.Frames, func(frame job.Frame) bool {
			return strings.HasSuffix(frame.File, "futures/thread.py") && frame.Function == "run"
		})
		return stance.Watches || stance.Own == nil && !isPools
	})
}

func sideThreads(p stacks.Process) []stacks.Thread { return p.Threads[min(len(p.Threads), 1):] }

func (p *process) isIdleRayWorker() bool {
	frames := p.latest.frames
	return len(frames) > 0 && frames[0].Function == "main_loop" && strings.HasSuffix(frames[0].File, "ray/_private/worker.py")
}
