package testbed

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// writeStacks makes up a training script that fits makeUpUsage: it imports at first, and saves a checkpoint at each pause.
func writeStacks(runDir string, run job.Run) error {
	own := func(function string, line int) job.Frame {
		return job.Frame{File: "/home/user/train.py", Line: line, Function: function}
	}
	torch := func(file, function string, line int) job.Frame {
		return job.Frame{File: "/opt/venv/lib/python3.12/site-packages/torch/" + file, Line: line, Function: function}
	}
	inTraining := func(frames ...job.Frame) *stacks.Stack {
		return stacks.NewStack(append(frames, own("<module>", 90)))
	}
	loader := job.Frame{File: "<frozen importlib._bootstrap>", Line: 1360, Function: "_find_and_load"}
	importing := stacks.NewStack([]job.Frame{torch("__init__.py", "<module>", 427), loader, own("<module>", 3)})
	forward := inTraining(own("forward", 31), torch("nn/modules/module.py", "_call_impl", 1786), own("train", 62))
	backward := inTraining(torch("_tensor.py", "backward", 625), own("train", 64))
	saving := inTraining(torch("serialization.py", "save", 967), own("train", 71))

	var journal stacks.Journal
	lane := stacks.Lane{Role: stacks.RoleRank, PID: 1000 + run.Task, Program: "python", Main: true}
	for second := range int(madeUpLength.Seconds()) {
		switch {
		case second < 30:
			journal.Add(lane, importing, stacks.Running, time.Second)
		case second%200 > 185:
			journal.Add(lane, saving, stacks.Disk, time.Second)
		default:
			journal.Add(lane, forward, stacks.Running, 400*time.Millisecond)
			journal.Add(lane, backward, stacks.Running, 600*time.Millisecond)
		}
		from := run.StartedAt.Add(time.Duration(second) * time.Second)
		journal.CloseSpan(from, from.Add(time.Second))
	}
	last := stacks.Snapshot{Format: stacks.Format, Occasion: stacks.Latest, TakenAt: run.Exit.At, Processes: []stacks.Process{{
		PID: lane.PID, Program: lane.Program, Role: lane.Role, Python: "3.12", SeenAt: run.Exit.At, Ended: true,
		Threads: []stacks.Thread{{TID: lane.PID, State: stacks.Disk, Frames: saving.Frames}},
	}}}
	return cmp.Or(
		journal.Flush(filepath.Join(runDir, job.StacksFile), &stacks.Copy{}),
		safefile.WriteJSON(filepath.Join(runDir, job.LastStacksFile), last),
	)
}
