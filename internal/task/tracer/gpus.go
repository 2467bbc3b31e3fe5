package tracer

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// surveyGPUs takes in the samples that have arrived.
func (t *Tracer) surveyGPUs(now time.Time) {
	for len(t.setup.Samples) > 0 {
		sample := <-t.setup.Samples
		load, known := sample.Values[job.Utilization]
		if !known {
			load, known = sample.Values[job.SMActivity]
		}
		// The load may be somebody else's, so it counts as work only if NVML lists the workload
		// on the GPU, or if the workload has started CUDA and no flush library reports its kernels.
		isOurs := t.surveyHolders(sample.Processes, now) || t.schedule.sawCUDA && !t.record.Flush
		if isOurs && load >= minLoad {
			t.noteWork(now)
		}
		if known {
			t.noteLoad(sample.UUID, load)
		}
	}
	// With neither the flush library nor a load to go by, starting CUDA is all that can be seen.
	if !t.record.Flush && !t.schedule.load.known && t.schedule.sawCUDA && now.Sub(t.schedule.launched) > gpu.InventoryTimeout {
		t.noteWork(now)
	}
}

// noteLoad passes on the mean over all GPUs, once in each round of samples.
func (t *Tracer) noteLoad(uuid string, load float64) {
	t.seen.loads[uuid] = load
	t.seen.firstGPU = cmp.Or(t.seen.firstGPU, uuid)
	if uuid != t.seen.firstGPU {
		return
	}
	var sum float64
	for _, each := range t.seen.loads {
		sum += each
	}
	t.schedule.load.add(sum / float64(len(t.seen.loads)))
}

// surveyHolders records the workload's processes among those on a GPU, and reports whether there are any.
func (t *Tracer) surveyHolders(holders []gpu.Process, now time.Time) bool {
	var unknown []int
	for _, holder := range holders {
		if _, known := t.seen.onGPU[holder.PID]; !known && len(t.seen.onGPU) < 16*maxProcesses {
			t.seen.onGPU[holder.PID] = false
			unknown = append(unknown, holder.PID)
		}
	}
	if len(unknown) > 0 {
		for _, process := range t.setup.Node.Describe(unknown) {
			t.seen.onGPU[process.PID] = true
			t.schedule.sawCUDA = true
			// What the roster has said of a process is more exact, and stays.
			if !slices.ContainsFunc(t.record.Processes, func(p job.GPUProcess) bool { return p.PID == process.PID }) {
				t.noteProcess(process, now)
			}
		}
	}
	return slices.ContainsFunc(holders, func(holder gpu.Process) bool { return t.seen.onGPU[holder.PID] })
}
