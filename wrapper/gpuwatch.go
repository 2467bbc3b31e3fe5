package wrapper

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/environ"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/inject"
	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/proc"
)

// maxProcesses bounds the record of a job that starts CUDA over and over.
const maxProcesses = 256

// gpuWatch is what the tracer remembers of the GPUs' samples.
type gpuWatch struct {
	// loads holds each GPU's latest load; first is the GPU whose samples mark the seconds.
	loads map[string]float64
	first string
	// answered is set by the first sample.
	answered bool
	// checked is when the known processes were last looked for.
	checked time.Time
	// considered holds the ids that NVML has listed, and gone those seen to have ended.
	considered, gone map[int]bool
}

// meanLoad returns the mean over all GPUs, once in each round of samples.
func (g *gpuWatch) meanLoad(sample gpu.Sample) (mean float64, due bool) {
	load, known := sample.Values[job.Utilization]
	if !known {
		if load, known = sample.Values[job.SMActivity]; !known {
			return 0, false
		}
	}
	g.loads[sample.UUID], g.first = load, cmp.Or(g.first, sample.UUID)
	for _, load := range g.loads {
		mean += load / float64(len(g.loads))
	}
	return mean, sample.UUID == g.first
}

// observe gathers what the libraries and NVML have seen since the last call.
func (t *tracer) observe() {
	now := time.Now().UTC()
	seen := t.signs.CUDAProcesses()
	for len(t.samples) > 0 {
		sample := <-t.samples
		t.watch.answered = t.watch.answered || sample.Error == ""
		if load, due := t.watch.meanLoad(sample); due {
			t.schedule.noteLoad(load)
		}
		seen = append(seen, t.newHolders(sample.Processes, now)...)
	}
	if t.schedule.cudaStarted.IsZero() {
		blind := t.libraries.Flush == "" && !t.watch.answered && now.Sub(t.schedule.launched) > gpu.InventoryTimeout
		if len(seen) > 0 {
			t.schedule.cudaStarted = time.Now()
		} else if blind {
			t.schedule.cudaStarted = t.schedule.launched
		}
	}
	recheck := now.Sub(t.watch.checked) >= time.Second
	if recheck {
		t.watch.checked = now
	}
	profiler, container := t.signs.Profiler(), t.signs.Container()
	t.record.change(func(run *job.Run) {
		tracing := run.Tracing
		for i := range tracing.Processes {
			// One that was missed once has gone, and its id may be reused.
			if process := &tracing.Processes[i]; recheck && !t.watch.gone[process.PID] {
				if syscall.Kill(process.PID, 0) == nil {
					process.LastAt = now
				} else {
					t.watch.gone[process.PID] = true
				}
			}
		}
		for _, process := range seen {
			process.LastAt = now
			if len(tracing.Processes) < maxProcesses && !slices.ContainsFunc(tracing.Processes, func(p job.GPUProcess) bool { return p.PID == process.PID }) {
				tracing.Processes = append(tracing.Processes, process)
			}
		}
		if tracing.OtherProfiler = profiler; tracing.Container == "" {
			tracing.Container = container
		}
	})
}

// newHolders describes the workload's processes among those on the GPU, where
// the flush library has not announced them.
func (t *tracer) newHolders(processes []gpu.Process, now time.Time) []job.GPUProcess {
	var pids []int
	for _, process := range processes {
		if !t.watch.considered[process.PID] {
			pids = append(pids, process.PID)
		}
	}
	if len(pids) == 0 || len(t.watch.considered) > 16*maxProcesses {
		return nil
	}
	for _, pid := range pids {
		t.watch.considered[pid] = true
	}
	var holders []job.GPUProcess
	living, _ := t.family.Workload()
	for _, stat := range living {
		if !slices.Contains(pids, stat.PID) {
			continue
		}
		variables, err := proc.Host.Environ(stat.PID)
		env := environ.List(variables)
		holder := job.GPUProcess{PID: stat.PID, Name: stat.Name, FirstAt: now}
		if rank, err := strconv.Atoi(env.Get("RANK")); err == nil {
			holder.Rank = &rank
		}
		if err == nil {
			holder.Obstacle = t.obstacle(stat, env)
		}
		holders = append(holders, holder)
	}
	return holders
}

// obstacle finds what would keep nsys from seeing a process.
func (t *tracer) obstacle(stat proc.Stat, env environ.List) job.Cause {
	differs := func(namespace string) bool {
		return proc.Host.Namespace(stat.PID, namespace) != proc.Host.Namespace(os.Getpid(), namespace)
	}
	library := inject.Reaches(env)
	switch ours := inject.Outer(env) == t.signs; {
	case !ours && library != "":
		return job.CauseOtherProfiler
	case differs("pid") || differs("net") || differs("mnt") && (!ours || !proc.Host.Sees(stat.PID, library) || !proc.Host.Sees(stat.PID, string(t.signs))):
		return job.CauseContainer
	case !ours || library == "":
		return job.CauseNotInjected
	case stat.Forked:
		return job.CauseForkedWorker
	}
	return ""
}
