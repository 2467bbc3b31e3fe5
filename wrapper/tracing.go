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
	if reason, hint := w.whyUntraced(); reason != "" {
		return w.goUntraced(reason, hint)
	}
	w.record.change(func(run *job.Run) {
		run.Tracing = &job.Tracing{FollowForks: w.settings.FollowForks, Windows: []job.Window{{Kind: tracer.FirstWindow(w.settings)}}}
		if w.command.isOpaqueContainer() {
			run.Tracing.Container = w.command.name()
		}
	})
	w.serve()
	var env environ.List
	failure := nsysFailed(errors.New("internal error")) // stays if launchNsys panics
	guarded(func() { env, failure = w.launchNsys() })
	if failure.Cause != "" {
		w.noteNoTrace(failure)
		return w.env
	}
	if outer := nsys.SessionDirOf(os.Environ()); outer != "" {
		outer.Yield("gpuwrap")
	}
	w.inform("tracing with nsys")
	return env
}

func (w *wrapping) whyUntraced() (reason, hint string) {
	if w.plugin.isSilent() {
		return onlyUsage, ""
	}
	s := situation{
		settings:      w.settings,
		task:          w.task,
		command:       w.command,
		gpus:          len(w.record.snapshot().Limits.GPUs),
		terminal:      stdinIsTerminal(),
		otherProfiler: nsys.OtherProfiler(w.env),
	}
	reason, hint = s.untraced()
	if reason == "" && w.settings.Profile == config.ProfileAuto && w.quotaIsFull() {
		w.overQuota = true
		return "your raw traces fill their quota", `"gpuwrap prune" makes room`
	}
	return reason, hint
}

// quotaIsFull is false for a run whose raw traces would not count toward the quota.
func (w *wrapping) quotaIsFull() bool {
	return w.isUnderQuota() && userLayout(w.settings, w.env).IsOverQuota()
}

// goUntraced returns the environment of a workload that this wrapper does not trace.
func (w *wrapping) goUntraced(reason, hint string) environ.List {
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
	return os.Environ()
}

func nsysFailed(err error) tracer.Reason {
	return tracer.Reason{Cause: job.CauseNsysFailed, Detail: err.Error()}
}

func (w *wrapping) noteNoTrace(reason tracer.Reason) {
	w.record.change(func(run *job.Run) {
		window := &run.Tracing.Windows[0]
		window.Cause = reason.Cause
		window.Detail = reason.Detail
		window.ClosedAt = time.Now().UTC()
	})
	// Where nsys is missing, it is missing for every task.
	if reason.Cause != job.CauseNoNsys || w.isSpeaker() {
		Warn("running without a trace: %s", reason.Detail)
	}
}
