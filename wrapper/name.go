package wrapper

import (
	"os"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// nameOf returns the argument that selects an archived run. It reads the job's archive.
func (w *wrapping) nameOf(run archive.Run) string {
	// sbatch sets ENVIRONMENT, and srun names a job of its own after its command. What is left is usually salloc.
	isInteractive := w.env.Get("ENVIRONMENT") != "BATCH" && run.JobName != "gpuwrap"
	if w.plugin != nil && run.JobName == w.command.name() {
		isInteractive = false
	}
	isStepsCommand := proc.Host.Name(os.Getppid()) == "slurmstepd"
	return userLayout(w.settings, w.env).NameInJob(run, isInteractive, isStepsCommand)
}
