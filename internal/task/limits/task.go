package limits

import (
	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Task is what a process has been given: by Slurm, by the kernel, and as its share of both.
type Task struct {
	// Slurm is nil outside a job.
	Slurm  *slurm.Task
	Kernel Kernel
	Share  Share
	// GPUs is how many Slurm granted, or -1 where Slurm does not hand them out.
	GPUs int

	env environ.List
}

// FindTask works out a task's share. kernel may be incomplete.
func FindTask(env environ.List, kernel Kernel) Task {
	t := Task{Kernel: kernel, GPUs: -1, env: env}
	variables := slurm.Env(env.Get)
	task, inJob := variables.ReadTask()
	if !inJob {
		t.Share = kernel.Share(slurm.Grant{})
		return t
	}
	t.Slurm = &task
	grant := variables.ReadGrant(task)
	gpus, err := variables.TaskGPUs(task)
	if err != nil {
		grant.Warnings = append(grant.Warnings, err.Error())
	} else if task.Step != slurm.StepShell && (gpus.Count > 0 || variables.FindConf().MayScheduleGPUs()) {
		t.GPUs = gpus.Count
	}
	t.Share = kernel.Share(grant)
	return t
}
