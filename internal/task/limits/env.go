package limits

// This file works out the variables that make Python, Ray, OpenMP and
// others see a task's share of its node. A value of the user's is never changed.

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// shareVar is read by the files of wrapper/python.
const shareVar = "GPUWRAP_SHARE"

// Task is a process's situation.
type Task struct {
	// Slurm is nil outside a job.
	Slurm  *slurm.Task
	Kernel Kernel
	Share  Share
	// GPUs is how many Slurm granted, or -1 where it has no say.
	GPUs int

	env environ.List
}

// FindTask works out a task's share. kernel may be incomplete.
func FindTask(env environ.List, kernel Kernel) Task {
	t := Task{Kernel: kernel, GPUs: -1, env: env}
	variables := slurm.Env(env.Get)
	var grant slurm.Grant
	if task, inJob := variables.ReadTask(); inJob {
		t.Slurm, grant = &task, variables.ReadGrant(task)
		gpus, err := variables.TaskGPUs(task)
		if err != nil {
			grant.Warnings = append(grant.Warnings, err.Error())
		} else if task.Step != slurm.StepShell && (gpus.Count > 0 || variables.FindConf().MayScheduleGPUs()) {
			t.GPUs = gpus.Count
		}
	}
	t.Share = kernel.Share(grant)
	return t
}

// Variable is one adjustment.
type Variable struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	Runtime string `json:"runtime"`
	// Kept means that Value is the user's own.
	Kept bool `json:"kept"`
}

// EnvPlan is a task's new environment, and how it came about.
type EnvPlan struct {
	Env       environ.List
	Variables []Variable
	// NotAdjusted says what cannot be adjusted, because a part of gpuwrap is not installed.
	NotAdjusted error
	Lacks       error // the former name

	off []string
}

// EnvOptions choose among the adjustments.
type EnvOptions struct {
	// Off names runtimes, as config.Runtimes does.
	Off []string
	// VariablesOnly leaves out sitecustomize, and so all that no variable can say.
	VariablesOnly bool
	Plain         bool // the former name
	Distributed   bool
	// Traced means that nsys traces the workload. sitecustomize then warns a
	// program that starts torch.profiler, even where nothing needs adjusting.
	Traced bool
}

// PlanEnv adjusts env, in place of whatever an outer gpuwrap has set there.
func (t Task) PlanEnv(env environ.List, options EnvOptions) EnvPlan {
	p := EnvPlan{Env: t.undo(env), off: options.Off, Variables: []Variable{}}
	cpus := strconv.FormatInt(t.Share.CPUs.Value, 10)
	fewerCPUs := t.Share.CPUs.Value > 0 && t.Share.CPUs.Value < t.Kernel.NodeCPUs
	if fewerCPUs {
		p.set(config.RuntimePython, "PYTHON_CPU_COUNT", cpus)
	}
	// Thread pools follow a right affinity by themselves. OMP_NUM_THREADS serves
	// the BLAS libraries too, and unlike their own variables it yields to a later choice.
	if fewerCPUs && !t.Share.Bound {
		p.set(config.RuntimeThreads, "OMP_NUM_THREADS", cpus)
		p.set(config.RuntimeJoblib, "LOKY_MAX_CPU_COUNT", cpus)
	}
	if t.GPUs == 0 {
		p.set(config.RuntimeGPUs, "CUDA_VISIBLE_DEVICES", "")
	}
	if memory := t.RayMemory(); memory.Store > 0 {
		p.set(config.RuntimeRay, "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES", strconv.FormatInt(memory.Store, 10))
	}
	switch {
	case options.VariablesOnly || options.Plain:
	case fewerCPUs || t.Share.Memory.Value > 0 || t.GPUs > 0:
		err := p.addSitecustomize(t, config.RuntimePython, config.RuntimeThreads, config.RuntimeDask, config.RuntimeRay, config.RuntimeTorch)
		if err != nil {
			p.NotAdjusted = fmt.Errorf("the whole node stays visible to Ray, Dask and Python before 3.13: %w", err)
		}
	case options.Traced:
		err := p.addSitecustomize(t, config.RuntimeTorch)
		if err != nil {
			p.NotAdjusted = fmt.Errorf("a program that starts torch.profiler will not be told that it sees no kernels: %w", err)
		}
	}
	p.Lacks = p.NotAdjusted
	if options.Distributed {
		p.addDistributed(t)
	}
	p.Env = t.mark(p.Env, p.Variables)
	return p
}

func (p *EnvPlan) set(runtime, name, value string) {
	if slices.Contains(p.off, runtime) {
		return
	}
	own, kept := p.Env.Lookup(name)
	if kept {
		value = own
	} else {
		p.Env = p.Env.With(name + "=" + value)
	}
	p.Variables = append(p.Variables, Variable{name, value, runtime, kept})
}

// addSitecustomize has it serve those of the runtimes that are not turned off.
func (p *EnvPlan) addSitecustomize(t Task, runtimes ...string) error {
	served := slices.DeleteFunc(runtimes, func(runtime string) bool { return slices.Contains(p.off, runtime) })
	if len(served) == 0 {
		return nil
	}
	file, err := install.Find(install.Sitecustomize)
	if err != nil {
		return err
	}
	// Only a value of gpuwrap's may be hidden from launchers.
	if !slices.ContainsFunc(p.Variables, func(v Variable) bool { return v.Runtime == config.RuntimeThreads && !v.Kept }) {
		served = slices.DeleteFunc(served, func(runtime string) bool { return runtime == config.RuntimeThreads })
	}
	const runtime = "sitecustomize"
	p.Env = p.Env.Without(shareVar)
	p.set(runtime, shareVar, t.describeShare(served))
	path := filepath.Dir(file)
	if own := p.Env.Get(pathVar); own != "" {
		path += ":" + own
	}
	p.Env = p.Env.Without(pathVar)
	p.set(runtime, pathVar, path)
	return nil
}

// describeShare gives the value of shareVar. The affinity and the task's number
// on its node let a process find the task's CPUs after its parent has pinned it.
func (t Task) describeShare(served []string) string {
	localTask := 0
	if t.Slurm != nil {
		localTask = t.Slurm.LocalTask
	}
	return fmt.Sprintf("affinity=%s local_task=%d cpus=%d memory=%d ray_memory=%d gpus=%d adjust=%s",
		t.Kernel.Affinity, localTask, t.Share.CPUs.Value, t.Share.Memory.Value, t.RayMemory().Total, max(t.GPUs, 0), strings.Join(served, ","))
}

// SitecustomizeDir is the directory that the plan puts on PYTHONPATH, or "".
func (p EnvPlan) SitecustomizeDir() string {
	if at := slices.IndexFunc(p.Variables, func(v Variable) bool { return v.Name == pathVar }); at >= 0 {
		return firstEntry(p.Variables[at].Value)
	}
	return ""
}
