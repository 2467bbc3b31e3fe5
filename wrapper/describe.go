package wrapper

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
	"github.com/gpuwrap/gpuwrap/internal/task/usage"
)

// readTask reports whether this is a Slurm job. A local run gets an id of its own.
func (w *wrapping) readTask() (inSlurm bool) {
	if w.task, inSlurm = slurm.Env(w.env.Get).ReadTask(); !inSlurm {
		id := fmt.Sprintf("%s-%s-%06x", job.LocalCluster, time.Now().Format("20060102-150405"), rand.Uint32()>>8)
		w.task = slurm.Task{Job: slurm.Job{ID: id, Cluster: job.LocalCluster}, Step: "0", Tasks: 1, NodeTasks: 1}
	}
	if w.task.Node == "" {
		host, _ := os.Hostname()
		w.task.Node, _, _ = strings.Cut(host, ".")
	}
	return inSlurm
}

// describe starts the run's record: who it is, and what it may use.
func (w *wrapping) describe(inSlurm bool) {
	var err error
	if w.kernel, err = limits.Read("/"); err != nil {
		Warn("some limits are unknown: %v", err)
	}
	w.share = limits.FindTask(w.env, w.kernel)
	w.share.Share.Record(&w.kernel.Limits)
	run := job.Run{
		Format: job.Format, Manifest: w.manifest(inSlurm),
		JobName: w.task.Name, ArrayJob: w.task.ArrayJob, ArrayTask: w.task.ArrayTask,
		Step: w.task.Step, Task: w.task.Task, Tasks: w.task.Tasks, Invocation: fmt.Sprintf("%08x", rand.Uint32()),
		Program: w.command.program(), Wrapper: proc.Host.Self(), Limits: w.kernel.Limits, Clock: readClock(), Keep: w.settings.Keep, StartedAt: time.Now().UTC(),
	}
	w.record, w.site = &record{run: run}, run.Manifest.Counters
	w.workspace = newWorkspace(w.record, w.settings, w.env)

	w.gpus = &usage.GPUs{Family: w.family, Journal: &w.workspace.journal, Env: w.env, Job: w.task.ID, OnSample: w.hear, Guard: guarded}
	sample := w.startSampling
	identify := func() {
		gpus, note := w.localGPUs()
		w.record.change(func(run *job.Run) { run.Limits.GPUs, run.Limits.GPUNote = gpus, note })
	}
	switch {
	case inSlurm:
		gpus, note := w.slurmGPUs(run.Manifest)
		w.record.change(func(run *job.Run) { run.Limits.GPUs, run.Limits.GPUNote = gpus, note })
	case w.settings.Profile == config.ProfileOff:
		// Nothing hangs on the answer, so the workload need not wait for NVML.
		w.record.change(func(run *job.Run) { run.Limits.GPUNote = "the run was too short to ask NVML" })
		sample = func() { identify(); w.startSampling() }
	default:
		identify()
	}
	// The tasks below a launcher sample their own GPUs.
	if !w.command.isSlurmLauncher() {
		w.deferredSteps = append(w.deferredSteps, func() { go guarded(sample) })
	}
}

// readClock changes nothing: no mode bit is set.
func readClock() *job.Clock {
	var clock unix.Timex
	state, err := unix.Adjtimex(&clock)
	if err != nil {
		return nil
	}
	return &job.Clock{Synchronized: state != unix.TIME_ERROR, MaxError: time.Duration(clock.Maxerror) * time.Microsecond}
}

// manifest is the Prolog's if there is one for this user's job.
func (w *wrapping) manifest(inSlurm bool) job.Manifest {
	own := job.NewManifest(job.ByWrapper, w.task.Job)
	own.User, own.UID, own.GID = cmp.Or(w.env.Get("SLURM_JOB_USER"), w.env.Get("USER")), os.Getuid(), os.Getgid()
	if !inSlurm {
		return own
	}
	// In a heterogeneous step the variables name the leader, and the cgroup the
	// component that the hooks ran for.
	component, jobCgroup := w.kernel.Groups.Memory.SlurmJob()
	manifest := own
	for _, id := range []string{component, w.task.ID} {
		if id == "" {
			continue
		}
		if written, err := spool.Announced(w.settings.StateDir, id); err == nil && written.UID == own.UID {
			manifest = written
			break
		}
	}
	manifest.Job, manifest.Attempt = own.Job, max(manifest.Attempt, own.Attempt)
	manifest.Cgroup, manifest.CPUs = cmp.Or(manifest.Cgroup, jobCgroup), cmp.Or(manifest.CPUs, own.CPUs)
	w.task.Attempt = manifest.Attempt
	return manifest
}

func (w *wrapping) listGPUs() ([]gpu.Device, error) {
	return gpu.List(func(path string, args, env []string) ([]byte, error) {
		helper := child.Helper{Path: path, Argv: append([]string{path}, args...), Env: env, Cancel: w.relay.Interrupted}
		return w.family.Output(helper, false, gpu.InventoryTimeout)
	}, w.env)
}

// slurmGPUs takes Slurm's word on how many there are. NVML only names them.
func (w *wrapping) slurmGPUs(manifest job.Manifest) (gpus []job.GPU, note string) {
	env := slurm.Env(w.env.Get)
	given, err := env.TaskGPUs(w.task)
	if err != nil {
		return nil, err.Error()
	}
	// Only NVML, from inside the task's device cgroup, knows which GPUs a bound task has.
	if gpus = gpu.Allocated(given); !given.Bound && gpu.FromManifest(gpus, manifest.GPUs) {
		return gpus, ""
	}
	if devices, err := w.listGPUs(); err != nil {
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
