package limits

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/config"
)

// Variable is one adjustment, and the runtime that it is for.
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
	// SharesThroughPython means that a Python without sitecustomize would see more than the task's share.
	SharesThroughPython bool

	off         []string
	extendsPath bool
}

// EnvOptions choose among the adjustments.
type EnvOptions struct {
	// Off names the runtimes to leave alone, as config.Runtimes does.
	Off []string
	// VariablesOnly leaves out sitecustomize, and with it each adjustment that no variable can make.
	VariablesOnly bool
	// Distributed adds the variables of torch.distributed.
	Distributed bool
	// Traced means that nsys traces the workload. sitecustomize then warns a
	// program that starts torch.profiler, even where nothing needs adjusting.
	Traced bool
	// FailureSocket, if set, is where each Python is to tell how it fails.
	FailureSocket string
	// ExtendsPath means that the workload is a script that says PYTHONPATH=DIR:$PYTHONPATH, or the like.
	ExtendsPath bool
}

// PlanEnv adjusts env to the task's share. What an outer gpuwrap has set there is undone first.
func (t Task) PlanEnv(env environ.List, options EnvOptions) EnvPlan {
	p := EnvPlan{Env: t.undo(env), off: options.Off, extendsPath: options.ExtendsPath, Variables: []Variable{}}
	cpus := strconv.FormatInt(t.Share.CPUs.Value, 10)
	fewerCPUs := t.Share.CPUs.Value > 0 && t.Share.CPUs.Value < t.Kernel.NodeCPUs
	if fewerCPUs {
		p.set(config.RuntimePython, "PYTHON_CPU_COUNT", cpus)
	}
	// Thread pools size themselves by the affinity, so a bound task needs nothing. The BLAS
	// libraries read OMP_NUM_THREADS too. Their own variables would override a later choice of it.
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
	case options.VariablesOnly:
	case fewerCPUs || t.Share.Memory.Value > 0 || t.GPUs > 0:
		err := p.addSitecustomize(t, config.RuntimePython, config.RuntimeThreads, config.RuntimeDask, config.RuntimeRay, config.RuntimeTorch)
		if err != nil {
			p.NotAdjusted = fmt.Errorf("the whole node stays visible to Ray, Dask and Python before 3.13: %w", err)
		}
		p.SharesThroughPython = p.SitecustomizeDir() != "" && (fewerCPUs || t.Share.Memory.Value > 0)
	default:
		p.addForWholeNode(t, options.Traced)
	}
	if options.FailureSocket != "" {
		p.addFailures(options.FailureSocket)
	}
	if options.Distributed {
		p.addDistributed(t)
	}
	p.Env = t.mark(p.Env, p.Variables)
	return p
}

// addForWholeNode adds what a task needs of sitecustomize even with nothing to adjust.
func (p *EnvPlan) addForWholeNode(t Task, isTraced bool) {
	var runtimes []string
	if t.rayMayNeedADirectory() {
		runtimes = append(runtimes, config.RuntimeRay)
	}
	if isTraced {
		runtimes = append(runtimes, config.RuntimeTorch)
	}
	if err := p.addSitecustomize(t, runtimes...); err != nil && isTraced {
		p.NotAdjusted = fmt.Errorf("a program that starts torch.profiler will not be told that it sees no kernels: %w", err)
	}
}

// set gives a variable its value, unless the runtime is turned off or the user has set it.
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
	p.Variables = append(p.Variables, Variable{Name: name, Value: value, Runtime: runtime, Kept: kept})
}
