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

// readTask finds out who this task is, and its share. Outside Slurm, it makes up a job id.
func (w *wrapping) readTask() (unread error) {
	w.kernel, unread = limits.ReadKernel("/")
	w.share = limits.FindTask(w.env, w.kernel)
	w.task = w.share.Who
	if w.share.Slurm == nil {
		w.task.Job = slurm.Job{ID: localJobID(w.task.Launched), Cluster: job.LocalCluster}
	}
	if w.task.Node == "" {
		host, _ := os.Hostname()
		w.task.Node, _, _ = strings.Cut(host, ".")
	}
	return unread
}

// localJobID is the same for the ranks that one launcher has started on this machine.
func localJobID(launched *slurm.Launched) string {
	began := time.Now()
	number := rand.Uint32()
	if launched != nil && launched.PID > 0 {
		stat, _ := proc.Host.Stat(launched.PID)
		began = proc.Host.StartTime(stat)
		number = launched.Launch
	}
	return fmt.Sprintf("%s-%s-%06x", job.LocalCluster, began.Format("20060102-150405"), number>>8)
}

// disownInheritedArray is for a job that an element of an array has submitted, and that therefore has its variables.
func (w *wrapping) disownInheritedArray() {
	if w.task.ArrayJob == "" {
		return
	}
	if userLayout(w.settings, w.env).HasInheritedArray(w.task.Cluster, w.task.ArrayJob+"_"+w.task.ArrayTask, w.task.ID) {
		w.task.LeaveArray()
	}
}

// describe starts the run's record: who it is, and what it may use.
func (w *wrapping) describe() {
	inSlurm := w.share.Slurm != nil
	w.disownInheritedArray()
	w.share.Share.Record(&w.kernel.Limits)
	manifest := w.manifest(inSlurm)
	w.site = manifest.Counters
	w.record = &record{run: job.Run{
		Format:           job.Format,
		Manifest:         manifest,
		JobName:          w.task.Name,
		ArrayJob:         w.task.ArrayJob,
		ArrayTask:        w.task.ArrayTask,
		Array:            w.task.ArrayShape(),
		Step:             w.task.Step,
		Task:             w.task.Task,
		Tasks:            w.task.Tasks,
		Invocation:       fmt.Sprintf("%08x", rand.Uint32()),
		Program:          w.programName(),
		Plugin:           w.plugin.describe(),
		Label:            w.settings.Label,
		Keep:             w.settings.Keep,
		Wrapper:          proc.Host.Self(),
		Limits:           w.kernel.Limits,
		Clock:            readClock(),
		StartedAt:        time.Now().UTC(),
		HeartbeatSeconds: heartbeatSeconds(w.task.Tasks),
	}}
	if inSlurm && w.task.SlurmStep() != w.task.Step {
		w.record.run.SlurmStep = w.task.SlurmStep()
	}
	w.workspace = newWorkspace(w.record, w.settings, w.env)
	w.fitContainer()
	w.prepareGPUs(inSlurm, manifest)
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
	own.UID = proc.User()
	own.GID = proc.Host.OuterID("gid_map", os.Getgid())
	if !inSlurm {
		return own
	}
	// In a heterogeneous step the variables name the leader, and the place the
	// component that the hooks ran for.
	component := w.share.Place.Job
	if w.task.SlurmStep() == slurm.StepShell {
		component = ""
	}
	manifest := own
	for _, id := range []string{component, w.task.ID} {
		if id == "" {
			continue
		}
		written, err := spool.Announced(w.settings.StateDir, id)
		if err == nil && (written.UID == own.UID || written.UID == os.Getuid()) {
			manifest = written
			break
		}
	}
	manifest.Job = own.Job
	manifest.Cgroup = cmp.Or(manifest.Cgroup, w.kernel.Groups.Memory.SlurmPlace().JobPath)
	manifest.CPUs = cmp.Or(manifest.CPUs, own.CPUs)
	// The variable that counts attempts may be inherited.
	w.task.Attempt = manifest.Attempt
	return manifest
}
