package wrapper

import (
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/usage"
)

// gpuNaming is how a task's GPUs follow from the inventory.
type gpuNaming struct {
	wanted gpu.Wanted
	// name returns the GPUs, and a note on why they are unknown or lack their UUIDs.
	name func(devices []gpu.Device, failure error) (gpus []job.GPU, note string)
	// canWait means that no decision before the launch depends on NVML's answer.
	canWait bool
	// isCertain means that a UUID which is known before that answer will stand.
	isCertain bool
}

// prepareGPUs records which GPUs the task has, and arranges for their sampling.
func (w *wrapping) prepareGPUs(inSlurm bool, manifest job.Manifest) {
	w.gpus = &usage.GPUs{
		Family: w.family, Journal: &w.workspace.journal, Env: w.env, Job: w.task.ID, OnSample: w.shareSample, Guard: guarded,
		Precedence: w.precedence(),
	}
	var naming *gpuNaming
	if inSlurm {
		naming = w.slurmGPUs(manifest)
	} else {
		naming = w.localGPUs()
	}
	var inquiry *usage.Inquiry
	if naming != nil && !naming.canWait {
		inquiry = w.gpus.Inquire(naming.wanted)
		select {
		case <-inquiry.Done:
		case <-w.relay.Interrupted:
		case <-time.After(gpu.InventoryTimeout):
		}
		w.recordGPUs(naming.name(inquiry.Result()))
	}
	sample := func() { w.sampleGPUs(naming, inquiry) }
	w.deferredSteps = append(w.deferredSteps, func() { go guarded(sample) })
}

// sampleGPUs takes NVML's answer however late it is. inquiry is nil if NVML has not been asked yet.
func (w *wrapping) sampleGPUs(naming *gpuNaming, inquiry *usage.Inquiry) {
	// The tasks below a launcher sample their own GPUs.
	watch := func() {}
	if !w.command.isSlurmLauncher() {
		w.prepareSampling()
		watch = func() { w.gpus.Watch(w.record.snapshot().Limits.GPUs) }
	}
	if naming != nil {
		if inquiry == nil {
			inquiry = w.gpus.Inquire(naming.wanted)
		}
		w.recordGPUs(naming.name(inquiry.Result()))
		// The sampler has the same wait before it, and can spend it meanwhile.
		if naming.isCertain {
			watch()
		}
		<-inquiry.Done
		w.recordGPUs(naming.name(inquiry.Result()))
	}
	watch()
}

// recordGPUs takes a note on why the GPUs are unknown, or lack their UUIDs.
func (w *wrapping) recordGPUs(gpus []job.GPU, note string) {
	w.record.change(func(run *job.Run) {
		run.Limits.GPUs = gpus
		run.Limits.GPUNote = note
	})
}

// slurmGPUs trusts Slurm on how many there are. The manifest or NVML only names them.
// It returns nil if NVML is not needed.
func (w *wrapping) slurmGPUs(manifest job.Manifest) *gpuNaming {
	env := slurm.Env(w.env.Get)
	given, err := env.TaskGPUs(w.task)
	if err != nil {
		w.recordGPUs(nil, err.Error())
		return nil
	}
	gpus := gpu.Allocated(given)
	// Only NVML, from inside the task's device cgroup, knows which GPUs a bound task has.
	isNamed := !given.Bound && gpu.FromManifest(gpus, manifest.GPUs)
	w.recordGPUs(gpus, "")
	// A Prolog that NVML kept waiting may have had UUIDs from elsewhere, but knows no more.
	if isNamed && (len(gpus) == 0 || manifest.GPUNote == "") {
		return nil
	}
	gres := env.FindConf().GRES(w.task.Node)
	naming := &gpuNaming{canWait: isNamed, isCertain: !given.Bound}
	if !given.Bound {
		naming.wanted = gpu.WantedOf(gpus, gres)
	}
	naming.name = func(devices []gpu.Device, failure error) ([]job.GPU, string) {
		return nameGPUs(slices.Clone(gpus), given.Bound, manifest, gres, devices, failure)
	}
	return naming
}

// nameGPUs makes do with the driver's list of cards while NVML has not answered, unless the task is bound.
func nameGPUs(gpus []job.GPU, isBound bool, manifest job.Manifest, gres slurm.GRES, devices []gpu.Device, failure error) ([]job.GPU, string) {
	var note string
	if failure == nil || len(devices) > 0 && !isBound {
		note = gpu.Identify(gpus, devices, gres)
	}
	if failure != nil {
		note = failure.Error()
	}
	if note == "" || !isBound {
		gpu.FromManifest(gpus, manifest.GPUs)
	}
	if !slices.ContainsFunc(gpus, func(g job.GPU) bool { return g.UUID == "" }) {
		note = ""
	}
	return gpus, note
}

func (w *wrapping) localGPUs() *gpuNaming {
	w.recordGPUs(nil, "the run was too short to ask NVML")
	variable, isSet := w.env.Lookup("CUDA_VISIBLE_DEVICES")
	// Without tracing, no decision depends on the GPUs.
	naming := &gpuNaming{canWait: w.settings.Profile == config.ProfileOff}
	if variable != "" {
		naming.wanted.Names = strings.Split(variable, ",")
	}
	naming.name = func(devices []gpu.Device, failure error) ([]job.GPU, string) {
		if failure == nil {
			return gpu.Visible(devices, variable, isSet), ""
		}
		if len(devices) == 0 {
			return nil, failure.Error()
		}
		return gpu.Visible(devices, variable, isSet), failure.Error()
	}
	return naming
}
