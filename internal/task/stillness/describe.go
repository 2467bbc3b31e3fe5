package stillness

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/system/activity"
)

func (w *Watch) describeRank(p *process) job.StillRank {
	rank := w.describe(p)
	if rank.Wait != job.WaitLoader && rank.Wait != job.WaitHelpers {
		return rank
	}
	// These waits poll, so only the helpers can tell whether anything loops. Ray's are on any node, and unknown.
	allThreadsLoop := p.waitsForThreads() && len(p.working) > 0 && p.stuckThread() == nil
	rank.Loops = allThreadsLoop || p.rest.Wait == code.ForRay || rank.Loops && p.rest.Wait == code.ForThread && p.stuckThread() == nil
	for _, helper := range w.helpersOf(p) {
		worker := w.describe(helper)
		if worker.Wait == job.WaitIdle && rank.Wait != job.WaitLoader {
			rank.Wait = job.WaitIdle
		}
		isBetweenTasks := len(helper.rest.frames) > 0 && helper.rest.Own == nil
		if isBetweenTasks || helper.Role == stacks.RoleSupport {
			continue
		}
		rank.Computes = rank.Computes || worker.Computes
		rank.Loops = rank.Loops || worker.Loops && rank.Wait != job.WaitLoader
		// One that waits for another process may merely be waiting for a task.
		if rank.Worker == nil || helper.rest.Wait != code.ForProcess {
			rank.Worker = &worker
		}
	}
	if thread := p.stuckThread(); thread != nil && rank.Worker == nil && p.waitsForThreads() {
		rank.Worker = &job.StillRank{Rank: rank.Rank, PID: p.PID, Wait: job.WaitUnknown}
		locate(rank.Worker, thread.Frames)
	}
	return rank
}

func (w *Watch) describe(p *process) job.StillRank {
	rank := job.StillRank{Rank: p.RankIn(w.Task), Node: w.Node, PID: p.PID, Program: p.Program, Wait: w.waitOf(p)}
	rank.Loops = p.loops && rank.Wait != job.WaitCollective
	// CUDA spins while it waits for the GPU.
	mayWaitForGPU := p.spins && p.reading != nil && p.reading.HasGPU
	rank.Computes = p.computes && !mayWaitForGPU && rank.Wait != job.WaitCollective
	locate(&rank, p.rest.frames)
	return rank
}

func locate(rank *job.StillRank, frames []job.Frame) {
	if len(frames) == 0 {
		return
	}
	place := code.Locate(frames)
	rank.Where = place.Own
	rank.Call = place.Call
	switch {
	case place.Own == nil:
		rank.Where = &frames[0]
	case *place.Own != frames[0]:
		rank.Innermost = &frames[0]
	}
}

func (w *Watch) waitOf(p *process) job.Wait {
	state := p.MainThread().State
	switch {
	case state == stacks.Stopped:
		return job.WaitStopped
	case p.rest.Wait == code.ForRanks:
		return job.WaitCollective
	case p.rest.Wait == code.ForLoader || p.rest.Wait == code.ForLoaderStart:
		return job.WaitLoader
	case state == stacks.Disk:
		return job.WaitDisk
	case p.spins:
		return job.WaitSpin
	case p.reading == nil:
		return job.WaitUnknown
	case w.isIdle(p):
		return job.WaitIdle
	case p.waitsForHelpers():
		return job.WaitHelpers
	}
	switch p.reading.Call {
	case activity.Sleep:
		return job.WaitSleep
	case activity.Futex:
		return job.WaitLock
	case activity.Poll, activity.Transfer:
		return job.WaitInput
	default:
		return job.WaitUnknown
	}
}

// isIdle reports whether a process waits for clients, or for somebody to type.
func (w *Watch) isIdle(p *process) bool {
	call := p.reading.Call
	serves := func(thread stacks.Thread) bool { return code.StanceOf(thread.Frames).Serves }
	// A server in a side thread may only give out metrics, unless the main thread has nothing else to do.
	leavesItToThreads := p.waitsForThreads() || call == activity.Sleep
	if call == activity.Accept || call == activity.Prompt || p.rest.Serves || leavesItToThreads && slices.ContainsFunc(p.Threads, serves) {
		return true
	}
	// Another program's threads have no frames to go by.
	mayServe := call == activity.Poll || call == activity.Unknown || len(p.rest.frames) == 0
	// PyTorch's processes listen too, for their peers and their workers.
	waitsForFamily := p.rest.Wait == code.ForProcess || p.rest.Wait == code.ForProgram
	return mayServe && !waitsForFamily && w.Kernel.Listens(p.PID, p.reading.Sockets)
}
