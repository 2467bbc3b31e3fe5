package tally

import (
	"cmp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/series"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// AsRun describes an ended job's time on the node as a wrapper would have, so that a report can read it.
func (j *Job) AsRun(manifest job.Manifest, usage *series.Journal) *job.Run {
	nodes, _ := slurm.ExpandList(manifest.NodeList)
	names := cmp.Or(j.Names, &Names{})
	run := &job.Run{
		Format: job.Format, Manifest: manifest, ByNode: true,
		JobName: names.JobName, ArrayJob: names.ArrayJob, ArrayTask: names.ArrayTask, Array: names.Array,
		// Each node counts as a task. A node without GPUs leaves no record, and is not missed.
		Step: job.WholeJob, Task: max(slices.Index(nodes, manifest.Node), 0), Tasks: 1,
		Invocation: strconv.FormatInt(manifest.StartedAt.UnixNano(), 16),
		Program:    "unwrapped",
		Untraced:   "it ran without gpuwrap, and was measured by the node",
		Limits: job.Limits{
			CPUs: manifest.CPUs, GPUs: manifest.GPUs, GPUNote: manifest.GPUNote,
			MemoryBytes: j.Host.MemoryLimit, MemoryCgroup: j.Host.MemoryCgroup,
		},
		Usage:     job.Usage{CPU: j.Host.CPU(), PeakMemory: j.Host.Peak.Total(), SharedMemory: j.Host.Peak.Shared, PeakAt: j.Host.PeakAt},
		StartedAt: manifest.StartedAt,
		UpdatedAt: j.SeenAt,
	}
	if manifest.WaitStatus != nil {
		run.Exit = exitOf(syscall.WaitStatus(*manifest.WaitStatus), manifest.EndedAt)
		run.UpdatedAt = manifest.EndedAt
		run.Finished = true
	}
	for _, described := range manifest.GPUs {
		if sums := j.GPUs[described.UUID]; sums != nil {
			run.GPUUsage = append(run.GPUUsage, sums.usage(described, usage))
		}
	}
	return run
}

// exitOf is nil for status 0, which a job that was cancelled or reached its time limit has too. A report asks Slurm.
func exitOf(status syscall.WaitStatus, at time.Time) *job.Exit {
	switch {
	case status.Signaled():
		return &job.Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal()), At: at}
	case status.ExitStatus() > 0:
		return &job.Exit{Code: status.ExitStatus(), At: at}
	}
	return nil
}

func (g *GPU) usage(described job.GPU, journal *series.Journal) job.GPUUsage {
	usage := job.GPUUsage{GPU: described, Xids: g.Xids}
	usage.Lost = usage.Lost || g.Lost
	usage.Stats, usage.LoadProfile = journal.Digest(described.UUID)
	if _, known := usage.Load(); !known {
		usage.Note = cmp.Or(g.Unknown, "the job ended before NVML answered")
	}
	return usage
}
