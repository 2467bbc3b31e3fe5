package liveview

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/live"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

const (
	// supersededAfter tells a process that ended with the others from one that another came after.
	supersededAfter = time.Second
	// maxAncestors bounds the search for a worker's rank, as a stored file may have a loop.
	maxAncestors = 32
)

// family is one task's processes, sorted by what they do.
type family struct {
	task *live.Task
	// leads are its ranks. A task that has none yet is stood for by its launcher.
	leads []*stacks.Process
	// workers are listed by their rank's process id.
	workers map[int][]*stacks.Process
	// endsMatter means that other ranks went on after one had ended, so that its end sets it apart.
	endsMatter bool
}

func newFamily(task *live.Task, stepRuns bool) *family {
	f := &family{task: task, workers: map[int][]*stacks.Process{}, endsMatter: stepRuns || task.Stacks.Occasion == stacks.AtHang}
	byPID := map[int]*stacks.Process{}
	var launcher *stacks.Process
	for i := range task.Stacks.Processes {
		process := &task.Stacks.Processes[i]
		byPID[process.PID] = process
		switch {
		case process.Role == stacks.RoleRank:
			f.leads = append(f.leads, process)
		case launcher == nil || launcher.Python == "":
			launcher = process
		}
	}
	f.leads = withoutSuperseded(f.leads)
	if len(f.leads) == 0 && launcher != nil {
		f.leads = append(f.leads, launcher)
	}
	for i := range task.Stacks.Processes {
		if worker := &task.Stacks.Processes[i]; worker.Role == stacks.RoleWorker {
			rank := f.rankOf(worker, byPID)
			f.workers[rank] = append(f.workers[rank], worker)
		}
	}
	return f
}

// withoutSuperseded drops an ended rank if another with its number came after it, as in a script or after a restart.
func withoutSuperseded(ranks []*stacks.Process) []*stacks.Process {
	const noRank = -1
	lastSeen := map[int]time.Time{}
	lives := map[int]bool{}
	for _, process := range ranks {
		number := process.RankIn(noRank)
		lives[number] = lives[number] || !process.Ended
		if process.SeenAt.After(lastSeen[number]) {
			lastSeen[number] = process.SeenAt
		}
	}
	return slices.DeleteFunc(ranks, func(process *stacks.Process) bool {
		number := process.RankIn(noRank)
		return process.Ended && (lives[number] || lastSeen[number].Sub(process.SeenAt) > supersededAfter)
	})
}

// rankOf returns the process id of the rank that a worker descends from, or else of one with its RANK, or else 0.
func (f *family) rankOf(worker *stacks.Process, byPID map[int]*stacks.Process) int {
	ancestor := byPID[worker.Parent]
	for i := 0; ancestor != nil && i < maxAncestors; i++ {
		if ancestor.Role == stacks.RoleRank {
			return ancestor.PID
		}
		ancestor = byPID[ancestor.Parent]
	}
	for _, lead := range f.leads {
		if worker.Rank != nil && lead.Rank != nil && *lead.Rank == *worker.Rank {
			return lead.PID
		}
	}
	return 0
}

// hasEnded reports whether a process is to be shown as one that has ended.
func (f *family) hasEnded(process *stacks.Process) bool {
	isFromHang := f.task.Stacks.Occasion == stacks.AtHang && !f.task.Live
	return f.endsMatter && (process.Ended || f.task.HasEnded() && !isFromHang)
}
