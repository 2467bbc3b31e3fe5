package wrapper

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Under --profile=auto, a sample of a large job stands for all of it.
const (
	autoNodes      = 4
	autoArrayTasks = 4
)

// situation is what decides whether a task is traced.
type situation struct {
	settings      config.Config
	task          slurm.Task
	command       command
	gpus          int
	terminal      bool
	otherProfiler bool
}

// untraced returns why the task is not to be traced, or "". A hint is for a
// user who probably expects a trace.
func (s situation) untraced() (reason, hint string) {
	chosen := len(s.settings.Tasks) > 0
	switch {
	case s.settings.Profile == config.ProfileOff:
		return "--profile=off", ""
	case s.command.isSlurmLauncher():
		return "it runs " + s.command.name(), "to trace the tasks, put gpuwrap inside: srun gpuwrap -- COMMAND"
	case s.command.isInteractiveShell(s.terminal):
		return "it is an interactive shell", "in it, run: gpuwrap -- COMMAND"
	case s.command.isProfiler() || s.otherProfiler:
		return "it runs under another profiler", "CUDA serves one at a time"
	case chosen && !slices.Contains(s.settings.Tasks, s.task.Task):
		return "not among --tasks", ""
	case s.settings.Profile != config.ProfileAuto:
		return "", ""
	case s.gpus == 0:
		reason = "the task has no GPU"
	case s.task.Attempt > 0:
		reason = "only a job's first attempt is traced by default"
	case s.task.NodeIndex >= autoNodes && !chosen:
		reason = "only a job's first four nodes are traced by default"
	case s.task.ArrayPosition >= autoArrayTasks:
		reason = "only an array's first four tasks are traced by default"
	default:
		return "", ""
	}
	if s.settings.Delay > 0 || s.settings.Duration > 0 || s.settings.Range != "" || chosen {
		hint = "--profile=trace traces it all the same"
	}
	return reason, hint
}
