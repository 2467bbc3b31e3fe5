package wrapper

import (
	"cmp"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// noteComponent records which part of a heterogeneous job the task is in. A step that was
// started from outside the job lacks the variables, and has only its place to go by.
func (w *wrapping) noteComponent() {
	component := cmp.Or(slurm.Env(w.env.Get).Component(w.task), slurm.ComponentOf(w.task.ID, w.share.Place.Job))
	w.record.change(func(run *job.Run) { run.Component = component })
}
