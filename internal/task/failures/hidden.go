package failures

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// Hidden is for a task that has ended with status 0. It returns the failures if a script has only hidden its program's
// crash, as "python train.py | tee log" does, and nil if the task has survived them. last is the task's last stacks.
func Hidden(all []job.Failure, last stacks.Snapshot) []job.Failure {
	first := slices.IndexFunc(all, func(f job.Failure) bool {
		isCrash := f.Exception != "" || slices.Contains([]string{"SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT"}, f.Signal)
		// Scripts stop their monitors with SIGINT, and try things out with python -c.
		isMeant := f.Exception == "KeyboardInterrupt" || len(f.Frames) > 0 && f.Frames[len(f.Frames)-1].File == "<string>"
		return isCrash && !isMeant && !f.Helper && !f.Command
	})
	if first < 0 || len(last.Processes) == 0 {
		return nil
	}
	tookOver := func(p stacks.Process) bool {
		hasFailed := slices.ContainsFunc(all, func(f job.Failure) bool { return f.PID == p.PID && !f.Command })
		return p.Role == stacks.RoleRank && !hasFailed && p.SeenAt.After(all[first].At)
	}
	if slices.ContainsFunc(last.Processes, tookOver) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(all), func(f job.Failure) bool { return f.Command })
}
