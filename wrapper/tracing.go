package wrapper

import (
	"errors"
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
	"github.com/gpuwrap/gpuwrap/internal/task/tracer"
)

// startTracing starts nsys if the task is to be traced, and returns the
// workload's environment.
func (w *wrapping) startTracing() environ.List {
	inherited := environ.List(os.Environ())
	reason, hint := situation{
		settings: w.settings, task: w.task, command: w.command, gpus: len(w.record.snapshot().Limits.GPUs),
		terminal: stdinIsTerminal(), otherProfiler: nsys.OtherProfiler(w.env),
	}.untraced()
	if reason == "" && w.settings.Profile == config.ProfileAuto && w.workspace.overQuota() {
		reason, hint = "your raw traces fill their quota", `"gpuwrap prune" makes room`
		w.needsPruning = true
	}
	if reason != "" {
		w.record.change(func(run *job.Run) { run.Untraced = reason })
		if hint != "" {
			w.inform("not tracing, as %s; %s", reason, hint)
		}
		if !w.command.isSlurmLauncher() {
			w.deferredSteps = append(w.deferredSteps, w.serve)
		}
		// An outer gpuwrap goes on tracing, unless this one is told not to.
		if w.settings.Profile == config.ProfileOff {
			return w.env
		}
		return inherited
	}

	w.record.change(func(run *job.Run) {
		run.Tracing = &job.Tracing{FollowForks: w.settings.FollowForks, Windows: []job.Window{{Kind: tracer.FirstWindow(w.settings)}}}
		if w.command.isOpaqueContainer() {
			run.Tracing.Container = w.command.name()
		}
	})
	w.serve()
	var env environ.List
	failed := nsysFailed(errors.New("internal error"))
	guarded(func() { env, failed = w.launchNsys() })
	if failed.Cause != "" {
		w.noteNoTrace(failed)
		return w.env
	}
	if outer := nsys.OuterSigns(inherited); outer != "" {
		outer.Yield("gpuwrap")
	}
	w.inform("tracing with nsys")
	return env
}

func nsysFailed(err error) tracer.Setback {
	return tracer.Setback{Cause: job.CauseNsysFailed, Detail: err.Error()}
}

func (w *wrapping) noteNoTrace(reason tracer.Setback) {
	w.record.change(func(run *job.Run) {
		window := &run.Tracing.Windows[0]
		window.Cause = reason.Cause
		window.Detail = reason.Detail
		window.ClosedAt = time.Now().UTC()
	})
	if reason.Cause != job.CauseNoNsys || w.speaks() {
		Warn("running without a trace: %s", reason.Detail)
	}
}
