package wrapper

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// adjust adds to env what makes the workload's runtimes see the task's share, and Python tell how it fails.
func (w *wrapping) adjust(env environ.List) environ.List {
	// srun would hand this process's share to tasks that have their own.
	if w.command.isSlurmLauncher() {
		return env
	}
	guarded(func() {
		options := limits.EnvOptions{
			Off: w.settings.NoAdjust, Distributed: w.settings.TorchDistributed, Traced: w.tracer != nil, FailureSocket: w.openInbox(),
			ExtendsPath: extendsPythonPath(w.command.shellText()),
		}
		plan := w.share.PlanEnv(env, options)
		if w.isSpeaker() {
			for _, warning := range w.share.Share.Warnings {
				Warn("%s; going by the kernel's figures", warning)
			}
			if plan.NotAdjusted != nil {
				Warn("%v", plan.NotAdjusted)
			}
			if plan.SharesThroughPython {
				go guarded(func() { w.watchForLostShare(plan.SitecustomizeDir()) })
			}
		}
		env = plan.Env
		env = w.bindForApptainer(env, plan.SitecustomizeDir())
	})
	return env
}

// bindForApptainer makes a directory visible in the container, if the workload is one.
func (w *wrapping) bindForApptainer(env environ.List, dir string) environ.List {
	// A comma would split the list of binds.
	if dir == "" || strings.Contains(dir, ",") || !w.command.isOneOf("apptainer", "singularity") {
		return env
	}
	prefix := strings.ToUpper(w.command.name())
	// Apptainer passes no other variable under --cleanenv. PYTHONPATH is not forced on it, as that would replace the image's.
	if socket, isSet := env.Lookup(limits.FailuresVar); isSet {
		env = env.With(prefix + "ENV_" + limits.FailuresVar + "=" + socket)
	}
	return env.With(nsys.ApptainerBinds(prefix, env, dir))
}
