package wrapper

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/child"
	"github.com/gpuwrap/gpuwrap/internal/environ"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/inject"
	"github.com/gpuwrap/gpuwrap/internal/install"
	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/proc"
)

// maxProcesses bounds the record of a job that starts CUDA over and over.
const maxProcesses = 256

// gpuWatch is the GPU helper, sampling once a second.
type gpuWatch struct {
	samples chan gpu.Sample
	stop    func()
	// answered is set by the first sample.
	answered bool
	// checked is when the known processes were last looked for.
	checked time.Time
	// considered holds the ids that NVML has listed, and gone those seen to have ended.
	considered, gone map[int]bool
}

// watchGPUs never fails: without NVML there are just no samples.
func (w *wrapping) watchGPUs() *gpuWatch {
	watch := &gpuWatch{samples: make(chan gpu.Sample, loadSamples), stop: func() {}, considered: map[int]bool{}, gone: map[int]bool{}}
	gpus := w.record.snapshot().Limits.GPUs
	path, err := install.Find(install.GPUHelper)
	if err != nil || len(gpus) == 0 {
		return watch
	}
	ours, theirs, err := child.SocketPair()
	if err != nil {
		return watch
	}
	defer theirs.Close()
	argv := []string{path, "watch"}
	for _, g := range gpus {
		argv = append(argv, g.UUID)
	}
	helper, err := w.family.Start(child.Helper{Path: path, Argv: argv, Env: gpu.HelperEnv(w.env), Files: []*os.File{theirs, theirs}, Expendable: true})
	if err != nil {
		_ = ours.Close()
		return watch
	}
	watch.stop = func() {
		_ = ours.Close()
		helper.Signal(syscall.SIGKILL)
	}
	go func() {
		for decoder := json.NewDecoder(ours); ; {
			var sample gpu.Sample
			if decoder.Decode(&sample) != nil {
				return
			}
			select {
			case watch.samples <- sample:
			default:
			}
		}
	}()
	return watch
}

// observe gathers what the libraries and NVML have seen since the last call.
func (t *tracer) observe() {
	now := time.Now().UTC()
	seen := t.signs.CUDAProcesses()
	for len(t.gpus.samples) > 0 {
		sample := <-t.gpus.samples
		t.gpus.answered = true
		if sample.Utilization != nil {
			t.schedule.noteLoad(*sample.Utilization)
		}
		seen = append(seen, t.newHolders(sample.PIDs, now)...)
	}
	if t.schedule.cudaStarted.IsZero() {
		blind := t.libraries.Flush == "" && !t.gpus.answered && now.Sub(t.schedule.launched) > gpu.InventoryTimeout
		if len(seen) > 0 {
			t.schedule.cudaStarted = time.Now()
		} else if blind {
			t.schedule.cudaStarted = t.schedule.launched
		}
	}
	recheck := now.Sub(t.gpus.checked) >= time.Second
	if recheck {
		t.gpus.checked = now
	}
	profiler, container := t.signs.Profiler(), t.signs.Container()
	t.record.change(func(run *job.Run) {
		tracing := run.Tracing
		for i := range tracing.Processes {
			// One that was missed once has gone, and its id may be reused.
			if process := &tracing.Processes[i]; recheck && !t.gpus.gone[process.PID] {
				if syscall.Kill(process.PID, 0) == nil {
					process.LastAt = now
				} else {
					t.gpus.gone[process.PID] = true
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
func (t *tracer) newHolders(pids []int, now time.Time) []job.GPUProcess {
	pids = slices.DeleteFunc(pids, func(pid int) bool { return t.gpus.considered[pid] })
	if len(pids) == 0 || len(t.gpus.considered) > 16*maxProcesses {
		return nil
	}
	for _, pid := range pids {
		t.gpus.considered[pid] = true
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
