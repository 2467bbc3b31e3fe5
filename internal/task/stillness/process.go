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
	// sharedChanged may be another thread's doing. hasOwnThreads means that another runs the user's code.
	sharedChanged, hasOwnThreads bool
	// working has its other threads that do the job's work, and changed lists those that are not as they were.
	working []cpython.Bearing
	changed []int
	counters
	habits
}

// habits are what a process has been seen to do since the task last moved.
type habits struct {
	// loops is about its main thread, and looping holds the working threads that have woken.
	loops   bool
	looping []int
	// spins means that its main thread has used a CPU, and computes that any has.
	spins, computes bool
}

// spot is where a main thread is.
type spot struct {
	frames []job.Frame
	code.Stance
	// mark and shared are those of the Anchor, or 0 if they are unknown.
	mark, shared uint64
	isRunning    bool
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
func (p *process) note(seen stacks.Process, bearings []cpython.Bearing) {
	before := p.Process
	p.Process = seen
	main := cpython.Bearing{Frames: seen.MainThread().Frames}
	if len(bearings) > 0 && bearings[0].Main {
		main = bearings[0]
	}
	earlier := p.latest
	p.latest = spot{frames: main.Frames, Stance: code.StanceOf(main.Frames), mark: main.Mark, shared: main.Shared}
	p.latest.isRunning = seen.MainThread().State == stacks.Running || !slices.Equal(main.Frames, seen.MainThread().Frames)
	p.hasLeftCall = before.PID == 0 || !seen.SameCallSince.Equal(before.SameCallSince)
	p.hasGoneOn = p.hasLeftCall && !p.latest.isRoundOf(earlier)
	p.sharedChanged = p.latest.shared != earlier.shared || p.latest.mark != earlier.mark
	p.noteSideThreads(bearings)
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

func (p *process) noteSideThreads(bearings []cpython.Bearing) {
	before := p.working
	p.working = slices.DeleteFunc(slices.Clone(bearings), func(thread cpython.Bearing) bool { return !isWorking(thread) })
	p.hasOwnThreads = slices.ContainsFunc(bearings, func(thread cpython.Bearing) bool { return !thread.Main && code.Locate(thread.Frames).Own != nil })
	p.changed = nil
	for _, now := range p.working {
		isSame := func(old cpython.Bearing) bool {
			return old.TID == now.TID && old.Mark == now.Mark && old.Shared == now.Shared && old.Frames[Anchor(old.Frames)] == now.Frames[Anchor(now.Frames)]
		}
		if !slices.ContainsFunc(before, isSame) {
			p.changed = append(p.changed, now.TID)
		}
	}
}

// sideThreadWentOn asks that the thread has run, as any other may have changed what it shares.
func (p *process) sideThreadWentOn() bool {
	return slices.ContainsFunc(p.changed, func(tid int) bool { return slices.Contains(p.growth.woken, tid) })
}

// isWorking reports whether a thread is a side thread that runs a pool's task, or code of the user's that is no heartbeat.
func isWorking(thread cpython.Bearing) bool {
	stance := code.StanceOf(thread.Frames)
	isPools := slices.ContainsFunc(thread.Frames, func(frame job.Frame) bool {
		return strings.HasSuffix(frame.File, "futures/thread.py") && frame.Function == "run"
	})
	return !thread.Main && (isPools || stance.Own != nil && !stance.Watches)
}

// waitsForThreads is true of a wait for a pool too, which may be one of threads.
func (p *process) waitsForThreads() bool {
	return p.latest.Wait == code.ForThread || p.latest.Wait == code.ForPool
}

// stuckThread returns a working thread that has not woken, or nil. One that waits for work is not stuck while another loops.
func (p *process) stuckThread() *cpython.Bearing {
	at := slices.IndexFunc(p.working, func(thread cpython.Bearing) bool {
		awaitsWork := len(p.looping) > 0 && code.StanceOf(thread.Frames).Wait.IsForHelpers()
		return !slices.Contains(p.looping, thread.TID) && !awaitsWork
	})
	if at < 0 {
		return nil
	}
	return &p.working[at]
}

func (p *process) isIdleRayWorker() bool {
	frames := p.latest.frames
	return len(frames) > 0 && frames[0].Function == "main_loop" && strings.HasSuffix(frames[0].File, "ray/_private/worker.py")
}
