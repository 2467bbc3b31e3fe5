package report

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Key names a run.
type Key struct {
	Job        string `json:"job,omitempty"`
	Attempt    int    `json:"attempt"`
	Step       string `json:"step,omitempty"`
	Task       int    `json:"task"`
	Invocation string `json:"invocation,omitempty"`
	Node       string `json:"node,omitempty"`
}

// KeyOf returns the key of a run.
func KeyOf(run *job.Run) Key {
	return Key{
		Job: run.JobID(), Attempt: run.Manifest.Attempt, Step: run.Step, Task: run.Task,
		Invocation: run.Invocation, Node: run.Manifest.Node,
	}
}

// Task is one run: what it was given, and what it used. A nil figure is unknown.
type Task struct {
	Key
	Program          string        `json:"program"`
	State            archive.State `json:"state"`
	StartedAt        time.Time     `json:"started_at"`
	ElapsedNS        time.Duration `json:"elapsed_ns"`
	ExitCode         *int          `json:"exit_code"`
	Signal           string        `json:"signal,omitempty"`
	CPUs             int           `json:"cpus"`
	Affinity         string        `json:"affinity"`
	CPUQuota         *float64      `json:"cpu_quota"`
	CPUNS            time.Duration `json:"cpu_ns"`
	MemoryLimitBytes *int64        `json:"memory_limit_bytes"`
	// MemorySharedBy counts the tasks that ran under the same limit at the same time.
	MemorySharedBy  int             `json:"memory_shared_by"`
	PeakMemoryBytes *int64          `json:"peak_memory_bytes"`
	OOMKills        *int64          `json:"oom_kills"`
	GPUs            []job.GPU       `json:"gpus"`
	GPUNote         string          `json:"gpu_note,omitempty"`
	Untraced        string          `json:"untraced,omitempty"`
	Ray             *job.Ray        `json:"ray,omitempty"`
	Counters        *job.CounterUse `json:"counters,omitempty"`
	// Foreign is what was on the job's GPUs on this node before it began.
	Foreign job.Foreign `json:"foreign,omitzero"`
}

func tasksOf(contents *archive.Contents) []Task {
	sharers := countMemorySharers(contents.Runs)
	tasks := make([]Task, len(contents.Runs))
	for i, run := range contents.Runs {
		tasks[i] = taskOf(run.Run)
		tasks[i].State = contents.State(run)
		tasks[i].MemorySharedBy = sharers[i]
	}
	return tasks
}

func taskOf(run *job.Run) Task {
	task := Task{
		Key:              KeyOf(run),
		Program:          run.Program,
		StartedAt:        run.StartedAt,
		ElapsedNS:        run.Elapsed(),
		CPUs:             run.Limits.CPUs,
		Affinity:         run.Limits.Affinity,
		CPUQuota:         run.Limits.CPUQuota,
		CPUNS:            run.Usage.CPU,
		MemoryLimitBytes: run.Limits.MemoryBytes,
		OOMKills:         run.Usage.OOMKills,
		GPUs:             append([]job.GPU{}, run.Limits.GPUs...),
		GPUNote:          run.Limits.GPUNote,
		Untraced:         run.Untraced,
		Ray:              run.Ray,
		Foreign:          run.Manifest.Foreign,
	}
	if run.Tracing != nil {
		task.Counters = run.Tracing.Counters
	}
	if run.Exit != nil {
		task.ExitCode = &run.Exit.Code
		task.Signal = run.Exit.Signal
	}
	if run.Usage.PeakMemory > 0 {
		task.PeakMemoryBytes = &run.Usage.PeakMemory
	}
	return task
}
