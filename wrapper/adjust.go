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
		plan := w.share.PlanEnv(env, w.envOptions(env))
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

func (w *wrapping) envOptions(env environ.List) limits.EnvOptions {
	options := limits.EnvOptions{Off: w.settings.NoAdjust, Distributed: w.settings.TorchDistributed, Traced: w.tracer != nil}
	script := w.command.shellText()
	// What a script makes of PYTHONPATH depends on whether that is set. Its steps have wrappers of their own, and must get what they would bare.
	if w.isBatchScript() && env.Get("PYTHONPATH") == "" && strings.Contains(script, "PYTHONPATH") && callsLauncher(script) {
		options.VariablesOnly = true
		return options
	}
	options.FailureSocket = w.openInbox()
	options.ExtendsPath = extendsPythonPath(script)
	return options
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
