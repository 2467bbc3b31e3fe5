package wrapper

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/environ"
	"github.com/gpuwrap/gpuwrap/internal/inject"
	"github.com/gpuwrap/gpuwrap/internal/install"
	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/nsys"
	"github.com/gpuwrap/gpuwrap/internal/slurm"
)

// scratchDir is nsys's TMPDIR within the work directory. It is never archived.
const scratchDir = "tmp"

// setback is what cut a window short, or kept it from opening.
type setback struct {
	cause  job.Cause
	detail string
}

// startTracing starts nsys if the task is to be traced, and returns the
// workload's environment.
func (w *wrapping) startTracing() environ.List {
	inherited := environ.List(os.Environ())
	reason, hint := situation{
		settings: w.settings, task: w.task, command: w.command, gpus: len(w.record.snapshot().Limits.GPUs),
		terminal: stdinIsTerminal(), otherProfiler: inject.OtherProfiler(w.env),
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
			w.lazily = append(w.lazily, w.serve)
		}
		// An outer gpuwrap goes on tracing, unless this one is told not to.
		if w.settings.Profile == config.ProfileOff {
			return w.env
		}
		return inherited
	}

	plan := newSchedule(w.settings)
	w.record.change(func(run *job.Run) {
		run.Tracing = &job.Tracing{FollowForks: w.settings.FollowForks, Windows: []job.Window{{Kind: plan.first}}}
		if w.command.isOpaqueContainer() {
			run.Tracing.Container = w.command.name()
		}
	})
	w.serve()
	var env environ.List
	failed := setback{job.CauseNsysFailed, "internal error"}
	guarded(func() { env, failed = w.launchNsys(plan) })
	if failed.cause != "" {
		w.record.change(func(run *job.Run) {
			window := &run.Tracing.Windows[0]
			window.Cause, window.Detail, window.ClosedAt = failed.cause, failed.detail, time.Now().UTC()
		})
		if failed.cause != job.CauseNoNsys || w.speaks() {
			Warn("running without a trace: %s", failed.detail)
		}
		return w.env
	}
	if outer := inject.Outer(inherited); outer != "" {
		outer.Yield("gpuwrap")
	}
	w.inform("tracing with nsys; torch.profiler will see no kernels in this run (--profile=off is the cure)")
	return env
}

func (w *wrapping) launchNsys(plan schedule) (environ.List, setback) {
	path, err := nsys.Find(w.settings.Nsys, w.env.Get)
	if err != nil {
		return nil, setback{job.CauseNoNsys, err.Error()}
	}
	limits := newBounds(w.settings, slurm.Env(w.env.Get).FindConf().KillWait(), w.kernel, w.task.NodeTasks)
	if tight := limits.tooTightToStart(); tight.cause != "" {
		return nil, tight
	}
	workDir, err := w.workspace.open(diskToStart)
	scratch := filepath.Join(workDir, scratchDir)
	if err == nil {
		err = os.Mkdir(scratch, 0o700)
	}
	if errors.Is(err, errNoRoom) {
		return nil, setback{job.CauseDiskFull, err.Error()}
	} else if err != nil {
		return nil, setback{job.CauseNsysFailed, err.Error()}
	}
	go guarded(w.workspace.rescueOrphans)

	libraries := inject.Libraries{Guard: w.library(install.GuardLibrary, "a process that cannot reach nsys may fail to start")}
	if w.settings.Flush {
		libraries.Flush = w.library(install.FlushLibrary, "killed processes will lose their kernels")
	}
	counters := w.planCounters()
	w.noteCounters(counters)
	options := nsys.Options{
		Nsys: path, Dir: scratch, Output: filepath.Join(workDir, job.Window{}.Stem()), Env: w.env,
		Later: plan.delay > 0, CUDARange: w.settings.Range == config.RangeCUDA,
		FollowForks: w.settings.FollowForks, Counters: counters != nil && counters.Collected,
		Extra: w.settings.NsysArgs, StorageLimit: limits.fileSize(),
	}
	if name, isNVTX := strings.CutPrefix(w.settings.Range, config.RangeNVTX); isNVTX {
		options.NVTXRange = name
	}
	session, err := nsys.Start(w.family, options, w.relay.Interrupted)
	if refusal := err; refusal != nil && options.Counters {
		options.Counters = false
		w.noteCounters(nil)
		if session, err = nsys.Start(w.family, options, w.relay.Interrupted); err == nil {
			w.withoutCounters(refusal)
		}
	}
	if err != nil {
		return nil, setback{job.CauseNsysFailed, err.Error()}
	}
	signs := inject.Signs(scratch)
	if err := signs.Announce(session.Agent().PID); err != nil {
		session.Kill()
		return nil, setback{job.CauseNsysFailed, fmt.Sprint("nsys ended as it started: ", err)}
	}
	w.record.change(func(run *job.Run) { run.Tracing.Nsys, run.Tracing.Flush = session.Program(), libraries.Flush != "" })
	w.tracer = newTracer(w, session, signs, plan, limits, libraries)

	set := inject.Variables(w.env, session.Injected, libraries, signs)
	if prefix := w.apptainerPrefix(); prefix != "" {
		set = inject.ForApptainer(prefix, w.env, set, scratch)
	}
	return w.env.With(set...), setback{}
}

// library returns the path of one of gpuwrap's libraries if it loads here, so
// that the workload never meets a loader error.
func (w *wrapping) library(name, consequence string) string {
	path, err := install.Find(name)
	if err == nil {
		err = w.family.CanPreload(path)
	}
	if err != nil {
		if w.speaks() {
			Warn("%s: %v", consequence, err)
		}
		return ""
	}
	return path
}

// apptainerPrefix names the runtime that the workload is, or could start from a script.
func (w *wrapping) apptainerPrefix() string {
	for _, runtime := range []string{"apptainer", "singularity"} {
		if _, err := findCommand([]string{runtime}, w.env.Get("PATH"), false); err == nil || w.command.isOneOf(runtime) {
			return strings.ToUpper(runtime)
		}
	}
	return ""
}
