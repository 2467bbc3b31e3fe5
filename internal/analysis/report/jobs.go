package report

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// Job sums up the runs of one job.
type Job struct {
	Cluster string `json:"cluster"`
	Job     string `json:"job"`
	Name    string `json:"name"`
	// State is running, killed, failed or completed, by its last attempt.
	State string `json:"state"`
	// EndedBy is exit, failure, out-of-memory, time-limit, cancel or preemption. It is nil while the job runs, or if nothing says.
	EndedBy *string `json:"ended_by"`
	// Terminated means that it was asked to end, by a SIGTERM.
	Terminated bool `json:"terminated,omitempty"`
	// EndUnknown means that it ran unwrapped, and that Slurm no longer says whether "completed" is right.
	EndUnknown bool `json:"end_unknown,omitempty"`
	// Pending is Slurm's reason, if it has queued the job again. MarkPending sets it.
	Pending string `json:"pending,omitempty"`
	// Label is that of its first run that has one, and Labels are all of them if they differ.
	Label     string        `json:"label,omitempty"`
	Labels    []string      `json:"labels,omitempty"`
	StartedAt time.Time     `json:"started_at"`
	ElapsedNS time.Duration `json:"elapsed_ns"`
	Tasks     int           `json:"tasks"`
	// UnrecordedTasks belong to a wrapped step, and have left no record.
	UnrecordedTasks int      `json:"unrecorded_tasks"`
	Nodes           []string `json:"nodes"`
	GPUs            int      `json:"gpus"`
	Windows         int      `json:"windows"`
	// Traces counts the windows that have left a file or a summary. Only Listing sets it.
	Traces  *int   `json:"traces,omitempty"`
	Archive string `json:"archive"`
}

// Ending is EndedBy for a person: "SIGTERM" where nothing says why the job was asked to end, and "" where nothing is known.
func (j Job) Ending() string {
	switch {
	case j.EndedBy != nil:
		return *j.EndedBy
	case j.Terminated && j.State != string(archive.Running):
		return "SIGTERM"
	case j.EndUnknown:
		return "unknown"
	}
	return ""
}

// Jobs sums up each job's runs, which must be next to each other.
func Jobs(contents *archive.Contents) []Job {
	jobs := []Job{}
	for _, runs := range archive.ByJob(contents.Runs) {
		jobs = append(jobs, sumUp(contents, runs))
	}
	return jobs
}

// Listing is Jobs for a list that does not read the traces, and so looks which of them exist.
func Listing(contents *archive.Contents, countTraces func([]archive.Run) int) []Job {
	contents = withoutScripts(*contents)
	jobs := []Job{}
	for _, runs := range archive.ByJob(contents.Runs) {
		j := sumUp(contents, runs)
		j.Traces = new(countTraces(runs))
		jobs = append(jobs, j)
	}
	return jobs
}

func sumUp(contents *archive.Contents, runs []archive.Run) Job {
	first := runs[0]
	j := Job{
		Cluster:         first.Manifest.Cluster,
		Job:             first.JobID(),
		Name:            cmp.Or(first.JobName, first.Program),
		State:           jobState(contents, runs),
		StartedAt:       first.StartedAt,
		Tasks:           len(runs),
		UnrecordedTasks: countUnrecorded(runs),
		GPUs:            countGPUs(runs),
		Archive:         cmp.Or(first.Bundle, first.JobDir(), first.Dir),
	}
	// srun names a job after its command.
	if j.Name == "gpuwrap" {
		j.Name = first.Program
	}
	ending := judgeEnding(runs, func(i int) archive.State { return contents.State(runs[i]) })
	j.Terminated = ending.Terminated
	j.EndUnknown = ending.IsUnknown()
	if ending.EndedBy != "" {
		j.EndedBy = new(ending.EndedBy)
	}
	j.Labels = distinctLabels(runs)
	var ended time.Time
	for _, run := range runs {
		if run.StartedAt.Before(j.StartedAt) {
			j.StartedAt = run.StartedAt
		}
		if end := run.StartedAt.Add(run.Elapsed()); end.After(ended) {
			ended = end
		}
		j.Label = cmp.Or(j.Label, run.Label)
		j.Nodes = append(j.Nodes, run.Manifest.Node)
		if run.Tracing != nil {
			j.Windows += len(run.Tracing.Windows)
		}
	}
	j.ElapsedNS = ended.Sub(j.StartedAt)
	slices.Sort(j.Nodes)
	j.Nodes = slices.Compact(j.Nodes)
	return j
}

// distinctLabels is nil unless there are several.
func distinctLabels(runs []archive.Run) []string {
	var labels []string
	seen := map[string]bool{"": true}
	for _, run := range runs {
		if !seen[run.Label] {
			seen[run.Label] = true
			labels = append(labels, run.Label)
		}
	}
	if len(labels) < 2 {
		return nil
	}
	return labels
}

// jobState goes by the runs of the last attempt.
func jobState(contents *archive.Contents, runs []archive.Run) string {
	lastAttempt := runs[len(runs)-1].Manifest.Attempt
	var anyKilled, anyFailed bool
	for _, run := range runs {
		if run.Manifest.Attempt != lastAttempt {
			continue
		}
		state := contents.State(run)
		if state == archive.Running {
			return string(archive.Running)
		}
		anyKilled = anyKilled || state == archive.Killed
		anyFailed = anyFailed || run.Exit != nil && run.Exit.Code != 0
	}
	switch {
	case anyKilled:
		return string(archive.Killed)
	case anyFailed:
		return "failed"
	}
	return "completed"
}

func countUnrecorded(runs []archive.Run) int {
	stepSizes := map[Key]int{}
	recorded := map[Key]bool{}
	for _, run := range runs {
		key := Key{Attempt: run.Manifest.Attempt, Step: run.Step}
		stepSizes[key] = run.Tasks
		key.Task = run.Task
		recorded[key] = true
	}
	expected := 0
	for _, size := range stepSizes {
		expected += size
	}
	return max(expected-len(recorded), 0)
}

// countGPUs tells GPUs apart by their UUID, or else by their position on the node.
func countGPUs(runs []archive.Run) int {
	type identity struct{ node, gpu string }
	gpus := map[identity]bool{}
	for _, run := range runs {
		for position, gpu := range run.Limits.GPUs {
			if gpu.Position != nil {
				position = *gpu.Position
			}
			gpus[identity{run.Manifest.Node, cmp.Or(gpu.UUID, strconv.Itoa(position))}] = true
		}
	}
	return len(gpus)
}
