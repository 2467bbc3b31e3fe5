package wrapper

import (
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// adjust adds to env what makes the workload's runtimes see the task's share.
func (w *wrapping) adjust(env environ.List) environ.List {
	// srun would hand this process's share to tasks that have their own.
	if w.command.isSlurmLauncher() {
		return env
	}
	guarded(func() {
		plan := w.share.Plan(env, limits.Options{Off: w.settings.NoAdjust, Distributed: w.settings.TorchDistributed, Traced: w.tracer != nil})
		if w.speaks() {
			for _, warning := range w.share.Share.Warnings {
				Warn("%s; going by the kernel's figures", warning)
			}
			if plan.Lacks != nil {
				Warn("%v", plan.Lacks)
			}
		}
		env = plan.Env
		if dir := plan.SitecustomizeDir(); dir != "" && w.command.isOneOf("apptainer", "singularity") && !strings.Contains(dir, ",") {
			env = env.With(nsys.ApptainerBinds(strings.ToUpper(w.command.name()), env, dir))
		}
	})
	return env
}
