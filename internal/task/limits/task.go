package limits

import (
	"cmp"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/system/launcher"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Task is what a process has been given: by Slurm, by the kernel, and as its share of both.
type Task struct {
	// Who numbers it among its step's tasks or its launcher's ranks. Outside a job, it has no job.
	Who slurm.Task
	// Slurm is Who inside a job, and otherwise nil.
	Slurm *slurm.Task
	// Place is where it really runs, as far as that is known.
	Place  slurm.Place
	Kernel Kernel
	Share  Share
	// GPUs is how many Slurm granted, or -1 where Slurm does not hand them out.
	GPUs int

	env environ.List
}

// FindTask works out who the calling process is, and its share. kernel may be incomplete.
func FindTask(env environ.List, kernel Kernel) Task {
	t := Task{Kernel: kernel, GPUs: -1, env: env}
	variables := slurm.Env(env.Get)
	inJob := t.identify()
	var grant slurm.Grant
	if inJob {
		t.Slurm = new(t.Who)
		grant = variables.ReadGrant(t.Who)
		gpus, err := variables.TaskGPUs(t.Who)
		if err != nil {
			grant.Warnings = append(grant.Warnings, err.Error())
		} else if t.Who.SlurmStep() != slurm.StepShell && (gpus.Count > 0 || variables.FindConf().MayScheduleGPUs()) {
			t.GPUs = gpus.Count
		}
	}
	if t.Who.Launched != nil {
		grant = amongRanks(grant, t.Who, kernel)
	}
	t.Share = kernel.Share(grant)
	return t
}

// identify believes the kernel over variables that may be inherited, and a launcher over Slurm.
func (t *Task) identify() (inJob bool) {
	variables := slurm.Env(t.env.Get)
	procfs := t.Kernel.procfs()
	group := t.Kernel.Groups.Memory.SlurmPlace()
	t.Place = variables.FindPlace(procfs, slurm.Place{Job: group.Job, Step: group.Step})
	t.Who, inJob = variables.ReadTaskAt(t.Place)
	if !inJob {
		t.Who = slurm.Task{Step: "0", Tasks: 1, NodeTasks: 1}
	}
	if rank, isLaunched := launcher.Find(procfs, os.Getpid(), t.env); isLaunched {
		t.Who = t.Who.AsRank(rank)
	}
	return inJob
}

// amongRanks has a launcher's ranks divide its CPUs, where Slurm has granted none.
func amongRanks(grant slurm.Grant, who slurm.Task, kernel Kernel) slurm.Grant {
	grant.Tasks = int64(who.NodeTasks)
	grant.RanksPerTask = int64(who.Launched.LocalRanks)
	if grant.CPUs > 0 {
		return grant
	}
	var allowed unix.CPUSet
	if who.Launched.PID > 0 {
		_ = unix.SchedGetaffinity(who.Launched.PID, &allowed)
	}
	grant.CPUs = cmp.Or(int64(allowed.Count()), kernel.NodeCPUs)
	grant.CPUSource = "the CPUs of " + who.Launched.Launcher
	return grant
}
