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
		StartedAt: manifest.StartedAt,
		UpdatedAt: j.SeenAt,
	}
	if manifest.WaitStatus != nil {
		run.Exit = exitOf(syscall.WaitStatus(*manifest.WaitStatus), manifest.EndedAt)
		run.UpdatedAt = manifest.EndedAt
		run.Finished = true
	}
	run.Usage = j.Host.usage(run.Elapsed())
	for _, described := range manifest.GPUs {
		if described.UUID != "" {
			run.GPUUsage = append(run.GPUUsage, j.GPU(described.UUID).usage(described, run, usage))
		}
	}
	return run
}

// usage leaves out the figures that rest on only part of the job, as a report would advise on them.
// Otherwise the few seconds that were not measured count at the same rate.
func (h *Host) usage(elapsed time.Duration) (usage job.Usage) {
	if !isPartial(h.Measured.Seconds(), elapsed.Seconds()) {
		usage.CPU = max(time.Duration(h.CPU.Seconds()/h.Measured.Seconds()*float64(elapsed)), 1)
	}
	if !isPartial(h.Watched.Seconds(), elapsed.Seconds()) {
		usage.PeakMemory = h.Peak.Total()
		usage.SharedMemory = h.Peak.Shared
		usage.PeakAt = h.PeakAt
	}
	return usage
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

func (g *GPU) usage(described job.GPU, run *job.Run, journal *series.Journal) job.GPUUsage {
	usage := job.GPUUsage{GPU: described, Xids: g.Xids}
	usage.Lost = usage.Lost || g.Lost
	usage.Stats, usage.LoadProfile = journal.Digest(described.UUID)
	seconds := run.Elapsed().Seconds()
	if isPartial(g.Load.Seconds, seconds) {
		usage.Note = g.whyMissing(described, run.Manifest)
	}
	if isPartial(g.Power.Seconds, seconds) {
		delete(usage.Stats, job.Energy)
	}
	return usage
}
