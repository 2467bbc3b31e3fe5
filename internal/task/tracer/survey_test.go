package tracer

import (
	"reflect"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func expectStoredRecord(t *testing.T, w *world) {
	t.Helper()
	if want := w.tracer.record.Clone(); !reflect.DeepEqual(w.record, want) {
		t.Fatalf("the store has %+v, want %+v", w.record, want)
	}
}

// listOnGPU has NVML list a process, which the node then describes so.
func listOnGPU(described ...job.GPUProcess) step {
	return func(w *world) {
		w.described = described
		w.samples <- gpu.Sample{UUID: "GPU-0", Processes: []gpu.Process{{PID: 7}}, Values: map[job.Metric]float64{job.SMActivity: 80}}
	}
}

func TestEachChangeReachesTheStoreInItsTick(t *testing.T) {
	for name, story := range map[string][]step{
		"a process starts CUDA": {cuInit},
		"it meets an obstacle":  {cuInit, wait(2), func(w *world) { w.processes[0].Obstacle = job.CauseDiskFull }},
		"NVML lists a process":  {listOnGPU(job.GPUProcess{PID: 7})},
		"another profiler":      {func(w *world) { w.profiler = "ncu" }},
		"a container":           {func(w *world) { w.container = "python" }},
		"a window is atypical":  {work, load(2), wait(28), load(95), wait(20)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nil)
			for _, next := range story {
				next(w)
			}
			for range 20 * second / openTick {
				w.pass(openTick)
				expectStoredRecord(t, w)
			}
		})
	}
}

func TestAQuietTickDoesNotCopyTheRecord(t *testing.T) {
	w := newWorld(t, nil)
	before := w.updates
	w.pass(10 * second)
	Equal(t, "updates", w.updates-before, 0)
}

func TestNVMLShowsAProcessThatNsysCannotSee(t *testing.T) {
	w := newWorld(t, nil)
	listOnGPU(job.GPUProcess{PID: 7, Obstacle: job.CauseNotInjected})(w)
	w.pass(40 * second)
	Equal(t, "its obstacle", w.record.Processes[0].Obstacle, job.CauseNotInjected)
	Equal(t, "windows", w.windows(), "start 0-30")
}

func TestAnothersProcessOnTheGPUIsNoWork(t *testing.T) {
	w := newWorld(t, nil)
	listOnGPU()(w)
	w.pass(40 * second)
	Equal(t, "processes", len(w.record.Processes), 0)
	Equal(t, "windows", w.windows(), "start 0-")
}

func TestEachKindOfObstacleCostsOneWarning(t *testing.T) {
	w := newWorld(t, nil)
	for i := range 3 {
		w.startCUDA()
		w.processes[i].Obstacle = job.CauseResourceLimit
	}
	w.pass(second)
	Equal(t, "processes", len(w.record.Processes), 3)
	Equal(t, "warnings", len(w.warnings), 1)
	Contains(t, w.warnings[0], "python (pid 101) runs untraced", "ulimit")
}

func TestAnObstacleIsRecordedWhenTheListIsFull(t *testing.T) {
	w := newWorld(t, nil)
	for range maxProcesses + 2 {
		w.startCUDA()
	}
	w.processes[maxProcesses].Obstacle = job.CauseMemoryLimit
	w.pass(openTick)
	Equal(t, "processes", len(w.record.Processes), maxProcesses)
	Equal(t, "the last one's obstacle", w.record.Processes[maxProcesses-1].Obstacle, job.CauseMemoryLimit)
}
