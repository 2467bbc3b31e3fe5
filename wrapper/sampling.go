package wrapper

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
	"github.com/gpuwrap/gpuwrap/internal/task/usage"
)

// lastMinute holds the GPUs' latest samples. A process wraps only one run.
var lastMinute present.LastMinute

// prepareSampling decides whether DCGM is asked, and tells of what the Prolog found on the GPUs.
func (w *wrapping) prepareSampling() {
	run := w.record.snapshot()
	// Asking DCGM for samples makes it take the counters, which this job may be about to ask for.
	mayProfile := w.settings.Profile == config.ProfileCounters || w.command.isProfiler() || w.plugin.isSilent() || w.mayStartOtherRuns()
	if !mayProfile || time.Now().Before(w.leaseEnd()) {
		w.gpus.Hostengine = w.settings.DCGMHost
	}
	foreign := run.Manifest.Foreign
	if foreign.Processes > 0 && w.task.LocalTask == 0 {
		Warn("the job's GPUs on %s were not empty when it began: other processes (%d) held %s",
			w.task.Node, foreign.Processes, units.Size(foreign.MemoryBytes))
	}
}

// shareSample keeps a sample for "gpuwrap watch". It hands it to the tracer too, unless that is busy or absent.
func (w *wrapping) shareSample(sample gpu.Sample) {
	lastMinute.Add(sample, time.Now())
	select {
	case w.samples <- sample:
	default:
	}
}

// recordUsage samples CPU time and memory.
func (w *wrapping) recordUsage(meter *usage.Meter) {
	used := meter.Sample()
	w.record.change(func(run *job.Run) { run.Usage = used })
	w.workspace.flushSeries()
}

// recordGPUUsage is costlier, and is done only before a save.
func (w *wrapping) recordGPUUsage() {
	used := w.gpus.Usage()
	w.record.change(func(run *job.Run) { run.GPUUsage = used })
}
