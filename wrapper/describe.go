package wrapper

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	"github.com/gpuwrap/gpuwrap/internal/task/limits"
)

// readTask finds out who this task is. Outside Slurm, it makes up a job id.
func (w *wrapping) readTask() (inSlurm bool) {
	w.task, inSlurm = slurm.Env(w.env.Get).ReadTask()
	if !inSlurm {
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
	w.kernel, err = limits.ReadKernel("/")
	if err != nil {
		Warn("some limits are unknown: %v", err)
	}
	w.share = limits.FindTask(w.env, w.kernel)
	w.share.Share.Record(&w.kernel.Limits)
	manifest := w.manifest(inSlurm)
	w.site = manifest.Counters
	w.record = &record{run: job.Run{
		Format:           job.Format,
		Manifest:         manifest,
		JobName:          w.task.Name,
		ArrayJob:         w.task.ArrayJob,
		ArrayTask:        w.task.ArrayTask,
		Array:            arrayShape(w.task),
		Step:             w.task.Step,
		Task:             w.task.Task,
		Tasks:            w.task.Tasks,
		Invocation:       fmt.Sprintf("%08x", rand.Uint32()),
		Program:          w.command.program(),
		Label:            w.settings.Label,
		Keep:             w.settings.Keep,
		Wrapper:          proc.Host.Self(),
		Limits:           w.kernel.Limits,
		Clock:            readClock(),
		StartedAt:        time.Now().UTC(),
		HeartbeatSeconds: heartbeatSeconds(w.task.Tasks),
	}}
	w.workspace = newWorkspace(w.record, w.settings, w.env)
	w.prepareGPUs(inSlurm, manifest)
}

func arrayShape(task slurm.Task) *job.ArrayShape {
	if task.ArrayCount == 0 {
		return nil
	}
	return &job.ArrayShape{First: task.ArrayFirst, Last: task.ArrayLast, Stride: task.ArrayStride, Count: task.ArrayCount}
}

// readClock asks how well the clock is synchronised. With no mode bit set, adjtimex only reads.
func readClock() *job.Clock {
	var clock unix.Timex
	state, err := unix.Adjtimex(&clock)
	if err != nil {
		return nil
	}
	return &job.Clock{Synchronized: state != unix.TIME_ERROR, MaxError: time.Duration(clock.Maxerror) * time.Microsecond}
}

// manifest returns the Prolog's manifest of this user's job, or else builds one.
func (w *wrapping) manifest(inSlurm bool) job.Manifest {
	own := archive.NewManifest(job.ByWrapper, w.task.Job)
	own.User = cmp.Or(w.env.Get("SLURM_JOB_USER"), w.env.Get("USER"))
	own.UID = os.Getuid()
	own.GID = os.Getgid()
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
		written, err := spool.Announced(w.settings.StateDir, id)
		if err == nil && written.UID == own.UID {
			manifest = written
			break
		}
	}
	manifest.Job = own.Job
	manifest.Attempt = max(manifest.Attempt, own.Attempt)
	manifest.Cgroup = cmp.Or(manifest.Cgroup, jobCgroup)
	manifest.CPUs = cmp.Or(manifest.CPUs, own.CPUs)
	w.task.Attempt = manifest.Attempt
	return manifest
}
