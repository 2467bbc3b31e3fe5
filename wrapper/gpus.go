package wrapper

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/usage"
)

// prepareGPUs records which GPUs the task has, and arranges for their sampling.
func (w *wrapping) prepareGPUs(inSlurm bool, manifest job.Manifest) {
	w.gpus = &usage.GPUs{
		Family: w.family, Journal: &w.workspace.journal, Env: w.env, Job: w.task.ID, OnSample: w.shareSample, Guard: guarded,
	}
	// Without tracing, no decision depends on the GPUs, so the workload need not wait for NVML.
	askLater := !inSlurm && w.settings.Profile == config.ProfileOff
	switch {
	case inSlurm:
		w.recordGPUs(w.slurmGPUs(manifest))
	case askLater:
		w.recordGPUs(nil, "the run was too short to ask NVML")
	default:
		w.recordGPUs(w.localGPUs())
	}
	// The tasks below a launcher sample their own GPUs.
	if w.command.isSlurmLauncher() {
		return
	}
	sample := func() {
		if askLater {
			w.recordGPUs(w.localGPUs())
		}
		w.startSampling()
	}
	w.deferredSteps = append(w.deferredSteps, func() { go guarded(sample) })
}

// recordGPUs takes a note on why the GPUs are unknown, or lack their UUIDs.
func (w *wrapping) recordGPUs(gpus []job.GPU, note string) {
	w.record.change(func(run *job.Run) {
		run.Limits.GPUs = gpus
		run.Limits.GPUNote = note
	})
}

func (w *wrapping) listGPUs() ([]gpu.Device, error) {
	return gpu.List(func(path string, args, env []string) ([]byte, error) {
		helper := child.Helper{Path: path, Argv: append([]string{path}, args...), Env: env, Cancel: w.relay.Interrupted}
		return w.family.Output(helper, false, gpu.InventoryTimeout)
	}, w.env)
}

// slurmGPUs trusts Slurm on how many there are. The manifest or NVML only names them.
func (w *wrapping) slurmGPUs(manifest job.Manifest) (gpus []job.GPU, note string) {
	env := slurm.Env(w.env.Get)
	given, err := env.TaskGPUs(w.task)
	if err != nil {
		return nil, err.Error()
	}
	gpus = gpu.Allocated(given)
	// Only NVML, from inside the task's device cgroup, knows which GPUs a bound task has.
	if !given.Bound && gpu.FromManifest(gpus, manifest.GPUs) {
		return gpus, ""
	}
	devices, err := w.listGPUs()
	if err != nil {
		note = err.Error()
	} else {
		note = gpu.Identify(gpus, devices, env.FindConf().GRES(w.task.Node))
	}
	if note == "" || !given.Bound {
		gpu.FromManifest(gpus, manifest.GPUs)
	}
	if !slices.ContainsFunc(gpus, func(g job.GPU) bool { return g.UUID == "" }) {
		note = ""
	}
	return gpus, note
}

func (w *wrapping) localGPUs() (gpus []job.GPU, note string) {
	devices, err := w.listGPUs()
	if err != nil {
		return nil, err.Error()
	}
	variable, isSet := w.env.Lookup("CUDA_VISIBLE_DEVICES")
	return gpu.Visible(devices, variable, isSet), ""
}
